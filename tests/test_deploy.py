"""What can be checked of the deployment files without a cloud, Docker, Kubernetes or Slurm."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import ray
import yaml
from ray.scripts.scripts import start
from ray.scripts.symmetric_run import symmetric_run

from longnote.tasks.embed.settings import EmbedSettings
from tests.support.cluster import CHECKOUT


def options_of_ray_start(arguments):
    return start.make_context("start", list(arguments)).params


@pytest.mark.parametrize("name", ["ray_cluster.yaml", "deploy/on_premises.yaml"])
def test_a_cluster_file_is_valid_and_closed(name):
    config = yaml.safe_load((CHECKOUT / name).read_text())
    jsonschema.validate(config, json.loads((files("ray.autoscaler") / "ray-schema.json").read_text()))
    head, worker = (
        options_of_ray_start(shlex.split(config[f"{node}_start_ray_commands"][-1].partition("ray start")[2]))
        for node in ("head", "worker")
    )
    assert (config["auth_mode"], head["dashboard_host"]) == ("token", "127.0.0.1")
    assert head["disable_usage_stats"] and worker["disable_usage_stats"]


def test_the_cloud_cluster_starts_without_gpus():
    config = yaml.safe_load((CHECKOUT / "ray_cluster.yaml").read_text())
    nodes = config["available_node_types"]
    assert "GPU" not in nodes[config["head_node_type"]]["resources"]
    assert nodes["gpu"]["min_workers"] == 0 < nodes["gpu"]["max_workers"]


def test_the_rayjob_runs_a_real_command_on_the_tested_ray_and_cleans_up():
    job = yaml.safe_load((CHECKOUT / "deploy/rayjob.yaml").read_text())["spec"]
    _, script, notes, *flags = shlex.split(job["entrypoint"])
    assert (CHECKOUT / Path(script).relative_to("/opt/longnote")).is_file()
    EmbedSettings.load(
        notes=notes,
        **{flag[2:].replace("-", "_"): value for flag, value in zip(flags[::2], flags[1::2], strict=True)},
    )
    cluster = job["rayClusterSpec"]
    head = cluster["headGroupSpec"]["rayStartParams"]
    given = [f"--{name}" if value == "true" else f"--{name}={value}" for name, value in head.items()]
    assert options_of_ray_start(given)["disable_usage_stats"]
    assert (cluster["rayVersion"], cluster["authOptions"]["mode"]) == (ray.__version__, "token")
    assert job["shutdownAfterJobFinishes"] and cluster["enableInTreeAutoscaling"]
    assert [group["minReplicas"] for group in cluster["workerGroupSpecs"]] == [0]


def test_the_slurm_script_hands_srun_a_command_that_ray_accepts(tmp_path):
    """`srun` and `scontrol` are stand-ins, so no Ray starts."""
    stand_ins = {
        "scontrol": "echo first; echo second",
        "srun": 'cat "$HOME/ray_bootstrap_config.yaml"; printf "%s\\n" "${#RAY_AUTH_TOKEN}" "$@"',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o700)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {"PATH": path, "HOME": str(tmp_path), "SLURM_JOB_NODELIST": "x", "SLURM_JOB_NUM_NODES": "2"}
    command = [CHECKOUT / "deploy/slurm.sh", "embed", "my notes.csv"]
    home, token, *arguments = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert (yaml.safe_load(home), token) == ({"provider": {"type": "local"}}, "64")
    own = arguments[arguments.index("symmetric-run") + 1 : arguments.index("--")]
    given = symmetric_run.make_context("symmetric-run", own).params
    assert (given["address"], given["min_nodes"]) == ("first:6379", 2)
    assert options_of_ray_start(given["ray_args_and_entrypoint"])["disable_usage_stats"]
    assert arguments[-5:] == ["env", "RAY_ADDRESS=first:6379", "longnote", "embed", "my notes.csv"]
    assert not list(tmp_path.glob(".longnote-job-*"))


def extras_by_stage(dockerfile):
    """What each stage's pip commands ask of this package, with what the stage inherits."""
    stages = {}
    for line in dockerfile.replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True):
            case ["FROM", parent, "AS", stage]:
                stages[stage] = set(stages.get(parent, ()))
            case ["RUN", *words]:
                for arguments in re.findall(r"\bpip install ([^&;|]*)", " ".join(words)):
                    for names in re.findall(r"(?:\.|longnote)\[(.*?)\]", arguments):
                        stages[stage] |= {name.strip() for name in names.split(",")}
    return stages


def test_the_image_copies_what_its_context_holds_and_installs_real_extras():
    dockerfile = (CHECKOUT / "deploy/Dockerfile").read_text()
    copied = {name for line in re.findall(r"(?m)^COPY (.*)", dockerfile) for name in line.split()[:-1]}
    let_in = set(re.findall(r"(?m)^!([^/\n]+)", (CHECKOUT / ".dockerignore").read_text()))
    assert copied == let_in
    assert all((CHECKOUT / name).exists() for name in copied)
    extras = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    # pip only warns of an extra that does not exist, so the image would build without it.
    installed = extras_by_stage(dockerfile)
    assert set().union(*installed.values()) <= set(extras)
    assert "int8" in installed["worker"] and "xgboost-ray" not in installed["worker"]
    assert "xgboost-ray" in installed["xgboost-ray"]
