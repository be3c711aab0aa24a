# tasuki on one Jetson. docs/containers.md has the steps.
name: tasuki

services:
  tasuki:
    image: ${TASUKI_IMAGE:-tasuki:jetpack4}
    runtime: nvidia
    restart: unless-stopped
    # A stop has 8 s to store what is under way, and tasuki ends itself a second after that.
    stop_grace_period: 15s
    # This also gives it the host's name, which is in every topic. A container's own name changes with each image.
    network_mode: host

    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # The host's groups `video` and `render`, which own the GPU and the cameras.
    # JetPack 4 has no `render`, so the default is the group that the user is in anyway.
    group_add: ["44", "${RENDER_GID:-8420}"]
    # V4L2 devices have the major number 81. With `devices`, the container would not start while a camera is unplugged.
    device_cgroup_rules: ["c 81:* rw"]

    secrets: [token, camera-password]
    volumes:
      # The folder is mounted, because a mounted file keeps its old content when an editor replaces it.
      - ./config:/etc/tasuki:ro
      - state:/var/lib/tasuki
      # A camera that is plugged in later appears here. The rule above still says which devices can be opened.
      - /dev:/dev
      # For /tmp/argus_socket. A mount of the socket alone would be dead once Argus's daemon has restarted.
      - /tmp:/tmp
      - /etc/localtime:/etc/localtime:ro
      - /etc/nv_tegra_release:/etc/nv_tegra_release:ro

    # Docker only reports this, so a lost camera restarts nothing.
    healthcheck:
      test: [CMD, tasuki, status, /etc/tasuki/tasuki.toml, --check]
      interval: 30s
      timeout: 15s
      # Nothing answers while the first start builds its engines. The first success ends this period.
      start_period: 3h

    logging:
      driver: json-file
      options: { max-size: 10m, max-file: "3" }

volumes:
  state:

secrets:
  token:
    file: secrets/token
  camera-password:
    file: secrets/camera-password
