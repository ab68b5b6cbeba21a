# The image of every node. Build it from the root of the checkout:
#   docker build -f deploy/Dockerfile -t longnote .
#   docker build -f deploy/Dockerfile -t longnote:xgboost-ray --target xgboost-ray .
FROM python:3.11-slim-bookworm AS base

# libgomp1 is for xgboost, wget for KubeRay's probes, and the rest for the head of a `ray up` cluster.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

ENV PIP_NO_CACHE_DIR=1 HF_HUB_DISABLE_TELEMETRY=1 RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=""

WORKDIR /opt/longnote
COPY pyproject.toml constraints.txt README.md ./
COPY src src
COPY jobs jobs
# torch brings its own CUDA libraries, so a host needs only the driver. boto3 is for the autoscaler on AWS.
RUN pip install --constraint constraints.txt '.[int8]' boto3

# xgboost_ray needs an older xgboost than the one that is pinned.
FROM base AS xgboost-ray
RUN grep --invert-match '^xgboost==' constraints.txt > /tmp/constraints.txt \
    && pip install --constraint /tmp/constraints.txt '.[xgboost-ray]'

FROM base AS worker
