# Needs a Secret called `upgate`, and an image that you have built: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: upgate
resources: [namespace.yaml, settings.yaml, web.yaml, worker.yaml, scheduler.yaml]
images:
  - name: upgate
    newName: registry.example.com/upgate
    newTag: 0.1.0
