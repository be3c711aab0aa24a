# From a pod, the arguments of `podman run` for its container $name. See kubelet.sh.
. as $pod
| (.spec.initContainers + .spec.containers | .[] | select(.name == $name)) as $container
| (.spec.securityContext + $container.securityContext) as $security

| def source_of($volume):
    ($pod.spec.volumes[] | select(.name == $volume).hostPath.path) as $path
    | if $path then "\($work)/nodes/\($pod.spec.nodeName)\($path)" else "\($work)/pods/\($pod.metadata.name)/\($volume)" end;

  def mount:
    if .subPath then error("a mount with a subPath never gets a change") else . end
    | "--volume=\(source_of(.name)):\(.mountPath):\(if .readOnly then "ro" else "rw" end)";

  def variable:
    "--env=\(.name)=\(.value // (.valueFrom.fieldRef.fieldPath as $field | $pod | getpath($field | split("."))))";

  [
    "--hostname=\($pod.metadata.name)",
    "--user=\($security.runAsUser):\($security.runAsGroup)",
    "--group-add=\($security.supplementalGroups[]?, $security.fsGroup // empty)",
    "--cap-drop=\($security.capabilities.drop[]?)",
    "--cap-add=\($security.capabilities.add[]?)",
    (select($security.allowPrivilegeEscalation == false) | "--security-opt=no-new-privileges"),
    # Unlike Kubernetes, Podman would add some folders that can be written.
    (select($security.readOnlyRootFilesystem) | "--read-only", "--read-only-tmpfs=false"),
    ($container.volumeMounts[] | mount),
    ($container.env[]? | variable),
    ($container.command // empty | "--entrypoint=\(tojson)"),
    $image,
    $container.args[]?
  ]
