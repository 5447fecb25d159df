{{/* "true" if a pod's spec is Guaranteed by its containers. A missing request is the limit. */}}
{{- define "outrigger.isGuaranteed" -}}
{{- $guaranteed := empty .resources -}}
{{- range $container := concat .containers (.initContainers | default list) -}}
  {{- range $name := list "cpu" "memory" -}}
    {{- $limit := get (($container.resources).limits | default dict) $name -}}
    {{- $request := dig $name $limit (($container.resources).requests | default dict) -}}
    {{- $amount := include "outrigger.quantity" $limit -}}
    {{- if or (eq $amount "0") (ne $amount (include "outrigger.quantity" $request)) }}{{ $guaranteed = false }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- $guaranteed -}}
{{- end -}}

{{/* A quantity as a plain number, so that 0.5 equals 500m and 1Gi equals 1024Mi. None is 0. */}}
{{- define "outrigger.quantity" -}}
{{- $text := include "outrigger.text" . -}}
{{- $suffix := regexFind "(m|k|[KMGT]i?)$" $text -}}
{{- $units := dict "" 1 "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- mulf (trimSuffix $suffix $text) (get $units $suffix) -}}
{{- end -}}
