"""The package as users get it, apart from the checkout."""

import os
import site
import subprocess
import sys
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.cluster import CHECKOUT


def build_wheel(folder):
    [wheel] = WheelBuilder(str(CHECKOUT)).build(directory=str(folder), versions=["standard"])
    return wheel


def test_the_wheel_holds_every_file_of_the_package_and_its_command(tmp_path):
    wheel = ZipFile(build_wheel(tmp_path))
    source = {
        path.relative_to(CHECKOUT / "src").as_posix()
        for path in (CHECKOUT / "src/longnote").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == source
    [entry_points] = [name for name in wheel.namelist() if name.endswith("entry_points.txt")]
    assert b"longnote = longnote.cli:main" in wheel.read(entry_points)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_longnote_runs_the_demo_elsewhere(source, tiny_model, tmp_path):
    """The libraries are borrowed from this environment, and pip checks that they suffice. Git gives HEAD."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "RAY_"))
    }

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = tmp_path / "venv/bin/python"
    own = tmp_path / run(python, "-c", "import site; print(site.getsitepackages()[0])")
    (own / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    package = build_wheel(tmp_path) if source == "wheel" else f"git+{CHECKOUT.as_uri()}"
    run(python, "-m", "pip", "install", "--no-deps", "--ignore-installed", package)
    assert (
        "longnote"
        not in subprocess.run([python, "-m", "pip", "check"], capture_output=True, text=True).stdout
    )
    assert run(python, "-c", "import longnote; print(longnote.__file__)").startswith(str(own))
    run(tmp_path / "venv/bin/longnote", "demo", "--model", tiny_model(), "--patients", "30", "--cpus", "1")
    assert (tmp_path / "longnote-demo/run/identify/report.html").exists()
    assert (tmp_path / "longnote-demo/run/predict/summary.json").exists()
