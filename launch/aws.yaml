# Ray's cluster launcher on AWS. From the project's root: ray up launch/aws.yaml
cluster_name: vestige
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # a stopped node's disk would keep training records

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/vestige:latest  # built from launch/Containerfile
  container_name: vestige
  run_options: [--ulimit nofile=65536:65536]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 2}  # the other cores are the driver's
    node_config: {InstanceType: m7a.xlarge}
  worker:
    min_workers: 1
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: m7a.4xlarge
      InstanceMarketOptions: {MarketType: spot}  # a lost node costs the work since the last checkpoint

setup_commands: []  # the default installs a nightly Ray
# The constraints hold botocore at the version that s3fs's aiobotocore needs, and so choose the boto3 that fits it.
head_setup_commands: [pip install --user --constraint /opt/vestige/constraints.txt boto3]
# The default start command binds the dashboard to every interface.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
