# For the nodes that have the label tasuki/jetpack=6.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../daemonset
nameSuffix: -jetpack6
labels:
  - pairs: { tasuki/jetpack: "6" }
    includeSelectors: true
images:
  - name: tasuki
    newName: tasuki # or in your registry: registry.example/tasuki
    newTag: jetpack6
patches:
  - target: { kind: DaemonSet }
    patch: |
      - op: add
        path: /spec/template/spec/nodeSelector
        value: { tasuki/jetpack: "6" }
      # On JetPack 6 the GPU needs the group `render` too. Its id is not fixed: see `getent group render` on a node.
      - op: add
        path: /spec/template/spec/securityContext/supplementalGroups/-
        value: 104
