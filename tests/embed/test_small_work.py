"""Small work runs in the driver, and no work loads no model."""

import subprocess
import sys
from dataclasses import replace
from threading import Timer

import pytest

import longnote
from longnote.engine.encoding import placement
from longnote.engine.settings import EncodingRunSettings
from tests.support.actors import encode_with
from tests.support.files import assert_same_vectors, letter_notes, read_vectors, write_csv
from tests.support.models import recipe_for
from tests.support.reference import Reference
from tests.support.without_ray import RayStarted, without_ray

ROWS = letter_notes(5, 2)


@pytest.fixture
def embed(tiny_model, tmp_path):
    notes = write_csv(tmp_path / "n.csv", ROWS)
    with without_ray():
        yield lambda **options: longnote.embed(notes, out=tmp_path / "out", model=tiny_model(), **options)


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
    with pytest.raises(RayStarted):
        embed(workers=1)
    with pytest.raises(RayStarted):  # the last run ended without a word, as if a note had crashed it
        embed()
    (tmp_path / "out/.runs/embed.json").unlink()
    monkeypatch.setattr(placement, "SECONDS_TO_START", 1e-5)
    with pytest.raises(RayStarted):
        embed()


def test_the_driver_keeps_more_of_a_quick_encoding(tiny_model):
    def keeps(megabytes, precision="fp32", **facts):
        checkpoint = replace(recipe_for(tiny_model()).checkpoint, **facts)
        settings = EncodingRunSettings.load(cpus=1, device="cpu")
        return placement.driver_as_worker(settings, checkpoint, megabytes * 10**6, precision) is not None

    minilm = {"flops_per_token": 21_000_000}
    assert (keeps(0.8, **minilm), keeps(0.8, "int8", **minilm)) == (False, True)
    assert (keeps(40), keeps(40, family="static"), keeps(100, family="static")) == (False, True, False)


def test_a_long_shortage_of_nodes_does_not_end_the_run(shared_ray, tiny_model, tmp_path, monkeypatch):
    """Ray Data ends a run that stalls for half an hour. Here its limit is one second, and the shortage is three."""
    import ray.data
    from ray.util.placement_group import placement_group, remove_placement_group

    iter_rows = ray.data.Dataset.iter_rows

    def once_every_cpu_is_taken(dataset):
        others = placement_group([{"CPU": ray.cluster_resources()["CPU"]}])
        assert others.wait(120)
        Timer(3, remove_placement_group, [others]).start()
        return iter_rows(dataset)

    monkeypatch.setattr(ray.data.DataContext.get_current(), "execution_no_progress_timeout_s", 1)
    monkeypatch.setattr(ray.data.Dataset, "iter_rows", once_every_cpu_is_taken)
    longnote.embed(write_csv(tmp_path / "n.csv", ROWS), out=tmp_path, model=tiny_model(), workers=1)
    assert len(read_vectors(tmp_path)) == len(ROWS)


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
