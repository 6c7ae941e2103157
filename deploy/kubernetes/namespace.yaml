apiVersion: v1
kind: Namespace
metadata:
  name: samebits
  labels:
    # The lower levels forbid the seccomp profile that a worker needs to make namespaces.
    pod-security.kubernetes.io/enforce: privileged
