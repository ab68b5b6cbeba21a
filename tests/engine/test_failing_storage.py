"""Storage that fails for a moment must not end a run."""

import pickle
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pandas as pd
import pytest

import longnote
from longnote.engine.encoding import actors
from longnote.engine.shard_map import map_on_ray
from longnote.io.storage import Location
from tests.support import s3
from tests.support.actors import encode_with
from tests.support.files import letter_notes, read_vectors


@pytest.fixture
def busy_store():
    """An S3 server of empty objects. It answers with `statuses` first."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses = []
        Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_a_location_on_a_worker_outlasts_more_refusals_than_arrows_pickle(busy_store):
    options = f"endpoint_override=127.0.0.1:{busy_store.server_port}&scheme=http&region=us-east-1"
    file = Location.parse(f"s3://{s3.KEY}:secret@bucket/file?{options}")
    on_worker = pickle.loads(pickle.dumps(file))
    assert on_worker.uri == file.uri
    busy_store.statuses = [503] * 3
    with pytest.raises(OSError):
        pickle.loads(pickle.dumps(file.filesystem)).get_file_info(file.path)
    busy_store.statuses = [503] * 3
    assert on_worker.is_file()


def test_a_task_is_run_again_after_an_error_of_storage(shared_ray, tmp_path):
    def work(folder, shard):
        if not (folder / shard).exists():
            (folder / shard).touch()
            raise OSError("Stale file handle")
        return shard

    assert list(map_on_ray(work, tmp_path, ["a", "b"])) == ["a", "b"]


def test_a_shard_is_encoded_again_after_an_error_of_storage(shared_ray, tiny_model, tmp_path, monkeypatch):
    failed = tmp_path / "failed"

    class FailingOnce(actors.EncodingActor):
        def encode(self, shard):
            if not failed.exists():
                failed.touch()
                raise OSError("AWS Error SLOW_DOWN")
            return super().encode(shard)

    encode_with(FailingOnce, monkeypatch)
    longnote.embed(pd.DataFrame(letter_notes(5, 2)), out=tmp_path / "out", model=tiny_model(), workers=1)
    assert failed.exists() and len(read_vectors(tmp_path / "out")) == 5
