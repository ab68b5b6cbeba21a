"""Every note holds a marker, every command runs, and the marker may turn up only where notes are kept."""

import csv
import gzip
import json
import logging
import stat
from pathlib import Path

import pandas as pd
import pytest
import ray

import longnote
from longnote.commands import COMMANDS
from longnote.engine.encoding import actors
from longnote.errors import RedactedError
from longnote.io.storage import Location
from longnote.recipes.demo.icu_tables import write_icu_tables
from longnote.recipes.demo.notes import write_noteevents
from longnote.tasks.outcome.study import stages as trials
from tests.support.actors import encode_with

MARKER = "zqxmarker"
# Notes, and the vocabulary of a fitted model.
MAY_HOLD_TEXT = (
    "corpus/notes/*",
    "adapt/model/tokenizer.json",
    "cohort/notes.parquet",
    "index/*.lance/**/*",
    "outcome/models/*/vocabulary.json",
    "cache/outcome/*/*/*/vocabulary.json",
)


@pytest.fixture
def notes(tmp_path):
    path = tmp_path / "mimic/NOTEEVENTS.csv.gz"
    write_noteevents(Location.parse(path), 30)
    with gzip.open(path, "rt", newline="") as file:
        header, *rows = csv.reader(file)
    with gzip.open(path, "wt", newline="") as file:
        csv.writer(file).writerows(
            [header, *([*row[:-1], f"{MARKER} {row[-1][60:360]} {MARKER}"] for row in rows)]
        )
    write_icu_tables(path)
    return path


def bad_files(folder):
    contents = {
        "open_quote.csv": f'patient_id,text\n1,"{MARKER} and\n2,more',
        "ragged.csv": f"patient_id,text\n1,a\n2,{MARKER} has a, comma\n",
        "no_header.csv": f"1,{MARKER} was seen on the ward today\n2,{MARKER} went home well today\n",
        "shifted.csv": f"patient_id,charttime,text\n1,{MARKER} is no date,a\n",
        "latin.csv": f"patient_id,text\n1,{MARKER} fi\xe8vre\n",
        "broken.jsonl": f'{{"patient_id": 1, "text": "{MARKER}\n',
        "not.parquet": f"PAR1 {MARKER}",
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content.encode("latin-1"))
        yield folder / name


def quoting_workers(monkeypatch):
    """Make each kind of worker fail as libraries do, quoting what they were given."""

    class Encoder(actors.EncodingActor):
        def encode_texts(self, texts):
            raise ValueError(texts)

    class Fitter(trials.Fitter):
        def fit(self, trial):
            raise ValueError(self.design.examples.documents(False)[0])

    encode_with(Encoder, monkeypatch)
    monkeypatch.setattr(trials, "Fitter", Fitter)


def holding_marker(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path for path in files if MARKER in _readable(path).lower()}


def _readable(path):
    if path.suffix == ".parquet":
        return repr(Location.parse(path).read_table().to_pylist())
    return path.read_bytes().decode(errors="ignore")


def test_small_work_lets_no_note_text_out(notes, tiny_model, tmp_path, capfd, caplog):
    caplog.set_level(logging.DEBUG, "longnote")
    out, model, query = tmp_path / "out", tiny_model(), f"like {MARKER}"
    said = [longnote.embed(notes, out=out, model=model, encoder="bert_te")]
    said += [command(out=out, model=model) for command in (longnote.audit, longnote.index)]
    said.append(longnote.search(out=out, queries=pd.DataFrame({"query_id": ["1"], "text": [query]})))
    said.append(longnote.find(f"{MARKER[:3]}* OR {MARKER}", out=out))
    for file in bad_files(tmp_path):
        with pytest.raises(longnote.InputError) as failure:
            longnote.ingest(file, out=out)
        said.append(str(failure.getrepr(style="native", chain=True)))
    assert MARKER not in "".join([repr(said), caplog.text, *capfd.readouterr()])
    assert set() < holding_marker(out) <= {path for pattern in MAY_HOLD_TEXT for path in out.glob(pattern)}


def test_no_command_lets_note_text_out(shared_ray, notes, tiny_model, tmp_path, capfd, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "longnote")
    out, said, ran = tmp_path / "out", [], set()

    def run(command, *arguments, **options):
        ran.add(command)
        said.append(json.dumps(getattr(longnote, command)(*arguments, out=out, **options), default=str))

    def fail(kind, *arguments, **options):
        with pytest.raises(kind) as failure:
            run(*arguments, **options)
        said.append(str(failure.getrepr(style="native", chain=True)))

    model, labels = {"model": tiny_model()}, out / "cohort/labels.parquet"
    study = {"outcome": "prolonged_ventilation", "method": "tfidf", "seeds": 1, "test_share": 0.4}
    run("reproduce", "clinical-xlnet", notes.parent, outcome=study)
    run("cohort", "ventilation", notes.parent)
    run("ingest", notes)
    run("embed", notes, encoder="bert_te", workers=1, **model)
    run("identify", notes, encoder="tfidf", pooling="avg", classifier="cosine", seeds=1)
    run("predict", notes, fitted=out / "outcome")
    run("audit", notes, workers=1, **model)
    run("similar", notes, text=f"like {MARKER}", workers=1, **model)
    run("index", workers=1, **model)
    run("search", queries=pd.DataFrame({"query_id": ["1"], "text": [f"like {MARKER}"]}))
    run("find", MARKER)
    run("pretrain", notes, steps=1, length=16, **model)
    run("adapt", notes, static=True, dimensions=256)
    run("erase", patient="1")

    for file in bad_files(tmp_path):
        fail(longnote.InputError, "ingest", file)
        fail(longnote.InputError, "outcome", notes, labels=file)
    fail(longnote.InputError, "ingest", notes, note_id_column="text", category="none")
    fail(longnote.InputError, "outcome", notes, labels=labels, patient_id_column="text")
    fail(longnote.InputError, "outcome", notes, labels=notes, outcome="text")
    quoting_workers(monkeypatch)
    run("outcome", notes, labels=labels, **study | {"seeds": 2})
    assert "ValueError" in (out / "outcome/failures.csv").read_text()
    fail(RedactedError, "embed", notes, window=32, workers=1, **model)
    run("status")
    run("doctor", **model)

    # The demo makes its own notes, and the pages have tests of their own.
    assert ran == {command.name for command in COMMANDS} - {"demo", "serve"}
    assert MARKER not in "".join([*said, caplog.text, *capfd.readouterr()])
    logs = Path(ray._private.worker.global_worker.node.get_logs_dir_path())
    assert any("message withheld" in _readable(path) for path in logs.rglob("*") if path.is_file())
    assert holding_marker(logs) == set()
    allowed = {path for pattern in MAY_HOLD_TEXT for path in out.glob(pattern)}
    assert out / "cohort/notes.parquet" in holding_marker(out) <= allowed
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in [out, *out.iterdir()] if folder.is_dir()} == {
        0o700
    }
