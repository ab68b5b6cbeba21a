"""What can be checked of the deployment files without a cloud, Docker, Kubernetes or Slurm."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from unittest.mock import Mock

import jsonschema
import pytest
import ray
import yaml
from ray.autoscaler._private.command_runner import DockerCommandRunner, _with_interactive
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler.v2.instance_manager.config import NodeTypeConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.utils import ResourceRequestUtil
from ray.scripts.scripts import start
from ray.scripts.symmetric_run import symmetric_run

from longnote.engine.cluster import stated_node_types
from longnote.tasks.embed.settings import EmbedSettings
from tests.support.cluster import CHECKOUT

CLUSTER_FILES = ["ray_cluster.yaml", "deploy/on_premises.yaml"]
WITH_TOOLKIT = "map[nvidia:{nvidia-container-runtime []} runc:{runc []}]"  # as `docker info` lists runtimes
MOST_WORKERS_PER_GPU = 8


def read_yaml(name):
    return yaml.safe_load((CHECKOUT / name).read_text())


def with_stand_ins(folder, **programs):
    """An environment in which these shell scripts stand in for the programs of the same names."""
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o700)
    return {"PATH": os.pathsep.join([str(folder), os.environ["PATH"]]), "HOME": str(folder)}


def options_of_ray_start(arguments):
    return start.make_context("start", list(arguments)).params


@pytest.mark.parametrize("name", CLUSTER_FILES)
def test_a_cluster_file_is_valid_and_closed(name):
    config = read_yaml(name)
    jsonschema.validate(config, json.loads((files("ray.autoscaler") / "ray-schema.json").read_text()))
    head, worker = (
        options_of_ray_start(shlex.split(config[f"{node}_start_ray_commands"][-1].partition("ray start")[2]))
        for node in ("head", "worker")
    )
    assert (config["auth_mode"], head["dashboard_host"]) == ("token", "127.0.0.1")
    assert head["disable_usage_stats"] and worker["disable_usage_stats"]


def test_the_cloud_cluster_starts_without_gpus():
    config = read_yaml("ray_cluster.yaml")
    nodes = config["available_node_types"]
    assert "GPU" not in nodes[config["head_node_type"]]["resources"]
    assert nodes["gpu"]["min_workers"] == 0 < nodes["gpu"]["max_workers"]


def docker_run_on_a_gpu_node(config, as_head):
    """The command with which Ray would start the container. A stand-in answers in place of SSH."""
    answers = {"command -v": "/usr/bin/docker", ".Runtimes": WITH_TOOLKIT, ".Config.Env": "[]"}
    answers["meminfo"] = "MemAvailable: 1000000 kB"
    sent = []

    def answer(command, **_):
        sent.append(command)
        return next((text for part, text in answers.items() if part in command), "").encode()

    runner = DockerCommandRunner.__new__(DockerCommandRunner)
    vars(runner).update(
        ssh_command_runner=Mock(run=answer, cluster_name="longnote"),
        docker_config=config["docker"],
        container_name="longnote",
        docker_cmd="docker",
        initialized=False,
    )
    runner.run_init(as_head=as_head, file_mounts={}, sync_run_yet=True)
    return shlex.split(sent[-1])


@pytest.mark.parametrize(
    ("name", "as_head"),
    [("ray_cluster.yaml", False), ("deploy/on_premises.yaml", False), ("deploy/on_premises.yaml", True)],
)
def test_a_container_on_a_gpu_node_is_shown_its_gpus(name, as_head):
    command = docker_run_on_a_gpu_node(read_yaml(name), as_head)
    assert command[:2] == ["docker", "run"] and "--runtime=nvidia" in command
    assert set(pairwise(command)) >= {
        ("--env", "NVIDIA_VISIBLE_DEVICES=all"),
        ("--env", "NVIDIA_DRIVER_CAPABILITIES=compute,utility"),
        ("--volume", "/mnt/shared:/mnt/shared"),
    }


def initialize(name, folder, **programs):
    """Run a cluster file's first commands as Ray quotes them, until one fails. Returns status and output."""
    stand_ins = dict.fromkeys(["aws", "docker", "mountpoint", "sudo"], "") | {"nvidia-smi": "exit 9"}
    environment = with_stand_ins(folder, **stand_ins | programs)
    (folder / ".bashrc").touch()
    output = ""
    for command in read_yaml(name).get("initialization_commands", []):
        # Not a login shell, as Ray's is, since that would put the real programs back on PATH.
        script = shlex.split(_with_interactive(command)[-1])[0]
        done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
        output += done.stdout
        if done.returncode:
            return done.returncode, output
    return 0, output


@pytest.mark.parametrize("name", CLUSTER_FILES)
@pytest.mark.parametrize(
    ("nvidia_smi", "runtimes", "advice"),
    [
        ("echo 580.65.06; echo 580.65.06", WITH_TOOLKIT, ""),
        ("echo No devices were found; exit 6", "map[runc:{runc []}]", ""),
        ("echo 570.172.08", WITH_TOOLKIT, "driver 580"),
        ("echo 580.65.06", "map[runc:{runc []}]", "Container Toolkit"),
    ],
)
def test_a_node_whose_gpu_torch_could_not_use_is_refused(name, nvidia_smi, runtimes, advice, tmp_path):
    status, output = initialize(name, tmp_path, docker=f"echo '{runtimes}'", **{"nvidia-smi": nvidia_smi})
    assert status == bool(advice) and advice in output


def test_a_cloud_node_logs_in_before_ray_pulls_the_image(tmp_path):
    _, output = initialize("ray_cluster.yaml", tmp_path, aws='echo "$*"', docker='echo "$*"; cat')
    region = read_yaml("ray_cluster.yaml")["provider"]["region"]
    assert re.fullmatch(rf"login .*--password-stdin \S+\necr get-login-password --region {region}\n", output)


@pytest.mark.parametrize("node", ["head", "cpu", "gpu"])
def test_a_cloud_node_is_left_neither_rays_old_image_nor_its_default_role(node):
    config = read_yaml("ray_cluster.yaml")["available_node_types"][node]["node_config"]
    assert config["ImageId"].lower() not in ("", "latest_dlami")  # either selects Ray's default
    assert config["IamInstanceProfile"]["Name"]


def as_the_autoscaler_reads(job):
    return _derive_autoscaling_config_from_ray_cr(
        {"metadata": {"name": "longnote", "namespace": "default"}, "spec": job["rayClusterSpec"]}
    )


def test_the_rayjob_states_the_workers_that_its_autoscaler_can_start(monkeypatch):
    job = read_yaml("deploy/rayjob.yaml")["spec"]
    for variable in job["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    config = as_the_autoscaler_reads(job)
    assert stated_node_types([]) == [
        ({resource: kind["resources"].get(resource, 0) for resource in ("CPU", "GPU")}, kind["max_workers"])
        for name, kind in config["available_node_types"].items()
        if name != config["head_node_type"]
    ]


def test_a_gpu_node_has_a_cpu_for_each_worker_and_one_to_spare():
    job = read_yaml("deploy/rayjob.yaml")["spec"]
    for config in (as_the_autoscaler_reads(job), read_yaml("ray_cluster.yaml")):
        node = config["available_node_types"]["gpu"]
        assert (node["min_workers"], node["max_workers"], node["resources"]["GPU"]) == (0, 8, 1)
        assert node["resources"]["CPU"] > MOST_WORKERS_PER_GPU
    assert "--workers-per-gpu" not in job["entrypoint"]


@pytest.mark.parametrize("name", ["ray_cluster.yaml", "deploy/rayjob.yaml"])
@pytest.mark.parametrize(("task", "rented"), [({"CPU": 1}, "cpu"), ({"CPU": 1, "GPU": 1}, "gpu")])
def test_rays_autoscaler_rents_gpu_nodes_only_for_work_that_needs_them(name, task, rented):
    config = read_yaml(name)
    config = as_the_autoscaler_reads(config["spec"]) if "spec" in config else config
    kinds = {
        kind: NodeTypeConfig(kind, 0, node["max_workers"], resources=node["resources"])
        for kind, node in config["available_node_types"].items()
        if kind != config["head_node_type"]
    }
    assert config["max_workers"] >= sum(kind.max_worker_nodes for kind in kinds.values())
    tasks = ResourceRequestUtil.group_by_count([ResourceRequestUtil.make(task)] * 64)
    reply = ResourceDemandScheduler().schedule(SchedulingRequest(True, kinds, resource_requests=tasks))
    assert {launch.instance_type for launch in reply.to_launch} == {rented}


def test_every_pod_of_the_rayjob_can_pull_the_image_and_be_scheduled():
    job = read_yaml("deploy/rayjob.yaml")["spec"]
    cluster = job["rayClusterSpec"]
    head, gpu, cpu = (g["template"]["spec"] for g in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]))
    for pod in (job["submitterPodTemplate"]["spec"], head, gpu, cpu):
        assert pod["imagePullSecrets"] == head["imagePullSecrets"] != []
        assert pod["containers"][0]["image"] == head["containers"][0]["image"]
        assert pod["restartPolicy"] == "Never"  # a Job and the second autoscaler both refuse the usual Always
    assert "nvidia.com/gpu" in [toleration["key"] for toleration in gpu["tolerations"]]


def test_the_rayjob_runs_a_real_command_on_the_tested_ray_and_cleans_up():
    job = read_yaml("deploy/rayjob.yaml")["spec"]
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
    assert [group["minReplicas"] for group in cluster["workerGroupSpecs"]] == [0, 0]


def run_slurm_script(folder, srun, longnote=""):
    """`srun` and `scontrol` are stand-ins, so no Ray starts."""
    environment = with_stand_ins(
        folder,
        scontrol="echo first; echo second",
        python=f'exec {shlex.quote(sys.executable)} "$@"',
        srun=srun,
        longnote=longnote,
    ) | {"SLURM_JOB_NODELIST": "x", "SLURM_JOB_NUM_NODES": "2"}
    command = [CHECKOUT / "deploy/slurm.sh", "embed", "my notes.csv"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert not list(folder.glob(".longnote-job-*"))
    return done


def test_the_slurm_script_hands_srun_a_command_that_ray_accepts(tmp_path):
    srun = 'cat "$HOME/ray_bootstrap_config.yaml"; printf "%s\\n" "${#RAY_AUTH_TOKEN}" "$@"'
    home, token, *arguments = run_slurm_script(tmp_path, srun).stdout.splitlines()
    assert (yaml.safe_load(home), token) == ({"provider": {"type": "local"}}, "64")
    own = arguments[arguments.index("symmetric-run") + 1 : arguments.index("--")]
    given = symmetric_run.make_context("symmetric-run", own).params
    assert (given["address"], given["min_nodes"]) == ("first:6379", 2)
    assert options_of_ray_start(given["ray_args_and_entrypoint"])["disable_usage_stats"]


@pytest.mark.parametrize("status", [0, 2])
def test_the_slurm_job_ends_with_the_status_of_the_command(status, tmp_path):
    srun = 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"'
    done = run_slurm_script(tmp_path, srun, f'printf "%s\\n" "$RAY_ADDRESS" "$@"; exit {status}')
    assert (done.returncode, done.stdout.splitlines()) == (status, ["first:6379", "embed", "my notes.csv"])


def test_the_slurm_job_fails_if_ray_exits_with_0_and_never_ran_the_command(tmp_path):
    done = run_slurm_script(tmp_path, "exit 0")
    assert done.returncode == 1 and "Ray failed to start" in done.stderr


def test_the_slurm_job_waits_minutes_for_its_nodes_and_needs_no_compiler(tmp_path, monkeypatch):
    exported = dict(line.split("=", 1) for line in run_slurm_script(tmp_path, "env").stdout.splitlines())
    assert exported.get("TORCH_DISABLE_NATIVE_JIT") == "1"
    for name in filter(re.compile("RAY_SYMMETRIC").match, exported):
        monkeypatch.setenv(name, exported[name])
    assert runpy.run_path(str(files("ray.scripts") / "symmetric_run.py"))["CLUSTER_WAIT_TIMEOUT"] >= 300


def instructions(stage):
    """The Dockerfile's instructions for this stage, after those that it inherits."""
    stages = {}
    for line in (CHECKOUT / "deploy/Dockerfile").read_text().replace("\\\n", " ").splitlines():
        match line.split():
            case ["FROM", parent, "AS", name]:
                stages[name] = list(stages.get(parent, ()))
            case ["RUN" | "ENV" | "USER" as kind, *words]:
                stages[name].append((kind, " ".join(words)))
    return stages[stage]


@pytest.mark.parametrize("stage", ["worker", "xgboost-ray"])
def test_the_image_needs_no_compiler_and_claims_no_gpu(stage):
    settings = [word for kind, text in instructions(stage) if kind == "ENV" for word in text.split()]
    assert "TORCH_DISABLE_NATIVE_JIT=1" in settings
    switch = distribution("torch").locate_file("torch/_native/common_utils.py")  # importing torch is slow
    assert 'getenv("TORCH_DISABLE_NATIVE_JIT"' in switch.read_text()
    assert not any(setting.startswith("NVIDIA_VISIBLE_DEVICES") for setting in settings)


@pytest.mark.parametrize("stage", ["worker", "xgboost-ray"])
def test_the_image_runs_as_the_user_that_it_was_built_for(stage, tmp_path):
    steps = instructions(stage)
    [making] = [text for _, text in steps if "useradd" in text]
    environment = with_stand_ins(tmp_path, groupadd="", useradd='echo "$*"') | {"UID": "4321", "GID": "77"}
    made = subprocess.check_output(["sh", "-c", making], env=environment, text=True)
    assert made.endswith("--uid 4321 --gid 77 longnote\n")
    # Ray copies its files to the HOME that the image states, and else to root's.
    assert steps[-2:] == [("ENV", "HOME=/home/longnote"), ("USER", "longnote")]


def test_the_image_ends_with_the_nccl_of_torch(tmp_path):
    pip = 'if [ "$1" = freeze ]; then printf "nvidia-nccl-cu%s\\n" 12==2.2 13==2.1; else echo "$*"; fi'
    steps = [text for kind, text in instructions("worker") if kind == "RUN" and "pip " in text]
    calls = subprocess.check_output(
        ["sh", "-c", " && ".join(steps)], env=with_stand_ins(tmp_path, pip=pip), cwd=tmp_path, text=True
    )
    assert calls.splitlines()[-1] == "install --force-reinstall --no-deps nvidia-nccl-cu13==2.1"


def extras_of(stage):
    """What the stage's pip commands ask of this package."""
    commands = " ; ".join(text for kind, text in instructions(stage) if kind == "RUN")
    asked = re.findall(
        r"(?:\.|longnote)\[(.*?)\]", " ".join(re.findall(r"\bpip install ([^&;|]*)", commands))
    )
    return {name.strip() for names in asked for name in names.split(",")}


def test_the_image_copies_what_its_context_holds_and_installs_real_extras():
    dockerfile = (CHECKOUT / "deploy/Dockerfile").read_text()
    copied = {
        name for line in re.findall(r"(?m)^COPY (?:--\S+ )?(.*)", dockerfile) for name in line.split()[:-1]
    }
    let_in = set(re.findall(r"(?m)^!([^/\n]+)", (CHECKOUT / ".dockerignore").read_text()))
    assert copied == let_in
    assert all((CHECKOUT / name).exists() for name in copied)
    extras = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    # pip only warns of an extra that does not exist, so the image would build without it.
    installed = {stage: extras_of(stage) for stage in re.findall(r"(?m)^FROM .* AS (.*)", dockerfile)}
    assert set().union(*installed.values()) <= set(extras)
    assert "xgboost-ray" not in installed["worker"]
    assert "xgboost-ray" in installed["xgboost-ray"]
