# An app and a worker that both get the sidecar. Install the chart, and put your own images here.
apiVersion: v1
kind: Secret
metadata:
  name: outrigger
stringData:
  url: clickhouse://outrigger:change-me@clickhouse:9000/otel
---
# Optional. Running sidecars reload it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: outrigger
data:
  config.yaml: |
    max-wait: 2s
---
# Takes OTLP over HTTP, as the example host of the Node client does.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 2
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels:
        app: app
        outrigger/inject: "true"
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: my-app
          ports:
            - {name: otlp, containerPort: 4318}
          readinessProbe:
            tcpSocket: {port: otlp}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  selector: {app: app}
  ports:
    - {name: otlp, port: 4318, targetPort: otlp}
---
# Inserts large jobs from a queue, so its sidecar gets more room and longer to finish.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels:
        app: worker
        outrigger/inject: "true"
      annotations:
        outrigger/threads: "2"
        outrigger/memory: 512MiB
    spec:
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: my-worker
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
