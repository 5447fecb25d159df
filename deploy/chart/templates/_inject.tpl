{{/*
Returns a pod template (metadata and spec, as YAML) with the sidecar added, just as the policy would:

  template:
    {{- include "outrigger.inject" (list .Subcharts.outrigger (include "my.pod" .)) | nindent 4 }}
*/}}
{{- define "outrigger.inject" -}}
{{- $chart := first . -}}
{{- $pod := last . | fromYaml -}}
{{- if semverCompare "<1.29.0-0" $chart.Capabilities.KubeVersion.Version -}}
  {{- fail "Outrigger is a native sidecar, which needs Kubernetes 1.29 or later" -}}
{{- end -}}
{{- if not (dig "spec" "containers" list $pod) -}}
  {{- fail (printf "outrigger.inject needs a pod template with spec.containers. %s" ($pod.Error | default "")) -}}
{{- end -}}
{{- $spec := $pod.spec -}}
{{- $metadata := $pod.metadata | default dict -}}
{{- $labels := merge ($metadata.labels | default dict) (dict "outrigger/inject" "true") -}}
{{- $_ := set $pod "metadata" (set $metadata "labels" $labels) -}}
{{- $label := get $labels "outrigger/inject" -}}
{{- if not (has $label (list "true" "false")) -}}
  {{- fail `the label outrigger/inject must be "true" or "false"` -}}
{{- end -}}
{{- $names := list -}}
{{- $ports := list -}}
{{- range concat $spec.containers ($spec.initContainers | default list) -}}
  {{- $names = append $names .name -}}
  {{- range .ports }}{{ $ports = append $ports (int .containerPort) }}{{ end -}}
{{- end -}}

{{- if and (eq $label "true") (not (has "outrigger" $names)) -}}
  {{- $own := include "outrigger.podValues" (dict "chart" $chart "pod" $pod "ports" $ports) | fromJson -}}
  {{- $additions := include "outrigger.additions" (dict "chart" $chart "pod" $own) | fromYaml -}}
  {{- if eq $own.state "emptyDir" }}{{ include "outrigger.allowEviction" $pod }}{{ end -}}
  {{- include "outrigger.append" (list $spec $additions.spec) -}}

  {{- $hosts := $own.containers | nospace | splitList "," | compact -}}
  {{- $missing := $hosts -}}
  {{- range $spec.containers -}}
    {{- if or (not $hosts) (has .name $hosts) }}{{ include "outrigger.append" (list . $additions.host) }}{{ end -}}
    {{- $missing = without $missing .name -}}
  {{- end -}}
  {{- if $missing }}{{ fail "outrigger/containers names a container that the pod lacks" }}{{ end -}}

  {{- $security := $spec.securityContext | default dict -}}
  {{- if and $additions.group (kindIs "invalid" $security.fsGroup) -}}
    {{- if ne $own.state "emptyDir" }}{{ fail (include "outrigger.needsFsGroup" .) }}{{ end -}}
    {{- $groups := append ($security.supplementalGroups | default list) $additions.group | uniq -}}
    {{- $_ := set $spec "securityContext" (set $security "supplementalGroups" $groups) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $pod -}}
{{- end -}}

{{/* Lists the state's emptyDir as safe to evict, unless the pod brings that volume itself. */}}
{{- define "outrigger.allowEviction" -}}
{{- $own := list -}}
{{- range .spec.volumes }}{{ $own = append $own .name }}{{ end -}}
{{- $key := include "outrigger.evictableVolumes" . -}}
{{- $annotations := .metadata.annotations | default dict -}}
{{- $listed := get $annotations $key | default "" | splitList "," | compact -}}
{{- if not (has "outrigger-state" (concat $own $listed)) -}}
  {{- $_ := set .metadata "annotations" (set $annotations $key (append $listed "outrigger-state" | join ",")) -}}
{{- end -}}
{{- end -}}

{{/* Appends to the lists of the first map those items of the second that they lack. */}}
{{- define "outrigger.append" -}}
{{- $target := first . -}}
{{- range $field, $items := last . -}}
  {{- $identity := include "outrigger.identity" $field -}}
  {{- $list := get $target $field | default list -}}
  {{- $present := list -}}
  {{- range $list }}{{ $present = append $present (get . $identity) }}{{ end -}}
  {{- range $items -}}
    {{- if not (has (get . $identity) $present) }}{{ $list = append $list . }}{{ end -}}
  {{- end -}}
  {{- $_ := set $target $field $list -}}
{{- end -}}
{{- end -}}

{{/* One pod's input to outrigger.additions, as JSON. The policy's variables are its twin in CEL. */}}
{{- define "outrigger.podValues" -}}
{{- $values := .chart.Values -}}
{{- $given := .pod.metadata.annotations | default dict -}}
{{- $own := dict -}}
{{- $known := list -}}
{{- range $key, $annotation := include "outrigger.annotations" . | fromYaml -}}
  {{- $known = append $known $annotation.name -}}
  {{- $text := include "outrigger.text" (get $given $annotation.name) -}}
  {{- if and $text (not (regexMatch $annotation.pattern $text)) -}}
    {{- fail (printf "%s must be %s" $annotation.name $annotation.expected) -}}
  {{- end -}}
  {{- $_ := set $own $key ($text | default (include "outrigger.text" (get $values $key))) -}}
{{- end -}}
{{- range keys $given -}}
  {{- if and (hasPrefix "outrigger/" .) (not (has . $known)) -}}
    {{- fail (printf "%s is unknown; the annotations are %s" . (join ", " $known)) -}}
  {{- end -}}
{{- end -}}

{{- $budget := mul (regexFind "^[0-9]+" $own.memory | atoi) (contains "G" $own.memory | ternary 1024 1) -}}
{{- $request := ($budget | empty | ternary (include "outrigger.text" $values.resources.requests.memory) (printf "%dMi" $budget)) -}}
{{- $limit := ($budget | empty | ternary (include "outrigger.text" $values.resources.limits.memory) (printf "%dMi" (add 64 (mul 2 $budget)))) -}}
{{- $guaranteed := and (not (empty $values.guaranteedCpu)) (eq (include "outrigger.isGuaranteed" .pod.spec) "true") -}}
{{- $sizes := dict "values" $values "memoryRequest" $request "memoryLimit" $limit "guaranteed" $guaranteed -}}
{{- $_ := set $own "resources" (include "outrigger.resources" $sizes | fromJson) -}}

{{- $port := atoi $own.metricsPort -}}
{{- if or (has $port .ports) (and .pod.spec.hostNetwork (not (get $given "outrigger/metrics-port"))) }}{{ $port = 0 }}{{ end -}}
{{- $_ := set $own "metricsPort" $port -}}
{{- $_ := set $own "metricsAddress" ($port | empty | ternary "" (printf ":%d" $port)) -}}

{{- $name := base $own.state -}}
{{- $isEmptyDir := eq $own.state "emptyDir" -}}
{{- $_ := set $own "stateVolume" (hasPrefix "volume/" $own.state | ternary $name "outrigger-state") -}}
{{- $_ := set $own "stateSubPath" ($isEmptyDir | ternary "" "outrigger") -}}
{{- $_ := set $own "stateEmptyDir" ($isEmptyDir | ternary "outrigger-state" "") -}}
{{- $_ := set $own "stateClaim" (hasPrefix "claim/" $own.state | ternary (dict "claimName" $name) dict) -}}
{{- toJson $own -}}
{{- end -}}
