{{/*
All that a pod gains: the one definition behind the policy and outrigger.inject.

.pod holds what differs from pod to pod. outrigger.inject passes plain values, empty when unset.
The policy passes expressions (see _cel.tpl), so here they may only be tested and copied.
*/}}
{{- define "outrigger.additions" -}}
{{- $values := .chart.Values -}}
{{- $pod := .pod -}}
{{- $socket := "/run/outrigger/outrigger.sock" -}}
{{- $ping := dict "command" (list "outrigger" "ping" "--timeout" "5s") -}}
spec:
  # Appended, so that it is stopped before a service mesh's proxy, which its last flush needs.
  initContainers:
    - name: outrigger
      restartPolicy: Always
      image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .chart.Chart.AppVersion) | toJson }}
      imagePullPolicy: {{ toJson $values.image.pullPolicy }}
      command: [outrigger, serve]
      env:
        - {name: OUTRIGGER_SOCKET, value: {{ $socket }}}
        # A subfolder, because the sidecar must own its state directory and root owns the volume.
        - {name: OUTRIGGER_STATE_DIR, value: /var/lib/outrigger/state}
        - {name: OUTRIGGER_CONFIG, value: /etc/outrigger/config.yaml}
        {{- with $values.clickhouse.url }}
        - {name: OUTRIGGER_CLICKHOUSE, value: {{ toJson . }}}
        - {name: OUTRIGGER_PASSWORD_FILE, value: /etc/outrigger/{{ $values.clickhouse.passwordKey }}}
        {{- else }}
        - name: OUTRIGGER_CLICKHOUSE
          valueFrom:
            secretKeyRef: {name: {{ toJson $pod.secret }}, key: {{ toJson $values.clickhouse.urlKey }}, optional: true}
        {{- end }}
        {{- range $name, $value := dict "THREADS" $pod.threads "MEMORY" $pod.memory "METRICS" $pod.metricsAddress }}
        {{- if $value }}
        - {name: OUTRIGGER_{{ $name }}, value: {{ toJson $value }}}
        {{- end }}
        {{- end }}
        {{- range $flag, $value := $values.settings }}
        {{- with include "outrigger.text" $value }}
        - {name: OUTRIGGER_{{ $flag | upper | replace "-" "_" }}, value: {{ toJson . }}}
        {{- end }}
        {{- end }}
      {{- with $pod.metricsPort }}
      ports:
        - {name: outrigger, containerPort: {{ toJson . }}}
      {{- end }}
      # No readiness probe: it would count towards the pod's readiness.
      startupProbe: {exec: {{ toJson $ping }}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 60}
      livenessProbe: {exec: {{ toJson $ping }}, periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 4}
      resources: {{ toJson $pod.resources }}
      securityContext:
        {{- range $key, $id := pick $values "runAsUser" "runAsGroup" }}
        {{- if $id }}
        {{ $key }}: {{ int $id }}
        {{- end }}
        {{- end }}
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: outrigger-socket, mountPath: {{ dir $socket }}}
        - {name: {{ toJson $pod.stateVolume }}, mountPath: /var/lib/outrigger, subPath: {{ toJson $pod.stateSubPath }}}
        - {name: outrigger-config, mountPath: /etc/outrigger, readOnly: true}
  volumes:
    - {name: outrigger-socket, emptyDir: {medium: Memory}}
    {{- with $pod.stateEmptyDir }}
    # No sizeLimit, which would evict the whole pod. The sidecar bounds its own files.
    - {name: {{ toJson . }}, emptyDir: {}}
    {{- end }}
    {{- with $pod.stateClaim }}
    - {name: outrigger-state, persistentVolumeClaim: {{ toJson . }}}
    {{- end }}
    - name: outrigger-config
      projected:
        sources:
          # An annotation that no pod has gives empty files, which later sources replace. So a
          # namespace without the ConfigMap or the Secret still starts its pods.
          - downwardAPI:
              items:
                {{- range compact (list "config.yaml" (and $values.clickhouse.url $values.clickhouse.passwordKey)) }}
                - {path: {{ toJson . }}, fieldRef: {fieldPath: "metadata.annotations['outrigger/empty']"}}
                {{- end }}
          - configMap: {name: {{ toJson $pod.configMap }}, optional: true}
          - secret: {name: {{ toJson $pod.secret }}, optional: true}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ toJson . }}
    {{- end }}
  {{- end }}
# The socket's group, unless the pod has an fsGroup. We set no fsGroup: it would chown the host's volumes.
group: {{ int $values.runAsGroup }}
host:
  env:
    - {name: OUTRIGGER_SOCKET, value: {{ $socket }}}
    {{- with $pod.disabled }}
    - {name: OUTRIGGER_DISABLED, value: {{ toJson . }}}
    {{- end }}
  volumeMounts:
    - {name: outrigger-socket, mountPath: {{ dir $socket }}, readOnly: true}
{{- end -}}

{{/*
The sidecar's resources, as JSON, from .values, .memoryRequest and .memoryLimit. A pod is Guaranteed only if
each of its containers requests just its limits, so with .guaranteed the sidecar does.
*/}}
{{- define "outrigger.resources" -}}
{{- $resources := deepCopy .values.resources -}}
{{- $_ := set $resources.requests "memory" (.guaranteed | ternary .memoryLimit .memoryRequest) -}}
{{- $_ := set $resources.limits "memory" .memoryLimit -}}
{{- if .guaranteed -}}
  {{- $cpu := $resources.limits.cpu | default .values.guaranteedCpu -}}
  {{- $_ := set $resources.requests "cpu" $cpu -}}
  {{- $_ := set $resources.limits "cpu" $cpu -}}
{{- end -}}
{{- toJson $resources -}}
{{- end -}}

{{/* The Cluster Autoscaler keeps a node for any emptyDir on disk that this annotation does not list. */}}
{{- define "outrigger.evictableVolumes" -}}
cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes
{{- end -}}

{{/* Why a pod is refused that keeps its state on a volume which the sidecar could not write to. */}}
{{- define "outrigger.needsFsGroup" -}}
outrigger/state needs securityContext.fsGroup in the pod, so that the sidecar may write to the volume
{{- end -}}

{{/* The field by which an addition is found to be there already. It is "name" for all other lists. */}}
{{- define "outrigger.identity" -}}
{{- eq . "volumeMounts" | ternary "mountPath" "name" -}}
{{- end -}}

{{/* A value as a variable's text: null is empty, 0 is "0", and 1000000 is not "1e+06". */}}
{{- define "outrigger.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end -}}
