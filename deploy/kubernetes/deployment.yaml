# All state is in Kafka, so the pods need no stable name, and their disk is only a cache.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamctx
  labels:
    app.kubernetes.io/name: streamctx
spec:
  replicas: 2
  # Each pod that comes or goes moves some partitions, so replace them one at a time.
  minReadySeconds: 15
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: streamctx
  template:
    metadata:
      labels:
        app.kubernetes.io/name: streamctx
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: streamctx
      volumes:
        - name: data
          emptyDir: {}
      containers:
        - name: streamctx
          image: streamctx:local # replace with the image that you pushed
          args: [run]
          ports:
            - name: http
              containerPort: 8470
          volumeMounts:
            - {name: data, mountPath: /data}
          env:
            - name: STREAMCTX_BOOTSTRAP_SERVERS
              value: kafka:9092 # replace with your brokers
            - name: STREAMCTX_LOG_FORMAT
              value: json
            - name: STREAMCTX_LISTEN
              value: 0.0.0.0:8470
            # Instances forward reads to one particular pod, so this must not be the Service.
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: STREAMCTX_ADVERTISE_URL
              value: http://$(POD_IP):8470
            - name: STREAMCTX_TOKEN
              valueFrom:
                secretKeyRef: {name: streamctx, key: token}
            - name: STREAMCTX_SECURITY_PROTOCOL
              value: PLAINTEXT # SASL_SSL, if the Secret has the next two
            - name: STREAMCTX_SASL_USERNAME
              valueFrom:
                secretKeyRef: {name: streamctx, key: sasl-username, optional: true}
            - name: STREAMCTX_SASL_PASSWORD
              valueFrom:
                secretKeyRef: {name: streamctx, key: sasl-password, optional: true}
          # The pod goes on serving while nodes and load balancers learn that it has left the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          # /healthz answers during a replay or a broker outage, so that neither gets the pod restarted.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # A brief outage of a broker makes every pod unready, which should not empty the Service.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 3
          # No CPU limit: a throttled instance can miss its heartbeats and lose its partitions.
          resources:
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 10Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
