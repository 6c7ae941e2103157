apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: samebits-worker-gcc
  namespace: samebits
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: samebits-worker-gcc }
  minReplicas: 2
  maxReplicas: 50
  # The larger of the two wins, so a busy pool with an empty queue does not shrink.
  metrics:
    - type: External
      external:
        metric: { name: samebits_queue_depth, selector: { matchLabels: { requires: gcc } } }
        target: { type: AverageValue, averageValue: "2" }
    - type: External
      external:
        metric: { name: samebits_running_tasks, selector: { matchLabels: { requires: gcc } } }
        target: { type: AverageValue, averageValue: 800m }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: samebits-worker-clang
  namespace: samebits
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: samebits-worker-clang }
  minReplicas: 2
  maxReplicas: 50
  # The larger of the two wins, so a busy pool with an empty queue does not shrink.
  metrics:
    - type: External
      external:
        metric: { name: samebits_queue_depth, selector: { matchLabels: { requires: clang } } }
        target: { type: AverageValue, averageValue: "2" }
    - type: External
      external:
        metric: { name: samebits_running_tasks, selector: { matchLabels: { requires: clang } } }
        target: { type: AverageValue, averageValue: 800m }
