#!/usr/bin/env bash
# The half of scripts/deploy that runs on the board, as root, beside tasuki.deb and etc/.
set -euo pipefail
here=$(dirname "$0")
config=/etc/tasuki/tasuki.toml
export DEBIAN_FRONTEND=noninteractive
# A connection that breaks must not leave it half done.
trap '' HUP PIPE

note() { echo "== $*" >&2 || true; }
# As systemd reads that file: it is not a script, so nothing in it is expanded.
with_environment() (
  [ ! -r /etc/tasuki/environment ] || while IFS='=' read -r name value || [ -n "$name" ]; do
    [[ $value != \"*\" && $value != \'*\' ]] || value=${value:1:-1}
    [[ ! $name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] || export "$name=$value"
  done </etc/tasuki/environment
  exec "$@"
)
as_service() { with_environment runuser -u tasuki -- env HOME=/var/lib/tasuki XDG_STATE_HOME=/var/lib "$@"; }

# The file that it was installed from may be long gone.
repack_installed() {
  local tree=$here/previous part
  mkdir -p "$tree/DEBIAN"
  dpkg-query -L tasuki | grep '^/[a-z]' | tar -c --no-recursion --dereference --ignore-failed-read -T - 2>/dev/null | tar -x -C "$tree"
  # Were the user's file packed as the stock one, a later upgrade would replace it unasked.
  install -D -m 644 "$here/new$config" "$tree$config"
  for part in /var/lib/dpkg/info/tasuki.{postinst,prerm,postrm,conffiles,triggers}; do
    [ ! -e "$part" ] || cp "$part" "$tree/DEBIAN/${part##*.}"
  done
  dpkg-query -s tasuki | sed '/^Status:/d; /^Config-Version:/d; /^Conffiles:/d; /^ \/etc\//d' >"$tree/DEBIAN/control"
  chmod 755 "$tree" "$tree/DEBIAN"
  dpkg-deb -Zgzip --build "$tree" "$here/previous.deb" >/dev/null
}

go_back() {
  set +e
  note "that failed, so the board goes back to what it had"
  journalctl --no-pager -n 15 -u tasuki >&2 2>/dev/null
  systemctl stop tasuki
  if [ -e "$here/previous.deb" ]; then dpkg --force-confold -i "$here/previous.deb" >/dev/null; else dpkg --remove tasuki >/dev/null; fi
  rm -rf /etc/tasuki
  [ ! -d "$here/previous-etc" ] || cp -a "$here/previous-etc" /etc/tasuki
  [ "$was" = inactive ] || systemctl start tasuki
  rm -rf "$here"
  exit 1
}

# Ready, still the same process after the time in which a hang would show, and answering.
wait_for_health() {
  local process status=0
  process=$(systemctl show -p MainPID tasuki)
  sleep 10
  [ "$process" != MainPID=0 ] && [ "$(systemctl show -p MainPID tasuki)" = "$process" ] || return 1
  as_service tasuki status $config || status=$?
  # 2 is for an appliance with no HTTP, which cannot be asked.
  [ $status != 1 ]
}

copy_configuration() {
  # Passwords and keys may be among them.
  chown -R root:tasuki "$here/etc"
  chmod -R u=rwX,g=rX,o= "$here/etc"
  cp -a "$here/etc/." /etc/tasuki
  chmod 755 /etc/tasuki
}

is_same_package() {
  local file
  [ "$(dpkg-query -W -f '${Version}' tasuki)" = "$(dpkg-deb -f "$here/tasuki.deb" Version)" ] || return 1
  while read -r file; do
    cmp -s "$here/new/$file" "/$file" || return 1
  done < <(cd "$here/new" && find . -type f ! -path './etc/*' ! -path './usr/share/*')
}

# The appliance answers by its new address and token, or by its old ones until it has reloaded.
ask_status() {
  with_environment tasuki status --json $config 2>/dev/null || with_environment tasuki status --json "$here/previous-etc/tasuki.toml" 2>/dev/null
}

# Succeeds if the running appliance has taken the whole of the new configuration.
reload() {
  local before status unanswered=0
  before=$(ask_status | grep -o '"reloads":[0-9]*') || return 1
  note "reloading, while the models go on"
  copy_configuration
  systemctl reload tasuki || return 1
  while [ $unanswered -lt 10 ]; do
    sleep 0.5
    if ! status=$(ask_status); then
      unanswered=$((unanswered + 1))
    elif [[ $status != *"$before,"* ]]; then
      [[ $status != *'"reload_error":'* && $status != *'"needs_restart":'* ]]
      return
    fi
  done
  return 1
}

trap 'rm -rf "$here"' EXIT
was=$(systemctl is-active tasuki || true)
[[ $was == activ* ]] || was=inactive
if [[ $(dpkg-query -W -f '${Status}' tasuki 2>/dev/null) == *'ok installed' ]]; then
  note "checking the configuration with the new binary"
  dpkg-deb --extract "$here/tasuki.deb" "$here/new"
  with_environment env XDG_STATE_HOME=/var/lib "$here/new/usr/bin/tasuki" check "$here/etc/tasuki.toml"
  repack_installed
fi
[ ! -d /etc/tasuki ] || cp -a /etc/tasuki "$here/previous-etc"

trap go_back EXIT
if [ "$was" = active ] && [ -d "$here/new" ] && is_same_package && reload; then
  wait_for_health
  trap 'rm -rf "$here"' EXIT
  note "deployed, with no restart"
  exit
fi
note "installing the package"
# An engine build needs the memory that the running appliance has.
systemctl stop tasuki 2>/dev/null || true
dpkg --force-confold --force-confmiss -i "$here/tasuki.deb" >/dev/null || apt-get -qq -y -o Dpkg::Options::=--force-confold --fix-broken --no-remove install
# If unpacking failed, as on a full disk, apt has found nothing to mend.
dpkg-deb --fsys-tarfile "$here/tasuki.deb" | tar -xO ./usr/bin/tasuki | cmp - /usr/bin/tasuki
systemctl stop tasuki
copy_configuration

cd /
note "building the shim and the engines"
as_service tasuki check $config
as_service tasuki build $config
note "starting"
systemctl restart tasuki
wait_for_health
trap 'rm -rf "$here"' EXIT
note "deployed"
