apiVersion: v1
kind: ConfigMap
metadata:
  name: upgate
data:
  UPGATE_PUBLIC_URL: https://upgate.example.com
  UPGATE_ALLOWED_HOSTS: upgate.upgate.svc
  UPGATE_LOG_FORMAT: json
