apiVersion: v1
kind: Namespace
metadata:
  name: xsched
  labels:
    # For our own pods' hostPID and hostPath. The pods that they schedule need neither.
    pod-security.kubernetes.io/enforce: privileged
