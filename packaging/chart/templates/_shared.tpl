{{- define "keelson.labels" -}}
app.kubernetes.io/name: keelson
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "keelson.config" -}}
{{- $host := printf "%s.%s" .Release.Name .Release.Namespace }}
{{- $given := .Values.settings | default dict }}
{{- range $setting, $value := dict "tls-san" "tlsNames" "manifests" "manifests" }}
{{- if hasKey $given $setting }}
{{- fail (printf "settings.%s would replace what the chart needs; use the value %s" $setting $value) }}
{{- end }}
{{- end }}
{{- $names := concat (list .Release.Name $host (print $host ".svc") (print $host ".svc.cluster.local")) (.Values.tlsNames | default list) }}
{{- $settings := dict "tls-san" $names "manifests" "/etc/keelson/manifests.yaml" "log-format" "json" "shutdown-delay-duration" "5s" }}
{{- if .Values.encryptionSecretName }}
{{- $_ := set $settings "encryption-key-file" "/etc/keelson-keys/keys" }}
{{- end }}
{{- $rbac := "rbac.authorization.k8s.io" }}
{{- $binding := dict "apiVersion" (print $rbac "/v1") "kind" "ClusterRoleBinding" "metadata" (dict "name" "keelson-admins") }}
{{- $_ := set $binding "roleRef" (dict "apiGroup" $rbac "kind" "ClusterRole" "name" "cluster-admin") }}
{{- $_ := set $binding "subjects" (list (dict "apiGroup" $rbac "kind" "Group" "name" (required "set adminGroup" .Values.adminGroup | toString))) -}}
keelson.yaml: {{ mergeOverwrite $settings $given | toJson | quote }}
manifests.yaml: {{ prepend (.Values.manifests | default list) $binding | toJson | quote }}
{{- end }}
