# Prometheus rules for a job named keelson. docs/monitoring.md says what to do about each.
groups:
  - name: keelson
    rules:
      - alert: KeelsonDown
        expr: up{job="keelson"} == 0 or absent(up{job="keelson"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: A server does not answer its scrapes.}
      - alert: KeelsonCommitsFailing
        expr: increase(keelson_commit_failures_total{job="keelson"}[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations: {summary: The store fails writes. The server's log has the cause.}
      - alert: KeelsonCommitsSlow
        expr: histogram_quantile(0.99, rate(keelson_commit_duration_seconds_bucket{job="keelson"}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Commits take more than 250 ms.}
      - alert: KeelsonReplicaLagging
        expr: histogram_quantile(0.99, rate(keelson_follower_lag_seconds_bucket{job="keelson"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: A replica shows changes more than a second late.}
      - alert: KeelsonRequestsFailing
        expr: >-
          sum by (instance) (rate(apiserver_request_total{job="keelson", tenant="", code=~"5.."}[5m]))
          / sum by (instance) (rate(apiserver_request_total{job="keelson", tenant=""}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations: {summary: More than 5% of the root workspace's requests fail on the server's side.}
      - alert: KeelsonOverloaded
        expr: avg_over_time(keelson_flowcontrol_busy_ratio{job="keelson"}[10m]) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations: {summary: 'Requests take all the CPU, and wait for their turns.'}
      - alert: KeelsonStorageNearlyFull
        expr: keelson_storage_live_bytes{job="keelson"} / keelson_storage_limit_bytes > 0.85
        for: 10m
        labels: {severity: critical}
        annotations: {summary: 'Live objects take 85% of the limit, past which no workspace can grow.'}
      - alert: KeelsonWebhookFailing
        expr: rate(keelson_admission_webhook_failures_total{job="keelson", name!="workspaces"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: 'The admission webhook {{ $labels.name }} gives no usable answers.'}
      - alert: KeelsonAuthorityExpiring
        expr: keelson_authority_expiration_timestamp_seconds{job="keelson"} - time() < 90 * 86400
        labels: {severity: warning}
        annotations: {summary: The certificate authority expires within 90 days.}
