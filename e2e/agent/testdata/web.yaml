apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: web
        image: 127.0.0.1:5000/box:1
        env: [{name: GREETING, value: hello}]
        command:
        - sh
        - -c
        - |
          trap exit TERM
          echo "$GREETING" >/tmp/index.html
          httpd -p 8080 -h /tmp
          while :; do echo "line $((n = n + 1))"; sleep 0.2; done
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}
