image:
  # Where you pushed the image of `make image`. A pod that cannot pull it does not start.
  repository: outrigger
  # Empty is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the pod's namespace.
  pullSecrets: []

# A pod overrides the next seven with the annotations outrigger/threads, outrigger/memory,
# outrigger/disabled, outrigger/secret, outrigger/config-map, outrigger/metrics-port and outrigger/state.

# Unset follows the container's CPUs. 0 switches the sidecar off.
threads: null
# The budget, such as 256MiB. Unset follows the container's limit. Set, it also decides the
# container's memory: the budget is its request, and twice that plus 64Mi its limit.
memory: null
# The host's kill switch: true, or calls such as "insert,insertRows".
disabled: null
# A Secret and a ConfigMap in the pod's namespace. Either may be missing. Their keys are files in
# /etc/outrigger, and config.yaml is the config file.
secret: outrigger
configMap: outrigger
# The port of /metrics. 0 opens none.
metricsPort: 9747
# Where the queue and the keys are kept. An emptyDir dies with the pod. These two can outlive it,
# and need an fsGroup in the pod:
#   volume/NAME  a volume of the pod, such as a StatefulSet's volumeClaimTemplate
#   claim/NAME   an existing PersistentVolumeClaim, which serves one pod at a time
state: emptyDir

clickhouse:
  # A URL with no password in it. Empty takes the whole URL from the Secret.
  url: ""
  # The Secret's key for the URL, used when url is empty.
  urlKey: url
  # The Secret's key for the password, used when url is set.
  passwordKey: password

# Other flags of `outrigger serve`, such as {max-wait: 2s}. They beat the config file.
settings: {}

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi
# In a pod that is Guaranteed, the sidecar requests its limits, so that the pod stays so. This is then its
# CPU, unless resources.limits.cpu is set. 0 gives such a pod the resources above, and makes it Burstable.
guaranteedCpu: 500m

# The sidecar's identity. Set both to null where the platform assigns them and an fsGroup.
runAsUser: 64317
runAsGroup: 64317

policy:
  # Injects the pods labelled outrigger/inject: "true". Turn it off when this chart is a dependency
  # that only supplies the template outrigger.inject.
  enabled: true
  # Empty is every namespace.
  namespaceSelector: {}

monitoring:
  # These two need the Prometheus Operator.
  podMonitor: false
  alerts: false
  # A ConfigMap labelled grafana_dashboard, which Grafana's chart loads.
  dashboard: false
  # Labels for all three, such as the one that your Prometheus selects by.
  labels: {}
