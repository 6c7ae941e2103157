# Workers that are not root and have no capability, for nodes that give pods a user namespace.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - egress.yaml
patches:
  - target: { kind: Deployment, labelSelector: app.kubernetes.io/component=worker }
    path: worker.yaml
