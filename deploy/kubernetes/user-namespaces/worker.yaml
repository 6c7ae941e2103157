apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      hostUsers: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001 }
      containers:
        - name: worker
          securityContext:
            # Without a capability, a new /proc can be mounted only where no part of the old one is covered.
            procMount: Unmasked
            capabilities: { add: null }
          # Such a pod can have no device of the node's, so fetches use the pod's network, which egress.yaml fences.
          env:
            - { name: SAMEBITS_HOST_NETWORK, value: "true" }
          volumeMounts:
            - { mountPath: /dev/net/tun, $patch: delete }
      volumes:
        - { name: tun, $patch: delete }
