# What scripts/test-container changes in deploy/container/compose.yaml: there is no NVIDIA runtime and no network,
# and the folder $NODE stands for the Jetson's root.
services:
  tasuki:
    runtime: runc
    network_mode: none
    volumes:
      - $NODE/dev:/dev
      - $NODE/tmp:/tmp
      - $NODE/etc/localtime:/etc/localtime:ro
      - $NODE/etc/nv_tegra_release:/etc/nv_tegra_release:ro
