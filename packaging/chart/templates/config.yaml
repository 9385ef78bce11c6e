# A Secret, because manifests may be Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: {{ print .Release.Name "-config" | quote }}
  labels: {{- include "keelson.labels" . | nindent 4 }}
stringData: {{- include "keelson.config" . | nindent 2 }}
