apiVersion: v1
kind: ReplicationController
spec: {template: {$each: PodTemplateSpec}}
---
apiVersion: v1
kind: ReplicationController
spec: {replicas: 3, minReadySeconds: 5, selector: {app: web}, template: {$each: PlainTemplate}}
status: {replicas: 3, fullyLabeledReplicas: 3, readyReplicas: 2, availableReplicas: 2, observedGeneration: 1}
---
apiVersion: apps/v1
kind: Deployment
spec: {selector: {$each: LabelSelector}, template: {$each: PodTemplateSpec}}
---
apiVersion: apps/v1
kind: Deployment
spec:
  replicas: 3
  minReadySeconds: 5
  progressDeadlineSeconds: 60
  selector: {matchExpressions: [{key: app, operator: In, values: [web]}]}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 25%}}
  template: {$each: PlainTemplate}
status: {replicas: 3, updatedReplicas: 3, readyReplicas: 2, availableReplicas: 2, unavailableReplicas: 1, collisionCount: 2}
---
apiVersion: apps/v1
kind: Deployment
spec: {selector: {$each: LabelSelector}, strategy: {type: Recreate}, template: {$each: PlainTemplate}}
---
apiVersion: apps/v1
kind: ReplicaSet
spec: {selector: {$each: LabelSelector}, template: {$each: PodTemplateSpec}}
---
apiVersion: apps/v1
kind: ReplicaSet
spec: {replicas: 3, selector: {matchExpressions: [{key: app, operator: In, values: [web]}]}, template: {$each: PlainTemplate}}
status: {replicas: 3, fullyLabeledReplicas: 3, readyReplicas: 2, availableReplicas: 2}
---
apiVersion: apps/v1
kind: DaemonSet
spec: {selector: {$each: LabelSelector}, template: {$each: PodTemplateSpec}}
---
apiVersion: apps/v1
kind: DaemonSet
spec:
  selector: {matchExpressions: [{key: app, operator: In, values: [web]}]}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template: {$each: PlainTemplate}
status: {currentNumberScheduled: 3, desiredNumberScheduled: 4, numberMisscheduled: 1, numberReady: 2, collisionCount: 2}
---
apiVersion: apps/v1
kind: StatefulSet
spec: {selector: {$each: LabelSelector}, template: {$each: PodTemplateSpec}}
---
apiVersion: apps/v1
kind: StatefulSet
spec:
  replicas: 3
  serviceName: web
  podManagementPolicy: Parallel
  ordinals: {start: 1}
  selector: {matchExpressions: [{key: app, operator: In, values: [web]}]}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  template: {$each: PlainTemplate}
status: {replicas: 3, readyReplicas: 2, availableReplicas: 2, currentReplicas: 1, updatedReplicas: 2, collisionCount: 2}
---
apiVersion: apps/v1
kind: StatefulSet
spec:
  selector: {$each: LabelSelector}
  template: {$each: PlainTemplate}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {$each: PersistentVolumeClaimSpec}}]
---
apiVersion: apps/v1
kind: ControllerRevision
revision: 1
data: {spec: {replicas: 1}}
---
apiVersion: batch/v1
kind: Job
spec: {template: {$each: BatchTemplate}}
---
apiVersion: batch/v1
kind: Job
spec: {$each: JobSpec}
---
apiVersion: batch/v1
kind: Job
spec:
  suspend: true
  manualSelector: true
  selector: {matchLabels: {app: web}, matchExpressions: [{key: app, operator: In, values: [web]}]}
  template: {$each: PlainBatchTemplate}
---
apiVersion: batch/v1
kind: Job
spec: {completionMode: Indexed, completions: 5, backoffLimitPerIndex: 1, template: {$each: PlainBatchTemplate}}
status:
  startTime: "2010-01-02T03:04:05Z"
  active: 2
  ready: 1
  succeeded: 2
  failed: 1
  completedIndexes: 0-1
  failedIndexes: "2"
  uncountedTerminatedPods: {succeeded: [uid-a], failed: [uid-b]}
---
apiVersion: batch/v1
kind: Job
spec: {template: {$each: PlainBatchTemplate}}
status:
  startTime: "2010-01-02T03:04:05Z"
  completionTime: "2010-01-02T04:04:05Z"
  succeeded: 1
  conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]
---
apiVersion: batch/v1
kind: CronJob
spec: {schedule: "*/5 * * * *", jobTemplate: {spec: {template: {$each: BatchTemplate}}}}
---
apiVersion: batch/v1
kind: CronJob
spec: {schedule: "@daily", timeZone: Europe/Berlin, startingDeadlineSeconds: 60, jobTemplate: {spec: {$each: JobSpec}}}
status: {lastScheduleTime: "2010-01-02T03:04:05Z", active: [{kind: Job, name: nightly}]}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 5
  targetCPUUtilizationPercentage: 70
status: {currentReplicas: 2, desiredReplicas: 3, currentCPUUtilizationPercentage: 90}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 5
  behavior:
    scaleUp: &rules {stabilizationWindowSeconds: 60, selectPolicy: Max, policies: [{type: Pods, value: 2, periodSeconds: 60}]}
    scaleDown: *rules
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5, metrics: [{$each: MetricSpec}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}
status:
  currentReplicas: 2
  desiredReplicas: 3
  currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 90, averageValue: 450m}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
spec: {minAvailable: 2, selector: {$each: LabelSelector}}
status: {currentHealthy: 3, desiredHealthy: 2, disruptionsAllowed: 1, expectedPods: 3}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
spec: {maxUnavailable: 10%, unhealthyPodEvictionPolicy: AlwaysAllow}
