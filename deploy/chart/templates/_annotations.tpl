{{/*
The annotations outrigger/NAME, by the value that each overrides. A sidecar that exits keeps its
host from starting, so a bad one is refused before there is a pod.
*/}}
{{- define "outrigger.annotations" -}}
{{- $name := `^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$` -}}
threads:
  name: outrigger/threads
  pattern: '^(0|[1-9][0-9]{0,2})$'
  expected: a whole number from 0 to 999
memory:
  name: outrigger/memory
  pattern: '^((6[4-9]|[7-9][0-9]|[1-9][0-9]{2,5})MiB?|[1-9][0-9]{0,2}GiB?)$'
  expected: whole MiB or GiB and at least 64MiB, such as 256MiB or 1Gi
disabled:
  name: outrigger/disabled
  pattern: '^(0|1|true|false|(decode|rows|insert|insertRows)(, ?(decode|rows|insert|insertRows))*)$'
  expected: true, false, or calls such as insert,insertRows
secret:
  name: outrigger/secret
  pattern: {{ toJson $name }}
  expected: the name of a Secret
configMap:
  name: outrigger/config-map
  pattern: {{ toJson $name }}
  expected: the name of a ConfigMap
metricsPort:
  name: outrigger/metrics-port
  pattern: '^(0|102[4-9]|10[3-9][0-9]|1[1-9][0-9]{2}|[2-9][0-9]{3}|[1-5][0-9]{4}|6[0-4][0-9]{3})$'
  expected: a port from 1024 to 64999, or 0 for none
state:
  name: outrigger/state
  pattern: '^(emptyDir|(claim|volume)/[a-z0-9]([-.a-z0-9]*[a-z0-9])?)$'
  expected: emptyDir, claim/NAME or volume/NAME
containers:
  name: outrigger/containers
  pattern: '^[-a-z0-9]+(, ?[-a-z0-9]+)*$'
  expected: names of the pod's containers, such as app,worker
{{- end -}}
