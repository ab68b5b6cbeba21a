"""A real S3 server, MinIO, on loopback."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from pyarrow import fs

from tests.support.cluster import free_port

KEY, SECRET = "longnote-tests", "opens/only+the-tests-server"
MISSING = "needs `minio` on PATH; conda-forge has it as minio-server"


def point_clients_at_loopback():
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}",
        AWS_ACCESS_KEY_ID=KEY,
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )


@contextmanager
def running_server(folder):
    """Yields a filesystem that may create buckets."""
    endpoint = urlsplit(os.environ["AWS_ENDPOINT_URL"])
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    environment |= {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    environment |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
    command = ["minio", "server", "--quiet", "--address", endpoint.netloc, folder / "data"]
    with subprocess.Popen(command, env=environment) as server:
        try:
            filesystem = fs.S3FileSystem(
                endpoint_override=endpoint.geturl(), region="us-east-1", allow_bucket_creation=True
            )
            while not _answers(filesystem):
                assert server.poll() is None, "minio did not start"
                time.sleep(0.1)
            yield filesystem
        finally:
            server.kill()


def _answers(filesystem):
    with suppress(OSError):
        filesystem.create_dir("ready")
        return True
    return False


def with_keys(uri, secret=SECRET):
    """The URI with all that a client needs written into it."""
    options = (
        f"endpoint_override={urlsplit(os.environ['AWS_ENDPOINT_URL']).netloc}&scheme=http&region=us-east-1"
    )
    return uri.replace("://", f"://{KEY}:{quote(secret, safe='')}@") + "?" + options


def upload(local, uri):
    """Copy a file or folder, without longnote's own code."""
    filesystem, path = fs.FileSystem.from_uri(uri)
    fs.copy_files(str(local), path, destination_filesystem=filesystem)
    return uri


def download(uri, folder):
    filesystem, path = fs.FileSystem.from_uri(uri)
    Path(folder).mkdir()
    fs.copy_files(path, str(folder), source_filesystem=filesystem)
    return folder


def every_object(uri):
    """Hidden ones too, by name relative to the URI."""
    filesystem, path = fs.FileSystem.from_uri(uri)
    found = filesystem.get_file_info(fs.FileSelector(path, recursive=True, allow_not_found=True))
    return sorted(info.path.removeprefix(path + "/") for info in found if info.is_file)
