{{- if .Values.policy.enabled -}}
{{- $pod := dict "metricsPort" (dict "cel" "variables.port" "if" "variables.port != 0") -}}
{{- range list "threads" "memory" "disabled" "metricsAddress" -}}
  {{- $_ := set $pod . (dict "cel" (print "variables." .) "if" (printf "variables.%s != ''" .)) -}}
{{- end -}}
{{- range list "secret" "configMap" "resources" "stateVolume" "stateSubPath" -}}
  {{- $_ := set $pod . (dict "cel" (print "variables." .)) -}}
{{- end -}}
{{- $_ := set $pod "stateEmptyDir" (dict "cel" "variables.stateVolume" "if" "!variables.state.matches('^(claim|volume)/')") -}}
{{- $_ := set $pod "stateClaim" (dict "cel" "{'claimName': variables.state.split('/')[1]}" "if" "variables.state.startsWith('claim/')") -}}
{{- $sizes := dict "values" .Values "memoryRequest" (dict "cel" "variables.memoryRequest") "memoryLimit" (dict "cel" "variables.memoryLimit") -}}
{{- $evictable := include "outrigger.evictableVolumes" . -}}
{{- $additions := include "outrigger.additions" (dict "chart" . "pod" $pod) | fromYaml -}}
apiVersion: {{ include "outrigger.policyAPI" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "outrigger.policyName" . }}
  labels: {{- include "outrigger.labels" . | nindent 4 }}
spec:
  # A host without its sidecar is better than no host.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {{ toJson .Values.policy.namespaceSelector }}
    objectSelector:
      matchLabels: {outrigger/inject: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: has-no-sidecar
      expression: "!(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, c.name == 'outrigger')"
  # The twin of the template outrigger.podValues.
  variables:
    {{- range $key, $annotation := include "outrigger.annotations" . | fromYaml }}
    - name: {{ $key }}
      expression: >-
        object.metadata.?annotations[?'{{ $annotation.name }}'].orValue('') != ''
        ? string(object.metadata.annotations['{{ $annotation.name }}'])
        : {{ include "outrigger.text" (get $.Values $key) | toJson }}
    {{- end }}
    - name: budget
      expression: "variables.memory == '' ? 0 : int(variables.memory.find('^[0-9]+')) * (variables.memory.contains('G') ? 1024 : 1)"
    - name: memoryRequest
      expression: >-
        variables.budget == 0 ? {{ include "outrigger.text" .Values.resources.requests.memory | toJson }} : string(variables.budget) + 'Mi'
    - name: memoryLimit
      expression: >-
        variables.budget == 0 ? {{ include "outrigger.text" .Values.resources.limits.memory | toJson }} : string(2 * variables.budget + 64) + 'Mi'
    # A pod's own resources decide its class alone. A missing request has become the limit by now.
    - name: guaranteed
      expression: >-
        {{ not (empty .Values.guaranteedCpu) }} && dyn(object).spec.?resources.orValue({}) == {}
        && (object.spec.containers + object.spec.?initContainers.orValue([])).all(c, ['cpu', 'memory'].all(name,
          quantity(dyn(c).?resources.?limits[?name].orValue('0')).isGreaterThan(quantity('0'))
          && quantity(dyn(c).resources.limits[name]).compareTo(quantity(dyn(c).resources.?requests[?name].orValue('0'))) == 0))
    - name: resources
      expression: >-
        variables.guaranteed
        ? dyn({{ include "outrigger.cel" (include "outrigger.resources" (set $sizes "guaranteed" (not (empty .Values.guaranteedCpu))) | fromJson) }})
        : dyn({{ include "outrigger.cel" (include "outrigger.resources" (set $sizes "guaranteed" false) | fromJson) }})
    - name: evictable
      expression: object.metadata.?annotations[?'{{ $evictable }}'].orValue('').split(',').filter(name, name != '')
    - name: allowsEviction
      expression: >-
        variables.state == 'emptyDir' && !('outrigger-state' in variables.evictable)
        && !object.spec.?volumes.orValue([]).exists(v, v.name == 'outrigger-state')
    # The sidecar starts first, so it must not take a port that the host or the node may want.
    - name: port
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
          c.?ports.orValue([]).exists(p, p.containerPort == int(variables.metricsPort)))
        || (object.spec.?hostNetwork.orValue(false) && object.metadata.?annotations[?'outrigger/metrics-port'].orValue('') == '')
        ? 0 : int(variables.metricsPort)
    - name: metricsAddress
      expression: "variables.port == 0 ? '' : ':' + string(variables.port)"
    - name: stateVolume
      expression: "variables.state.startsWith('volume/') ? variables.state.split('/')[1] : 'outrigger-state'"
    # A folder of its own, since the volume may hold the host's files too.
    - name: stateSubPath
      expression: "variables.state == 'emptyDir' ? '' : 'outrigger'"
    - name: hosts
      expression: >-
        object.spec.containers.transformList(i, c,
          variables.containers == '' || c.name in variables.containers.replace(' ', '').split(','), i)
  # One mutation, so that a pod gets all of it or nothing.
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          (!variables.allowsEviction ? [] :
            (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
            [JSONPatch{op: 'add', path: '/metadata/annotations/{{ replace "/" "~1" $evictable }}',
              value: (variables.evictable + ['outrigger-state']).join(',')}]) +
          {{- range $field, $items := $additions.spec }}
          (has(object.spec.{{ $field }}) ? [] : [JSONPatch{op: 'add', path: '/spec/{{ $field }}', value: []}]) +
          {{ include "outrigger.cel" $items }}
            .filter(item, !object.spec.?{{ $field }}.orValue([]).exists(own, own.name == item.name))
            .map(item, JSONPatch{op: 'add', path: '/spec/{{ $field }}/-', value: item}) +
          {{- end }}
          {{- with int $additions.group }}
          (has(object.spec.securityContext.fsGroup) || {{ . }} in object.spec.securityContext.?supplementalGroups.orValue([]) ? [] :
            has(object.spec.securityContext.supplementalGroups)
            ? [JSONPatch{op: 'add', path: '/spec/securityContext/supplementalGroups/-', value: {{ . }}}]
            : [JSONPatch{op: 'add', path: '/spec/securityContext/supplementalGroups', value: [{{ . }}]}]) +
          {{- end }}
          {{- range $field, $items := $additions.host }}
          {{- $identity := include "outrigger.identity" $field }}
          variables.hosts.filter(i, !has(object.spec.containers[i].{{ $field }}))
            .map(i, JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/{{ $field }}', value: []}) +
          {{- range $items }}
          variables.hosts.filter(i, {{ include "outrigger.cel" (list .) }}.exists(item,
              !object.spec.containers[i].?{{ $field }}.orValue([]).exists(own, own.{{ $identity }} == item.{{ $identity }})))
            .map(i, JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/{{ $field }}/-', value: {{ include "outrigger.cel" . }}}) +
          {{- end }}
          {{- end }}
          []
---
apiVersion: {{ include "outrigger.policyAPI" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "outrigger.policyName" . }}
  labels: {{- include "outrigger.labels" . | nindent 4 }}
spec:
  policyName: {{ include "outrigger.policyName" . }}
{{- end }}
