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
  image: YOUR_IMAGE  # from deploy/Dockerfile
  container_name: longnote
  # Notes, --out and --store must be at the same path on every node, or in an object store.
  run_options: ["--volume", "/mnt/shared:/mnt/shared"]

# The dashboard, which accepts jobs, stays on loopback: `ray dashboard` reaches it over SSH.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL= ray start --head --port=6379
    --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1 --disable-usage-stats

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
