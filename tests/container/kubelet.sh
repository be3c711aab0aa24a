# shellcheck shell=bash disable=SC2154  # scripts/test-container sets $work and $image.
# What a kubelet does with a pod, as far as the DaemonSet needs it. Commands, users, mounts and probes are all read
# from the pod as the API server has it. Only the image and the runtime differ, and the containers have no network.

# pod_field POD JQ_ARGUMENT...
pod_field() { jq -r "${@:2}" "$work/pods/$1/pod.json"; }

# create_pod DAEMONSET NODE POD
create_pod() {
  local node=$work/nodes/$2
  mkdir -p "$work/pods/$3"
  kubectl get daemonset "$1" --output json |
    jq --arg node "$2" --arg pod "$3" \
      '.spec.template | .apiVersion = "v1" | .kind = "Pod" | .metadata.name = $pod | .spec.nodeName = $node' |
    kubectl create --validate=strict --warnings-as-errors --filename - --output json >"$work/pods/$3/pod.json"

  # What a Jetson has before any pod runs. A hostPath is looked for under this folder.
  install -d -m 1777 "$node/tmp"
  install -D -m 644 /usr/share/zoneinfo/Asia/Tokyo "$node/etc/localtime"
  echo '# R32 (release), REVISION: 7.1' >"$node/etc/nv_tegra_release"
}

# write_volume FOLDER MODE GROUP takes a JSON object of file names and their contents in Base64.
# As the kubelet does, it writes them to a new folder, and then swaps the link `..data`, through which each name leads.
write_volume() {
  local folder=$1 files name old new
  files=$(cat)
  old=$(readlink "$folder/..data") || true
  new=$(date +..%Y_%m_%d_%H_%M_%S.%N)
  install -d -m 755 "$folder" "$folder/$new"
  for name in $(jq -r 'keys[]' <<<"$files"); do
    jq -r --arg name "$name" '.[$name]' <<<"$files" | base64 -d >"$folder/$new/$name"
    chmod "$2" "$folder/$new/$name"
    as_root chown "0:$3" "$folder/$new/$name"
  done
  ln -s "$new" "$folder/..data_tmp"
  mv -T "$folder/..data_tmp" "$folder/..data"
  for name in $(jq -r 'keys[]' <<<"$files"); do
    [ -L "$folder/$name" ] || ln -s "..data/$name" "$folder/$name"
  done
  [ -z "$old" ] || rm -rf "${folder:?}/$old"
}

# sync_volumes POD brings its ConfigMap and Secret up to date. An object that has not changed is left alone.
sync_volumes() {
  local group volume kind name mode folder files
  group=$(pod_field "$1" '.spec.securityContext.fsGroup // 0')
  while read -r volume kind name mode; do
    folder=$work/pods/$1/$volume
    files=$(kubectl get "$kind" "$name" --output json | jq 'if .kind == "Secret" then .data else .data | map_values(@base64) end')
    if [ "$files" != "$(cat "$folder.json" 2>/dev/null)" ]; then
      write_volume "$folder" "$(printf %o "$mode")" "$group" <<<"$files"
      echo "$files" >"$folder.json"
    fi
  done < <(pod_field "$1" '.spec.volumes[] |
    (select(.configMap) | "\(.name) configmap \(.configMap.name) \(.configMap.defaultMode)"),
    (select(.secret) | "\(.name) secret \(.secret.secretName) \(.secret.defaultMode)")')
}

# prepare_pod POD makes its volumes and runs its init containers.
prepare_pod() {
  local name path
  sync_volumes "$1"
  for name in $(pod_field "$1" '.spec.volumes[] | select(.emptyDir) | .name'); do
    install -d -m 777 "$work/pods/$1/$name"
  done
  for path in $(pod_field "$1" '.spec.volumes[].hostPath | select(.type == "DirectoryOrCreate") | .path'); do
    as_root mkdir -p "$work/nodes/$(pod_field "$1" .spec.nodeName)$path"
  done
  for name in $(pod_field "$1" '.spec.initContainers[].name'); do
    run_container "$1" "$name" --rm
  done
}

# run_container POD CONTAINER PODMAN_OPTION...
run_container() {
  local json arguments
  json=$(pod_field "$1" --arg name "$2" --arg work "$work" --arg image "$image" --from-file "$root/tests/container/podman-arguments.jq")
  mapfile -d '' arguments < <(jq -j '.[] | ., "\u0000"' <<<"$json")
  # With a time limit, a container that should have been refused does not run for ever.
  podman run --pull=never --network none --timeout 900 "${@:3}" "${arguments[@]}"
}

# probe POD PROBE
probe() {
  local command
  mapfile -t command < <(pod_field "$1" ".spec.containers[0].$2.exec.command[]")
  podman exec "$1" "${command[@]}"
}

stop_pod() {
  podman stop --time "$(pod_field "$1" .spec.terminationGracePeriodSeconds)" "$1" >/dev/null
  [ "$(podman inspect --format '{{.State.ExitCode}}' "$1")" = 0 ] || die "$1 did not stop cleanly within its grace period"
}
