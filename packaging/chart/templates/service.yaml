apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "keelson.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type | quote }}
  selector: {{- include "keelson.labels" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.service.port | int }}, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "keelson.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "keelson.labels" . | nindent 6 }}
