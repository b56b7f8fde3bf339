apiVersion: apps/v1
kind: Deployment
metadata:
  name: upgate-scheduler
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: upgate, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: upgate, app.kubernetes.io/component: scheduler}
    spec:
      serviceAccountName: upgate
      enableServiceLinks: false # They would be named UPGATE_*.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: upgate
          args: [scheduler, --alive-file, /tmp/alive]
          envFrom:
            - configMapRef: {name: upgate}
            - secretRef: {name: upgate}
          livenessProbe:
            exec: {command: [sh, -c, "find /tmp/alive -mmin -1 | grep -q ."]}
            initialDelaySeconds: 60
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 128Mi}
