# The image of every node. Build it from the root of the checkout:
#   docker build -f deploy/Dockerfile -t longnote --build-arg UID=$(id -u) --build-arg GID=$(id -g) .
# Add `--target xgboost-ray` for that engine.
# torch brings its own CUDA 13 libraries. A GPU host needs NVIDIA driver 580 or later and the Container Toolkit.
# NVIDIA_VISIBLE_DEVICES is left to the launcher: set here, it could show GPUs to a pod that asked for none.
FROM python:3.11-slim-bookworm AS base

# libgomp1 is for xgboost, wget for KubeRay's probes, and the rest for the head of a `ray up` cluster.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

# Only their owner can read longnote's results, so the nodes run as the user who will.
ARG UID=1000
ARG GID=1000
RUN groupadd --non-unique --gid "$GID" longnote \
    && useradd --non-unique --no-log-init --create-home --uid "$UID" --gid "$GID" longnote

ENV PIP_NO_CACHE_DIR=1 HF_HUB_DISABLE_TELEMETRY=1 RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=""
# torch would send one of Longformer's products to Triton, which needs a C compiler. This image has none.
ENV TORCH_DISABLE_NATIVE_JIT=1

WORKDIR /opt/longnote
COPY pyproject.toml constraints.txt README.md ./
COPY src src
COPY --chown=longnote jobs jobs
# boto3 is for the autoscaler on AWS. xgboost's NCCL for CUDA 12 and torch's for CUDA 13 are the same file, so
# torch's is written again. xgboost's stays on record, or the next `pip install` would bring it back.
RUN pip install --constraint constraints.txt . boto3 \
    && nccl=$(pip freeze | grep '^nvidia-nccl-cu13==') \
    && pip install --force-reinstall --no-deps "$nccl"

# xgboost_ray needs an older xgboost than the one that is pinned. That one brings no NCCL.
FROM base AS xgboost-ray
RUN grep --invert-match '^xgboost==' constraints.txt > /tmp/constraints.txt \
    && pip install --constraint /tmp/constraints.txt '.[xgboost-ray]'
ENV HOME=/home/longnote
USER longnote
WORKDIR /home/longnote

FROM base AS worker
ENV HOME=/home/longnote
USER longnote
WORKDIR /home/longnote
