# A fleet: `kubectl apply -k deploy/kubernetes`. docs/containers.md has the steps.
# secret.yaml is left out, so that applying this never replaces the real passwords with empty ones.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tasuki
resources:
  - namespace.yaml
  - configmap.yaml
  - jetpack4
  - jetpack6
