apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  annotations:
data:
  greeting: {{ .Values.greeting }}
