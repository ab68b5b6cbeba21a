# A CPU head and autoscaling GPU workers on AWS. Replace every value in CAPITALS; see docs/cluster.md.
cluster_name: longnote
auth_mode: token
max_workers: 8
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true
  cache_stopped_nodes: false  # a stopped node would keep its disk

auth:
  ssh_user: ubuntu

docker:
  image: YOUR_IMAGE  # from deploy/Dockerfile
  container_name: longnote
  run_options: ["--volume", "/mnt/shared:/mnt/shared"]

# Notes, --out and --store must be at the same path on every node, or in an object store.
initialization_commands:
  - sudo mkdir -p /mnt/shared
  - mountpoint -q /mnt/shared || sudo mount -t nfs4 YOUR_FILE_SERVER:/ /mnt/shared

head_node_type: head

available_node_types:
  head:
    resources: {CPU: 4}  # of 8: the rest are for the driver, which reads and sorts the notes
    node_config:
      InstanceType: m6i.2xlarge
      SubnetIds: [YOUR_PRIVATE_SUBNET]
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      SubnetIds: [YOUR_PRIVATE_SUBNET]
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

setup_commands: []
head_setup_commands: []

# The dashboard, which accepts jobs, stays on loopback: `ray dashboard` reaches it over SSH.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL= ray start --head --port=6379
    --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1 --disable-usage-stats

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
