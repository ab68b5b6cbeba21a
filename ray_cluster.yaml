# A CPU head and autoscaling CPU and GPU workers on AWS. Replace every value in CAPITALS; see docs/cluster.md.
cluster_name: longnote
auth_mode: token
max_workers: 12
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
  # Ray selects NVIDIA's runtime, which shows a container no GPU unless these are set.
  worker_run_options: ["--env", "NVIDIA_VISIBLE_DEVICES=all", "--env", "NVIDIA_DRIVER_CAPABILITIES=compute,utility"]

initialization_commands:
  # Stop at a node whose GPU torch could not use. A node without a GPU passes.
  - >-
    driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || exit 0;
    test "${driver%%.*}" -ge 580 || { echo "Install NVIDIA driver 580 or later on this node."; exit 1; };
    docker info -f '{{.Runtimes}}' | grep -q nvidia-container-runtime
    || { echo "Install the NVIDIA Container Toolkit on this node, and register it with Docker."; exit 1; }
  # Ray pulls the image without logging in. This is for ECR; remove it if the image is public.
  - aws ecr get-login-password --region us-east-1 | docker login --username AWS --password-stdin YOUR_REGISTRY
  # Notes, --out and --store must be at the same path on every node, or in an object store.
  # The image's user must be able to write there.
  - sudo mkdir -p /mnt/shared
  - mountpoint -q /mnt/shared || sudo mount -t nfs4 -o lookupcache=positive YOUR_FILE_SERVER:/ /mnt/shared

head_node_type: head

available_node_types:
  head:
    resources: {CPU: 4}  # of 8: the rest are for the driver, which reads and sorts the notes
    node_config:
      InstanceType: m6i.2xlarge
      # Ray's default image is too old for torch. This prints the id of AWS's Deep Learning Base GPU AMI:
      #   aws ssm get-parameter --region us-east-1 --query Parameter.Value --output text --name \
      #     /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      ImageId: &machine_image YOUR_AMI_ID_FROM_THE_COMMAND_ABOVE
      # Ray's default role can neither pull from ECR nor pass a role to the workers.
      IamInstanceProfile: {Name: YOUR_HEAD_PROFILE}
      SubnetIds: [YOUR_PRIVATE_SUBNET]
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, Encrypted: true}
  cpu:  # without these, pooling, matching and trials would rent GPU nodes for their CPUs
    min_workers: 0
    max_workers: 4
    resources: {CPU: 32}
    node_config:
      InstanceType: m6i.8xlarge
      ImageId: *machine_image
      IamInstanceProfile: {Name: YOUR_WORKER_PROFILE}
      SubnetIds: [YOUR_PRIVATE_SUBNET]
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16, GPU: 1}  # several workers share a GPU, and each takes a CPU
    node_config:
      InstanceType: g6.4xlarge
      ImageId: *machine_image
      IamInstanceProfile: {Name: YOUR_WORKER_PROFILE}  # Ray gives workers none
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
