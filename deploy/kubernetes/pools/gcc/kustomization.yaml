apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../worker
nameSuffix: -gcc
labels:
  - pairs: { app.kubernetes.io/instance: gcc }
    includeSelectors: true
images:
  - { name: samebits-worker, newName: samebits-worker-gcc }
