{{- $labels := merge (dict) .Values.monitoring.labels (include "outrigger.labels" . | fromYaml) -}}
{{- $name := printf "%s-outrigger" .Release.Name | replace "outrigger-outrigger" "outrigger" -}}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {outrigger/inject: "true"}
  podMetricsEndpoints:
    - port: outrigger
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ merge (dict) $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  outrigger.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
