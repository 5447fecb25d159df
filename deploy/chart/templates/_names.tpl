{{/* Policies belong to no namespace, so their name has the release's. */}}
{{- define "outrigger.policyName" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.outrigger
{{- end -}}

{{- define "outrigger.labels" -}}
app.kubernetes.io/name: outrigger
app.kubernetes.io/instance: {{ toJson .Release.Name }}
app.kubernetes.io/version: {{ toJson .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The API version of MutatingAdmissionPolicy. Without a cluster, Helm knows no kinds, not even v1/Pod. */}}
{{- define "outrigger.policyAPI" -}}
{{- $group := "admissionregistration.k8s.io" -}}
{{- $served := .Capabilities.APIVersions -}}
{{- if $served.Has (print $group "/v1/MutatingAdmissionPolicy") -}}
  {{ $group }}/v1
{{- else if $served.Has (print $group "/v1beta1/MutatingAdmissionPolicy") -}}
  {{ $group }}/v1beta1
{{- else if $served.Has "v1/Pod" -}}
  {{- fail "this cluster has no MutatingAdmissionPolicy (Kubernetes 1.36, or 1.34 with its feature gate): set policy.enabled=false and include the template outrigger.inject in the host's chart" -}}
{{- else -}}
  {{ $group }}/{{ semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version | ternary "v1" "v1beta1" }}
{{- end -}}
{{- end -}}
