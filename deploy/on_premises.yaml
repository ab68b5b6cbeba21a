# Machines of your own, reached over SSH, with Docker. Replace every value in CAPITALS; see docs/cluster.md.
cluster_name: longnote
auth_mode: token

provider:
  type: local
  head_ip: YOUR_HEAD
  worker_ips: [YOUR_FIRST_WORKER, YOUR_SECOND_WORKER]  # all are started, and Ray finds their GPUs

auth:
  ssh_user: YOUR_USER
  ssh_private_key: YOUR_KEY_FILE

docker:
  image: YOUR_IMAGE  # from deploy/Dockerfile; if it is private, first run `docker login` on every machine
  container_name: longnote
  run_options:
    # Notes, --out and --store must be at the same path on every node, or in an object store.
    # The image's user must be able to write there. Mount NFS with lookupcache=positive.
    - --volume /mnt/shared:/mnt/shared
    # Ray selects NVIDIA's runtime, which shows a container no GPU unless these are set.
    - --env NVIDIA_VISIBLE_DEVICES=all
    - --env NVIDIA_DRIVER_CAPABILITIES=compute,utility

initialization_commands:
  # Stop at a node whose GPU torch could not use. A node without a GPU passes.
  - >-
    driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || exit 0;
    test "${driver%%.*}" -ge 580 || { echo "Install NVIDIA driver 580 or later on this node."; exit 1; };
    docker info -f '{{.Runtimes}}' | grep -q nvidia-container-runtime
    || { echo "Install the NVIDIA Container Toolkit on this node, and register it with Docker."; exit 1; }

# The dashboard, which accepts jobs, stays on loopback: `ray dashboard` reaches it over SSH.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL= ray start --head --port=6379
    --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1 --disable-usage-stats

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
