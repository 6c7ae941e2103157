apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../worker
nameSuffix: -clang
labels:
  - pairs: { app.kubernetes.io/instance: clang }
    includeSelectors: true
images:
  - { name: samebits-worker, newName: samebits-worker-clang }
