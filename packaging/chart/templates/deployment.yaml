apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "keelson.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas | int }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "keelson.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "keelson.labels" . | nindent 8 }}
      annotations:
        keelson.dev/config-digest: {{ include "keelson.config" . | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      # The Service's variables could pass for settings.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "keelson.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: keelson
          image: {{ required "set image to the one that you have built from the Containerfile" .Values.image | quote }}
          args: [serve, --config, /etc/keelson/keelson.yaml]
          env:
            - name: KEELSON_STORAGE
              valueFrom:
                secretKeyRef:
                  name: {{ required "set postgres.secretName to a Secret with the database's URL" .Values.postgres.secretName | quote }}
                  key: {{ .Values.postgres.key | quote }}
            - name: KEELSON_ADVERTISE_ADDRESS
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: KUBECONFIG, value: /data/admin.kubeconfig}
          ports:
            - {name: https, containerPort: 6443}
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 3
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/keelson, readOnly: true}
            {{- if .Values.encryptionSecretName }}
            - {name: keys, mountPath: /etc/keelson-keys, readOnly: true}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: data, emptyDir: {}}
        - name: config
          secret: {secretName: {{ print .Release.Name "-config" | quote }}, defaultMode: 0440}
        {{- if .Values.encryptionSecretName }}
        - name: keys
          secret: {secretName: {{ .Values.encryptionSecretName | quote }}, defaultMode: 0440}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
