apiVersion: v1
kind: Namespace
metadata:
  name: longshift
  labels:
    # Both stricter levels forbid the workers' appArmorProfile and procMount, and nothing else here.
    pod-security.kubernetes.io/enforce: privileged
