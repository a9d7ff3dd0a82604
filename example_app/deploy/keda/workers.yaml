# Scales the workers on the engine's backlog. KEDA makes an autoscaler of its own, so first delete the
# HorizontalPodAutoscaler orders-worker, and take it out of kubernetes/workers.yaml.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: orders-worker
spec:
  scaleTargetRef: {name: orders-worker}
  # Only a running worker can say how many slots it has, and whether a type is paused or its breaker is open.
  minReplicaCount: 1
  maxReplicaCount: 10
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # How many pods it would take to run every open job of the fullest type at once. Each replica that counts sees
        # the same backlog, hence `max`. A type counts as 0 while it is paused, or its breaker is not closed.
        # If other apps report to this Prometheus, add a selector for your namespace to each metric.
        query: |
          max(
            max by (messaging_destination_name) (zeebe_jobs_backlog)
            / max by (messaging_destination_name) (zeebe_jobs_capacity)
            * (max by (messaging_destination_name) (zeebe_jobs_paused + zeebe_breaker_state) == bool 0)
          )
        # One pod for every four open jobs per slot.
        threshold: "4"
        # When the backlog cannot be counted, keep the pods that there are.
        ignoreNullValues: "false"
