# For the nodes that have the label tasuki/jetpack=4.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../daemonset
nameSuffix: -jetpack4
labels:
  - pairs: { tasuki/jetpack: "4" }
    includeSelectors: true
images:
  - name: tasuki
    newName: tasuki # or in your registry: registry.example/tasuki
    newTag: jetpack4
patches:
  - target: { kind: DaemonSet }
    patch: |
      - op: add
        path: /spec/template/spec/nodeSelector
        value: { tasuki/jetpack: "4" }
