"""Small work runs in the driver, and no work loads no model."""

import subprocess
import sys

import pytest

import longnote
from longnote.engine.encoding import placement
from longnote.engine.on_demand import Runtime
from tests.support.actors import encode_with
from tests.support.files import assert_same_vectors, letter_notes, read_vectors, write_csv
from tests.support.reference import Reference

ROWS = letter_notes(5, 2)


class Started(BaseException):
    pass


@pytest.fixture
def embed(tiny_model, tmp_path, monkeypatch):
    def start(self):
        raise Started

    monkeypatch.setattr(Runtime, "start", start)
    notes = write_csv(tmp_path / "n.csv", ROWS)
    return lambda **options: longnote.embed(notes, out=tmp_path / "out", model=tiny_model(), **options)


def test_a_few_notes_need_no_ray_and_a_rerun_neither_ray_nor_torch(embed, tiny_model, tmp_path):
    assert embed()["texts_encoded_by_node"] == {"driver": 5}
    command = [sys.executable, "-X", "importtime", "-m", "longnote", "embed", "--out", tmp_path / "out"]
    run = subprocess.run(
        [*command, "--model", tiny_model(), "--pooling", "avg"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert (run.returncode, loaded & {"duckdb", "ray", "sklearn", "torch", "transformers"}) == (0, {"duckdb"})
    expected = {row["note_id"]: Reference(tiny_model()).note(row["text"], pooling="avg") for row in ROWS}
    assert_same_vectors(read_vectors(tmp_path / "out"), expected)


def test_ray_starts_for_asked_workers_after_a_kill_and_for_work_that_repays_it(embed, tmp_path, monkeypatch):
    with pytest.raises(Started):
        embed(workers=1)
    with pytest.raises(Started):  # the last run ended without a word, as if a note had crashed it
        embed()
    (tmp_path / "out/.runs/embed.json").unlink()
    monkeypatch.setattr(placement, "SECONDS_TO_START", 1e-5)
    with pytest.raises(Started):
        embed()


def test_a_long_shortage_of_nodes_does_not_end_the_run(shared_ray, tiny_model, tmp_path, monkeypatch):
    import ray.data

    limits = []
    monkeypatch.setattr(
        ray.data.Dataset,
        "iter_rows",
        lambda dataset: (
            limits.append(dataset.context.execution_no_progress_timeout_s) or [{"refusal": "seen"}]
        ),
    )
    with pytest.raises(longnote.InputError, match="seen"):
        longnote.embed(write_csv(tmp_path / "n.csv", ROWS), out=tmp_path, model=tiny_model())
    assert limits == [-1]


@pytest.mark.slow
def test_a_failed_run_frees_its_workers_even_if_its_error_is_kept(
    shared_ray, tiny_model, tmp_path, monkeypatch
):
    from longnote.engine.cluster import cluster_capacity, wait_for
    from longnote.engine.encoding.actors import EncodingActor

    class Failing(EncodingActor):
        def encode_texts(self, texts):
            raise ValueError

    encode_with(Failing, monkeypatch)
    with pytest.raises(RuntimeError) as kept:
        longnote.embed(write_csv(tmp_path / "n.csv", ROWS), out=tmp_path, model=tiny_model(), workers=1)
    wait_for({"CPU": cluster_capacity().now("CPU")}, seconds=30)
    assert "UserCodeException" in str(kept.value)
