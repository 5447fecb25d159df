{{/*
Writes data as a CEL literal. {cel: EXPRESSION} stands for that expression. With {if: CONDITION}
beside it, the list item that holds it is there only under that condition.

Every element is dyn(), because a CEL literal may not mix types.
*/}}
{{- define "outrigger.cel" -}}
{{- if kindIs "slice" . -}}
  {{- $parts := list "dyn([])" -}}
  {{- range $item := . -}}
    {{- $part := printf "[dyn(%s)]" (include "outrigger.cel" $item) -}}
    {{- range kindIs "map" $item | ternary $item dict -}}
      {{- if and (kindIs "map" .) (hasKey . "if") -}}
        {{- $part = printf "(%s ? %s : [])" (get . "if") $part -}}
      {{- end -}}
    {{- end -}}
    {{- $parts = append $parts $part -}}
  {{- end -}}
  ({{ join " + " (rest $parts | default $parts) }})
{{- else if not (kindIs "map" .) -}}
  {{- toJson . -}}
{{- else if hasKey . "cel" -}}
  {{- .cel -}}
{{- else -}}
  {{- $fields := list -}}
  {{- range $key, $value := . -}}
    {{- $fields = append $fields (printf "%s: dyn(%s)" (toJson $key) (include "outrigger.cel" $value)) -}}
  {{- end -}}
  { {{- join ", " $fields -}} }
{{- end -}}
{{- end -}}
