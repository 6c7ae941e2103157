apiVersion: apps/v1
kind: Deployment
metadata:
  name: samebits-worker
  labels: &labels
    app.kubernetes.io/name: samebits
    app.kubernetes.io/component: worker
spec:
  replicas: 2
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      # The pod's first process then reaps what a killed sandbox leaves.
      shareProcessNamespace: true
      # A worker drains for 300 seconds, and then hands its tasks back.
      terminationGracePeriodSeconds: 330
      # Each pool on its own, so that every toolchain has several hosts.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: worker
          image: samebits-worker
          env:
            - { name: SAMEBITS_URL, value: "http://samebits-server" }
            - { name: SAMEBITS_TOKEN_FILE, value: /token/worker-token }
            - { name: SAMEBITS_LOG_FORMAT, value: json }
            - { name: SAMEBITS_WORKER_DATA, value: /data }
            - { name: XDG_CACHE_HOME, value: /tmp }
            - name: SAMEBITS_HOST
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
            - name: SAMEBITS_WORKER_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            # Below the pod's own limits, so that a build fails and is told why before the worker is killed.
            - { name: SAMEBITS_MEMORY_GIB, value: "6" }
            - { name: SAMEBITS_DISK_GIB, value: "20" }
            - { name: SAMEBITS_PROCESSES, value: "2000" }
          # It tries the sandbox, so a rollout stops at the first pod that cannot build. A worker has no port to probe.
          startupProbe:
            exec: { command: [samebits, doctor] }
            periodSeconds: 15
            timeoutSeconds: 120
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { memory: 8Gi }
          # The worker is root, to make each build's sandbox. The build is another user, with no capability.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # namespaces and mounts
                - NET_ADMIN # the routes of a build's network
                - SETPCAP # giving the others up
                - SETUID # becoming the build's user
                - SETGID
                - CHOWN # handing files to that user, and reading and removing them afterwards
                - DAC_OVERRIDE
                - FOWNER
                - KILL # ending that user's processes, and measuring them
                - SYS_PTRACE
          volumeMounts:
            - { name: token, mountPath: /token, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            - { name: tun, mountPath: /dev/net/tun }
      volumes:
        - name: token
          secret:
            secretName: samebits-keys
            items: [{ key: worker-token, path: worker-token }]
        - name: data
          emptyDir: { sizeLimit: 40Gi }
        - name: tmp
          emptyDir: {}
        - name: tun
          hostPath: { path: /dev/net/tun, type: CharDevice }
