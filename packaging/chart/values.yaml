# The image that you have built from the Containerfile. It is required.
image: ""
imagePullSecrets: []
replicas: 3

# The Secret, and the key in it, with the postgres:// URL of an empty database. The name is required.
postgres:
  secretName: ""
  key: url

# The Secret, if any, whose key "keys" holds what `keelson encryption-key` wrote. Without one, the database has Secrets
# and the server's own keys in plain text.
encryptionSecretName: ""

# Further DNS names and IP addresses by which clients reach the Service.
tlsNames: []

# Further settings of `keelson serve`, by the names of its flags, but for tls-san and manifests.
settings: {}

# The group that is bound to cluster-admin, and further objects that each start applies.
adminGroup: keelson:admins
manifests: []

service:
  type: ClusterIP
  port: 6443

# For files that settings name, and for the authorities of PostgreSQL or an identity provider, under /etc/ssl/certs.
volumes: []
volumeMounts: []

resources:
  requests: {cpu: 100m, memory: 128Mi}
nodeSelector: {}
tolerations: []
