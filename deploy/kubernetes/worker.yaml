apiVersion: apps/v1
kind: Deployment
metadata:
  name: upgate-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: upgate, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: upgate, app.kubernetes.io/component: worker}
    spec:
      serviceAccountName: upgate
      enableServiceLinks: false # They would be named UPGATE_*.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: upgate, app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: upgate
          args: [worker, --alive-file, /tmp/alive]
          envFrom:
            - configMapRef: {name: upgate}
            - secretRef: {name: upgate}
          livenessProbe:
            exec: {command: [sh, -c, "find /tmp/alive -mmin -1 | grep -q ."]}
            initialDelaySeconds: 60
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 384Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 128Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: upgate-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: upgate, app.kubernetes.io/component: worker}
