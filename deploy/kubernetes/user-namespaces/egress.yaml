# Workers reach the servers, DNS and public addresses. It does nothing unless the cluster's network enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: samebits-worker
  namespace: samebits
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: samebits, app.kubernetes.io/component: worker }
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: samebits, app.kubernetes.io/component: server }
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
