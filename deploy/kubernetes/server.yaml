apiVersion: apps/v1
kind: Deployment
metadata:
  name: samebits-server
  labels: &labels
    app.kubernetes.io/name: samebits
    app.kubernetes.io/component: server
spec:
  replicas: 2
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: samebits-server
          envFrom:
            - secretRef: { name: samebits-settings }
          env:
            - { name: SAMEBITS_LISTEN, value: "0.0.0.0:7878" }
            - { name: SAMEBITS_LOG_FORMAT, value: json }
            - { name: SAMEBITS_DATA, value: /keys }
            - { name: SAMEBITS_WORKER_TOKEN_FILE, value: /keys/worker-token }
            # Named on its own so that a pod cannot start without it: each replica would keep blobs that the others lack.
            - name: SAMEBITS_BUCKET
              valueFrom:
                secretKeyRef: { name: samebits-settings, key: SAMEBITS_BUCKET }
          ports:
            - { name: http, containerPort: 7878 }
          # A new version migrates the database before it answers.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Requests keep coming until every node has heard that the pod is leaving.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: keys
          secret: { secretName: samebits-keys, defaultMode: 0440 }
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: samebits-server
spec:
  selector:
    app.kubernetes.io/name: samebits
    app.kubernetes.io/component: server
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: samebits-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: samebits
      app.kubernetes.io/component: server
