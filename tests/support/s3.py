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
def running_server(folder, certificate=None):
    """Yields a filesystem that may create buckets. A `certificate` is one from `own_certificate(folder)`."""
    endpoint = urlsplit(os.environ["AWS_ENDPOINT_URL"])
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    environment |= {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    environment |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
    command = ["minio", "server", "--quiet", "--address", endpoint.netloc, folder / "data"]
    command += ["--certs-dir", folder / "certs"]
    with subprocess.Popen(command, env=environment) as server:
        try:
            filesystem = fs.S3FileSystem(
                endpoint_override=endpoint.geturl(),
                region="us-east-1",
                allow_bucket_creation=True,
                tls_ca_file_path=certificate,
            )
            while not _answers(filesystem):
                assert server.poll() is None, "minio did not start"
                time.sleep(0.1)
            yield filesystem
        finally:
            server.kill()


def own_certificate(folder):
    """Make the server in this folder speak TLS, under a certificate that no machine trusts."""
    (folder / "certs").mkdir()
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout private.key -out public.crt -subj /CN=tests"
    command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run(command.split(), cwd=folder / "certs", check=True, capture_output=True)
    return str(folder / "certs/public.crt")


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
