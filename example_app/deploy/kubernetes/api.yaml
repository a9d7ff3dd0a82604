# Replicas that serve the API and take no jobs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders-api
spec:
  # No `replicas`: the autoscaler owns that number.
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    # An old pod goes only once a new one has reached the engine, so a bad address or credential stops the rollout.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: orders
      app.kubernetes.io/component: api
  template:
    metadata:
      labels: *labels
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      # The drain, 5 s for its last reports, uvicorn's 10 s for open requests, and 5 s to spare.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: orders
          image: orders:0.1.0
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - configMapRef: {name: orders}
          env:
            - name: ZEEBE_WORKERS_ENABLED
              value: "false"
            - name: ZEEBE_BACKLOG_INTERVAL # For keda/workers.yaml.
              value: "15"
            - name: SHOP_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: orders, key: database-url}
            - name: SHOP_ADMIN_PASSWORD
              valueFrom:
                secretKeyRef: {name: orders, key: admin-password}
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources:
            requests: {cpu: 250m, memory: 192Mi}
            limits: {memory: 384Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}} # It outlasts a killed container, so a job that kills it can be found.
        - name: secrets
          secret:
            secretName: orders
            defaultMode: 288 # 0440
            items:
              - {key: client-secret, path: client-secret}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orders-api
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: orders, app.kubernetes.io/component: api}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: orders-api
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: orders-api}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  selector: {app.kubernetes.io/name: orders, app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 80, targetPort: http}
