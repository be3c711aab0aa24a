# Fill in a copy that is kept out of version control, and apply that. tasuki does not start with an empty token.
apiVersion: v1
kind: Secret
metadata:
  name: tasuki
  namespace: tasuki
stringData:
  token: "" # openssl rand -hex 16
  camera-password: ""
  mqtt-password: ""
