# Running pods apply a change to this with no restart. As it comes, it has a simulated model.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tasuki
data:
  # The probes read the address and the token from this file, so they still work while another file has a mistake.
  tasuki.toml: |
    # The DaemonSet writes node.toml, which sets `name` and includes the node's own file from below.
    include = ["fleet.toml", "/run/tasuki/node.toml"]

    [http]
    listen = "0.0.0.0:8420"
    token_file = "/run/secrets/tasuki/token"

  fleet.toml: |
    [models.people]
    sim_ms = 20                 # or: file = "https://…/best.onnx", with its sha256
    fps = 5
    camera = "all"

    # [mqtt]
    # url = "mqtt://broker.example:1883"
    # username = "tasuki"
    # password_file = "/run/secrets/tasuki/mqtt-password"

  # Each node needs a file node-NAME.toml, with its cameras and whatever else differs from fleet.toml.
  node-gate-01.toml: |
    [cameras.front]
    source = "test://"          # or csi://0

  node-yard-02.toml: |
    [cameras.yard]
    source = "rtsp://camera.example/stream"
    username = "viewer"
    password_file = "/run/secrets/tasuki/camera-password"

    [models.people]
    fps = 2
