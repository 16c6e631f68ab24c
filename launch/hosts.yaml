# Ray's cluster launcher on your own hosts, which need Docker and your SSH key: ray up launch/hosts.yaml
cluster_name: vestige
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: USER

docker:
  image: REGISTRY/vestige:latest  # built from launch/Containerfile
  container_name: vestige
  run_options: [--ulimit nofile=65536:65536]

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
