# Any instance answers for all, so clients need no affinity.
apiVersion: v1
kind: Service
metadata:
  name: streamctx
  labels:
    app.kubernetes.io/name: streamctx
spec:
  selector:
    app.kubernetes.io/name: streamctx
  ports:
    - name: http
      port: 8470
      targetPort: http
---
# For Label Studio, which never tries again. An outage makes every pod unready at once, and an
# unready pod still takes a webhook, which it holds until it can store it.
apiVersion: v1
kind: Service
metadata:
  name: streamctx-webhooks
  labels:
    app.kubernetes.io/name: streamctx
spec:
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: streamctx
  ports:
    - name: http
      port: 8470
      targetPort: http
---
# For Prometheus: a DNS record for each pod. One that is not ready must be scraped too, or no alert could say so.
apiVersion: v1
kind: Service
metadata:
  name: streamctx-pods
  labels:
    app.kubernetes.io/name: streamctx
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: streamctx
  ports:
    - name: http
      port: 8470
      targetPort: http
