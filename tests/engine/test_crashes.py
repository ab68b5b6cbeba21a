import os
import shutil

import pytest

import longnote
from longnote.engine.encoding import actors
from longnote.engine.encoding.crashes import Attempts
from longnote.errors import InputError
from longnote.io.storage import Location
from tests.support.actors import encode_with
from tests.support.files import assert_same_vectors, letter_notes, read_rows, read_vectors, write_csv
from tests.support.reference import Reference


class Died(BaseException):
    pass


def attempts_until_done(folder, crashes, nodes):
    """Returns the notes left out and the attempts it took. `crashes(note)` gets None for the whole shard."""
    ledger, kept = folder / "ledger", folder / "kept"

    def run(note):
        if crashes(note):
            shutil.copytree(ledger, kept, dirs_exist_ok=True)  # a process that dies removes nothing
            raise Died

    for attempt, node in enumerate(nodes, 1):
        try:
            with Attempts(Location.parse(ledger), node, lambda: {"alive"}).without_crashing_notes(
                8, dict, run
            ) as blamed:
                for note in sorted(set(range(8)) - blamed):
                    run(note)
                run(None)
                return blamed, attempt
        except Died:
            shutil.copytree(kept, ledger, dirs_exist_ok=True)
    raise AssertionError("it loops")


@pytest.mark.parametrize("poison", [set(), {0}, {7}, {2, 5}])
def test_exactly_the_notes_that_always_crash_are_left_out(tmp_path, poison):
    blamed, attempts = attempts_until_done(tmp_path, poison.__contains__, ["alive"] * 20)
    assert (blamed, attempts) == (poison, 2 + 2 * len(poison) if poison else 1)


@pytest.mark.parametrize("nodes", [["alive"] * 3, ["alive"] + ["lost"] * 9 + ["alive"]])
def test_neither_a_chance_kill_nor_any_number_of_lost_nodes_blames_a_note(tmp_path, nodes):
    deaths = iter(nodes[1:])
    assert attempts_until_done(tmp_path, lambda note: note == 3 and next(deaths, None), nodes) == (
        set(),
        len(nodes),
    )


@pytest.mark.parametrize(
    "crashes", [lambda note: note is None, lambda note: True], ids=["batches", "everything"]
)
def test_crashes_that_no_few_notes_explain_end_the_run(tmp_path, crashes):
    with pytest.raises(InputError, match="keep dying"):
        attempts_until_done(tmp_path, crashes, ["alive"] * 20)


@pytest.mark.slow
def test_embed_lists_a_note_that_kills_real_workers_and_keeps_the_rest(
    shared_ray, tiny_model, tmp_path, monkeypatch
):
    class Fragile(actors.EncodingActor):
        def encode_texts(self, texts):
            if "poison" in texts:
                os._exit(1)
            return super().encode_texts(texts)

    encode_with(Fragile, monkeypatch)
    rows = letter_notes(7, 2)
    notes = write_csv(
        tmp_path / "n.csv", [*rows, {"note_id": "bad", "patient_id": "alone", "text": "poison"}]
    )
    summary = longnote.embed(notes, out=tmp_path, model=tiny_model(), workers=1, skip_crashing_notes=True)
    assert read_rows(tmp_path / "embed/skipped.parquet") == [
        {"note_id": "bad", "reason": "crashes its worker"}
    ]
    counts = [summary[name] for name in ("notes_read", "notes_skipped", "notes_encoded", "notes", "patients")]
    assert counts == [8, 1, 7, 7, 2]
    reference = Reference(tiny_model())
    assert_same_vectors(read_vectors(tmp_path), {row["note_id"]: reference.note(row["text"]) for row in rows})
