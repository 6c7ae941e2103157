# Scales each pool by its queue. It needs an adapter that serves Prometheus' metrics to Kubernetes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - autoscalers.yaml
patches:
  - target: { kind: Deployment, labelSelector: app.kubernetes.io/component=worker }
    patch: |-
      - { op: remove, path: /spec/replicas }
