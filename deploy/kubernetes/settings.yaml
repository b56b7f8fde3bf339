apiVersion: v1
kind: ConfigMap
metadata:
  name: upgate
data:
  UPGATE_PUBLIC_URL: https://upgate.example.com
  UPGATE_ALLOWED_HOSTS: upgate.upgate.svc
  # UPGATE_TRUSTED_PROXIES: 10.128.0.0/14  # Where your Ingress connects from, or everyone shares its address.
  UPGATE_LOG_FORMAT: json
