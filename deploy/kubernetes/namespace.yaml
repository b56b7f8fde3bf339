apiVersion: v1
kind: Namespace
metadata:
  name: upgate
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# It has no rights. To let Upgate see the cluster that it runs on, bind a role from `upgate rbac` to it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: upgate
