{{- if .Values.policy.enabled -}}
{{- $annotations := include "outrigger.annotations" . | fromYaml -}}
{{- $known := list -}}
{{- range $annotations }}{{ $known = append $known .name }}{{ end -}}
# Refuses a mistyped label or annotation. Workloads are checked too, so that `kubectl apply` says
# so, and not an event on a ReplicaSet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "outrigger.policyName" . }}
  labels: {{- include "outrigger.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector: {{ toJson .Values.policy.namespaceSelector }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
  matchConditions:
    - name: asks-for-the-sidecar
      expression: dyn(object).spec.?template.orValue(dyn(object)).?metadata.?labels[?'outrigger/inject'].orValue('false') != 'false'
  variables:
    - name: pod
      expression: dyn(object).spec.?template.orValue(dyn(object))
    - name: given
      expression: variables.pod.metadata.?annotations.orValue({})
    - name: unknown
      expression: variables.given.filter(name, name.startsWith('outrigger/') && !(name in {{ toJson $known }}))
  validations:
    - expression: variables.pod.metadata.labels['outrigger/inject'] == 'true'
      message: the label outrigger/inject must be "true" or "false"
    - expression: size(variables.unknown) == 0
      messageExpression: string(variables.unknown[0]) + ' is unknown; the annotations are {{ join ", " $known }}'
    {{- range $annotations }}
    - expression: >-
        variables.given[?'{{ .name }}'].orValue('') == '' || variables.given['{{ .name }}'].matches({{ toJson .pattern }})
      message: {{ .name }} must be {{ .expected }}
    {{- end }}
    - expression: >-
        variables.given[?'outrigger/containers'].orValue('').replace(' ', '').split(',')
          .all(name, name == '' || variables.pod.spec.containers.exists(c, c.name == name))
      message: outrigger/containers names a container that the pod lacks
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "outrigger.policyName" . }}
  labels: {{- include "outrigger.labels" . | nindent 4 }}
spec:
  policyName: {{ include "outrigger.policyName" . }}
  validationActions: [Deny]
{{- end }}
