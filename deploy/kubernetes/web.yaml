apiVersion: apps/v1
kind: Deployment
metadata:
  name: upgate-web
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: upgate, app.kubernetes.io/component: web}
  template:
    metadata:
      labels: {app.kubernetes.io/name: upgate, app.kubernetes.io/component: web}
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
            matchLabels: {app.kubernetes.io/name: upgate, app.kubernetes.io/component: web}
      containers:
        - name: web
          image: upgate
          args: [serve, --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - configMapRef: {name: upgate}
            - secretRef: {name: upgate}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http, httpHeaders: [{name: Host, value: localhost}]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http, httpHeaders: [{name: Host, value: localhost}]}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http, httpHeaders: [{name: Host, value: localhost}]}
            timeoutSeconds: 8
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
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
apiVersion: v1
kind: Service
metadata:
  name: upgate
spec:
  selector: {app.kubernetes.io/name: upgate, app.kubernetes.io/component: web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: upgate-web
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: upgate, app.kubernetes.io/component: web}
