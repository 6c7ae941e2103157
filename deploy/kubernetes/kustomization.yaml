# Two servers, and a pool of workers for each of gcc and clang. docs/kubernetes.md has the Secret that they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: samebits
resources:
  - namespace.yaml
  - server.yaml
  - pools/gcc
  - pools/clang
