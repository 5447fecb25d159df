{{- if .Values.policy.enabled -}}
{{- $annotations := include "outrigger.annotations" . | fromYaml -}}
{{- $pod := "dyn(object).spec.?jobTemplate.orValue(dyn(object)).spec.?template.orValue(dyn(object))" -}}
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
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs]}
      # A Job's template cannot change.
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}
  matchConditions:
    - name: asks-for-the-sidecar
      expression: {{ $pod }}.?metadata.?labels[?'outrigger/inject'].orValue('false') != 'false'
  variables:
    - name: pod
      expression: {{ $pod }}
    - name: given
      expression: variables.pod.metadata.?annotations.orValue({})
    - name: unknown
      expression: variables.given.filter(name, name.startsWith('outrigger/') && !(name in {{ toJson $known }}))
    - name: state
      expression: >-
        variables.given[?'outrigger/state'].orValue('') != '' ? string(variables.given['outrigger/state']) : {{ toJson .Values.state }}
    - name: stateVolumes
      expression: variables.pod.spec.?volumes.orValue([]).filter(v, 'volume/' + v.name == variables.state)
    - name: hasClaimForEachPod
      expression: dyn(object).spec.?volumeClaimTemplates.orValue([]).exists(t, 'volume/' + t.metadata.name == variables.state)
    - name: hasOneClaim
      expression: >-
        variables.state.startsWith('claim/')
        || (!variables.hasClaimForEachPod && variables.stateVolumes.exists(v, has(v.persistentVolumeClaim)))
    - name: runsOnePodAtATime
      expression: >-
        request.kind.kind == 'Pod' ? true
        : request.kind.kind == 'Job' ? dyn(object).spec.?parallelism.orValue(1) <= 1
        : request.kind.kind == 'CronJob'
          ? dyn(object).spec.jobTemplate.spec.?parallelism.orValue(1) <= 1 && dyn(object).spec.concurrencyPolicy == 'Forbid'
        : dyn(object).spec.?replicas.orValue(1) <= 1
          && (request.kind.kind == 'StatefulSet' || dyn(object).spec.?strategy.?type.orValue('') == 'Recreate')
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
    - expression: "!variables.state.startsWith('volume/') || variables.hasClaimForEachPod || size(variables.stateVolumes) > 0"
      message: outrigger/state names a volume that the pod lacks
    # A second sidecar would find the directory locked, and keep its host from starting.
    - expression: "!variables.hasOneClaim || variables.runsOnePodAtATime"
      message: >-
        the claim of outrigger/state serves one pod at a time: use one replica and the strategy Recreate,
        a StatefulSet's volumeClaimTemplate, or a job with parallelism 1 and, in a CronJob, concurrencyPolicy Forbid
    {{- if .Values.runAsGroup }}
    - expression: variables.state == 'emptyDir' || variables.pod.spec.?securityContext.?fsGroup.hasValue()
      message: {{ include "outrigger.needsFsGroup" . }}
    {{- end }}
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
