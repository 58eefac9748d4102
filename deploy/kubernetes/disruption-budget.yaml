apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamctx
  labels:
    app.kubernetes.io/name: streamctx
spec:
  maxUnavailable: 1
  # A broker outage makes every pod unready, and should not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: streamctx
