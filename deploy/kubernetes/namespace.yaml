apiVersion: v1
kind: Namespace
metadata:
  name: tasuki
  labels:
    # The other levels forbid a hostPath volume. No container here is privileged.
    pod-security.kubernetes.io/enforce: privileged
