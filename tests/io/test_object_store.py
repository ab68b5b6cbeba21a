"""Commands whose notes, models and results are in a real S3 server."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import longnote
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.engine.trainer import WorkerGroup, checkpointing, run_training
from longnote.io import lance, leases
from longnote.io.settings import FolderSettings
from longnote.io.storage import Location
from longnote.io.workspace import writing
from tests.support import s3
from tests.support.cluster import free_port
from tests.support.files import assert_same_vectors, letter_notes, read_rows, read_vectors, write_csv
from tests.support.reference import Reference
from tests.support.studies import themed_notes

ROWS = letter_notes(7, 3)


@pytest.fixture
def notes(tmp_path):
    return write_csv(tmp_path / "n.csv", ROWS)


@pytest.fixture(autouse=True)
def own_model_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0.1)


def ids_in(uri, folder):
    return sorted(row["note_id"] for row in read_rows(s3.download(f"{uri}/corpus/notes", folder)))


def test_everything_that_embed_touches_can_be_in_a_bucket_and_no_key_is_kept(
    shared_ray, cli, bucket, notes, tiny_model, tmp_path, monkeypatch
):
    s3.upload(notes, f"{bucket}/n.csv")
    s3.upload(tiny_model(), f"{bucket}/model")
    places = {name: s3.with_keys(f"{bucket}/{name}") for name in ("n.csv", "out", "store", "model")}
    flags = [part for name in ("out", "store", "model") for part in (f"--{name}", places[name])]
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")  # so that the URIs' own keys must be used
        runs = [cli("embed", places["n.csv"], *flags, "--workers", "1") for _ in range(2)]
        first = s3.upload(write_csv(tmp_path / "new.csv", letter_notes(1, 1, 50)), places["n.csv"])
        runs += [
            cli("ingest", first, "--out", places["out"], "--append"),
            cli("status", "--out", places["out"]),
        ]
    assert [run.code for run in runs] == [0] * 4
    assert "7 notes are encoded, and 1 are left" in runs[-1].out

    copy = s3.download(bucket, tmp_path / "copy")
    reference = Reference(tiny_model())
    assert_same_vectors(
        read_vectors(copy / "out"), {row["note_id"]: reference.note(row["text"]) for row in ROWS}
    )
    summary = json.loads((copy / "out/embed/summary.json").read_text())
    assert (summary["notes_reused"], summary["model"].partition("?")[0]) == (7, f"{bucket}/model")
    kept = [path.read_bytes() for path in copy.rglob("*") if path.is_file()]
    kept += [(run.out + run.err).encode() for run in runs]
    assert not [content for content in kept if b"the-tests-server" in content or s3.KEY.encode() in content]
    assert not [name for name in s3.every_object(bucket) if ".work/" in name or name.endswith(".draft")]


def test_a_node_fetches_a_model_for_itself_and_refuses_one_that_changed(
    bucket, tiny_model, tmp_path, monkeypatch
):
    checkpoint = Checkpoint.resolve(s3.upload(tiny_model(), f"{bucket}/model"))
    assert checkpoint.digest == Checkpoint.resolve(tiny_model()).digest
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "second node"))
    checkpoint.load_model()
    assert checkpoint.folder().is_relative_to(tmp_path / "second node")
    s3.upload(tiny_model(seed=1), f"{bucket}/model")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "third node"))
    with pytest.raises(longnote.InputError, match="changed during the run"):
        checkpoint.load_model()


@pytest.mark.parametrize(
    ("where", "found"),
    [("in/a.csv", 2), ("in", 5), ("in/*.csv", 2), ("in/**/*.csv", 5), ("*/deep/[b].csv", 3)],
)
def test_notes_are_an_object_a_prefix_or_a_glob_without_longnotes_own_files(bucket, tmp_path, where, found):
    s3.upload(write_csv(tmp_path / "a.csv", ROWS[:2]), f"{bucket}/in/a.csv")
    s3.upload(write_csv(tmp_path / "b.csv", ROWS[2:5]), f"{bucket}/in/deep/b.csv")
    for _ in range(2):
        assert longnote.ingest(f"{bucket}/{where}", out=f"{bucket}/in/out")["notes"] == found


@pytest.mark.parametrize(
    ("role", "uri", "cause"),
    [
        (
            "notes",
            lambda bucket: s3.with_keys(f"{bucket}/absent.csv"),
            "No notes file is at {bucket}/absent.csv",
        ),
        ("notes", lambda bucket: s3.with_keys(f"{bucket}/bad.csv"), "{bucket}/bad.csv near line 2"),
        ("notes", lambda bucket: s3.with_keys(f"{bucket}/empty.csv"), "no rows"),
        ("out", lambda bucket: s3.with_keys(f"{bucket}/out", "wrong-the-tests-server"), "Cannot reach"),
        (
            "out",
            lambda bucket: s3.with_keys("s3://no-such-bucket/out"),
            "Cannot write to s3://no-such-bucket",
        ),
        ("out", lambda bucket: s3.with_keys(f"{bucket}/out") + "&token=the-tests-server", "Cannot open"),
        (
            "out",
            lambda bucket: s3.with_keys("s3://no-such-bucket/é 1").replace("%2F", "/"),
            "to s3://no-such-bucket/é 1",
        ),
    ],
    ids=["absent", "damaged", "empty", "wrong key", "no bucket", "unknown option", "unescaped"],
)
def test_a_fault_names_the_uri_without_its_keys(cli, bucket, notes, tmp_path, role, uri, cause):
    (Location.parse(bucket) / "bad.csv").write_bytes(b'patient_id,text\np,"open')
    (Location.parse(bucket) / "empty.csv").write_bytes(b"")
    places = {"notes": notes, "out": tmp_path / "out", role: uri(bucket)}
    result = cli("ingest", places["notes"], "--out", places["out"])
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert cause.format(bucket=bucket) in result.err
    assert "the-tests-server" not in result.err + "".join(map(Path.read_text, tmp_path.glob("out/.runs/*")))


def test_a_place_below_a_uri_reopens_with_its_keys_and_is_shown_without(bucket):
    place = Location.parse(s3.with_keys(f"{bucket}/run")) / "model"
    assert place.uri == s3.with_keys(f"{bucket}/run/model")
    assert s3.KEY not in f"{place} {place!r} {FolderSettings(out=place.uri).model_dump(mode='json')}"


def test_a_write_that_fails_publishes_nothing_and_keeps_the_old_object(bucket):
    file = Location.parse(f"{bucket}/a.parquet")
    file.write_table(pa.table({"n": [1]}))
    for target in (file, file.parent / "new.parquet"):
        with suppress(KeyboardInterrupt), target.table_writer() as write:
            write(pa.table({"n": [2]}))
            raise KeyboardInterrupt
    assert (s3.every_object(bucket), file.read_table().to_pydict()) == (["a.parquet"], {"n": [1]})


def test_one_run_at_a_time_writes_a_prefix(cli, bucket, notes, short_leases):
    with writing(f"{bucket}/out", "embed"):
        assert longnote.status(out=f"{bucket}/out")["embed"]["state"] == "running"
        assert "Another run is writing" in cli("ingest", notes, "--out", f"{bucket}/out").err
    assert cli("ingest", notes, "--out", f"{bucket}/out").code == 0


def test_runs_that_start_together_never_overlap(bucket, short_leases):
    holders, most = [], []

    def run(_):
        with suppress(leases.Taken), leases.leased(Location.parse(f"{bucket}/leases")) as own:
            holders.append(own)
            time.sleep(0.3)
            most.append(len(holders))
            holders.remove(own)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(6)))
    assert set(most) == {1}


def test_a_run_that_fell_silent_is_replaced_and_cannot_publish(bucket, notes, tmp_path, monkeypatch):
    out = f"{bucket}/out"
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 3600)
    with pytest.raises(longnote.InputError, match="took over"), writing(out, "ingest") as silent:
        output = silent.output("ingest")
        (output.draft / "notes" / "stale.parquet").write_bytes(b"")
        monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0.1)
        monkeypatch.setattr(leases, "EXPIRY_SECONDS", 1)
        longnote.ingest(notes, out=out)
        output.publish({})
    assert longnote.status(out=out)["ingest"]["state"] == "done"
    assert ids_in(out, tmp_path / "copy") == [row["note_id"] for row in ROWS]
    assert not [name for name in s3.every_object(out) if "stale" in name]


def test_a_commit_that_was_cut_short_is_finished_by_the_next_run(bucket, notes, tmp_path, monkeypatch):
    def cut_short(source, target, move=Location.move_to):
        if "/corpus/notes/" in target.path:
            raise KeyboardInterrupt
        move(source, target)

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Location, "move_to", cut_short)
        longnote.ingest(notes, out=bucket)
    assert longnote.status(out=bucket)["ingest"]["state"] == "interrupted"
    longnote.ingest(write_csv(tmp_path / "new.csv", letter_notes(1, 1, 50)), out=bucket, append=True)
    assert len(ids_in(bucket, tmp_path / "copy")) == 8


@pytest.mark.slow
def test_ray_train_keeps_its_checkpoint_in_a_bucket(shared_ray, bucket):
    root = Location.parse(bucket)

    def work():
        checkpointing("fit").after_epoch({"curve": [3.0, 2.0]})
        (root / "seen.json").write_json([(root / "train").files(".pt"), checkpointing("fit").resume_from])

    run_training(work, WorkerGroup(1, {"CPU": 1}, 1), root / "train")
    files, resumed = (root / "seen.json").read_json()
    assert (len(files), resumed) == (1, {"curve": [3.0, 2.0]})
    assert s3.every_object(bucket) == ["seen.json"]


@pytest.mark.slow
def test_a_study_in_a_bucket_equals_one_in_a_folder(shared_ray, bucket, tiny_model, tmp_path):
    notes = write_csv(tmp_path / "n.csv", themed_notes(60))
    options = {"encoder": ["han", "tfidf"], "pooling": "avg", "classifier": "lr", "seeds": 1, "epochs": 2}
    for out in (bucket, tmp_path / "out"):
        assert longnote.identify(notes, out=out, model=tiny_model(), **options)["trials_failed"] == 0
    copy = s3.download(f"{bucket}/identify", tmp_path / "copy")
    assert (copy / "metrics.csv").read_text() == (tmp_path / "out/identify/metrics.csv").read_text()


def test_an_index_trusts_the_certificate_that_its_uri_names(s3_server, tiny_model, tmp_path, monkeypatch):
    certificate, address = s3.own_certificate(tmp_path), f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://{address}")
    out = f"s3://ready/run?endpoint_override={address}&region=us-east-1&tls_ca_file_path={certificate}"
    before = dict(os.environ)
    with s3.running_server(tmp_path, certificate=certificate):
        longnote.index(pd.DataFrame(ROWS), out=out, model=tiny_model())
        assert len(longnote.Index.open(out).search(ROWS[0]["text"]))
        assert os.environ.get("SSL_CERT_FILE") == before.get("SSL_CERT_FILE")


def test_an_index_that_lance_cannot_open_is_refused_before_anything_is_encoded(
    bucket, tiny_model, monkeypatch
):
    options = lance._by_lances_names
    wrong_key = {"aws_access_key_id": s3.KEY, "aws_secret_access_key": "wrong"}
    monkeypatch.setattr(lance, "_by_lances_names", lambda arrow: options(arrow) | wrong_key)
    with pytest.raises(longnote.InputError, match="LanceDB cannot open"):
        longnote.index(pd.DataFrame(ROWS), out=f"{bucket}/run", model=tiny_model())
    assert not [name for name in s3.every_object(bucket) if name.endswith(".parquet")]


@pytest.mark.slow
def test_a_nightly_audit_finds_its_matcher_behind_a_uri_with_options(bucket, tiny_model, tmp_path, cli):
    rows, out = themed_notes(40), s3.with_keys(f"{bucket}/run")
    tonight = write_csv(tmp_path / "new.csv", [rows[0] | {"note_id": "new", "text": "ba be bi"}])
    night = ["audit", tonight, "--append", "--no-refit", "--out", out]
    assert "holds no audit" in cli(*night).err
    longnote.audit(pd.DataFrame(rows), out=out, model=tiny_model())
    assert cli(*night).code == 0
    summary = (Location.parse(out) / "audit/summary.json").read_bytes().decode()
    assert json.loads(summary)["notes_checked"] == 1
    assert s3.KEY not in summary
