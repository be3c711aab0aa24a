#!/usr/bin/env bash
# Installs, upgrades, deploys and purges the package on this machine, as root.
# Usage: lifecycle.sh PACKAGE NEWER_PACKAGE STANDIN_TENSORRT
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/package/expect.sh
source "$here/expect.sh"
old=$1 new=$2 standin=$3
work=$(mktemp -d)
chmod 755 "$work"
mkdir "$work/bin" "$work/site"
cp "$here/systemctl" "$work/bin"
export PATH=$work/bin:$PATH:/usr/sbin
clean_up() {
  systemctl stop tasuki || true
  [ ! -e "$work/sshd.pid" ] || kill "$(cat "$work/sshd.pid")"
  dpkg --purge tasuki >/dev/null 2>&1 || true
  rm -rf "$work" /etc/tasuki
}
trap clean_up EXIT
is_installed() { [ "$(dpkg-query -W -f '${Version}' tasuki)" = "$(dpkg-deb -f "$1" Version)" ]; }
serves() { tasuki status --json | grep -q "\"device\":\"$1\""; }

echo "== install and upgrade"
dpkg -i "$old" >/dev/null
expect "its user is in video" grep -qw video <(id -nG tasuki)
expect "the service is enabled" test -L /etc/systemd/system/multi-user.target.wants/tasuki.service
expect "it has a man page" grep -q 'usr/share/man/man1/tasuki.1.gz' <(dpkg-deb -c "$old")
systemd-analyze verify --recursive-errors=no --man=no /lib/systemd/system/tasuki.service
expect "its own configuration runs" grep -q '"seq":2' <(cd / && runuser -u tasuki -- tasuki run /etc/tasuki/tasuki.toml --duration 2 --print --quiet)
# Earlier releases left it so.
chmod 750 /var/lib/tasuki
echo '# mine' >>/etc/tasuki/tasuki.toml
dpkg -i "$new" >/dev/null
expect "an upgrade keeps the configuration" grep -q '# mine' /etc/tasuki/tasuki.toml
expect "the state folder is private" test "$(stat -c %U:%a /var/lib/tasuki)" = tasuki:700

"$here/programs.sh" "$new" "$standin"

echo "== purge"
dpkg --purge tasuki >/dev/null
for trace in /etc/tasuki /var/lib/tasuki /usr/bin/tasuki /etc/systemd/system/multi-user.target.wants/tasuki.service; do
  expect "$trace is gone" test ! -e $trace -a ! -L $trace
done
expect "the loader has forgotten the library" fails grep libtasuki <(ldconfig -p)
expect "Python's compiled copy is gone" fails compgen -G '/usr/lib/python3/dist-packages/__pycache__/tasuki.*'
expect "its user is gone" fails getent passwd tasuki

echo "== deploy, through an sshd on loopback"
ssh-keygen -q -N '' -t ed25519 -f "$work/key"
port=$((20000 + $$ % 9000))
mkdir -p /run/sshd
"$(command -v sshd)" -f /dev/null -h "$work/key" -o "ListenAddress=127.0.0.1:$port" -o "AuthorizedKeysFile=$work/key.pub" \
  -o "PidFile=$work/sshd.pid" -o StrictModes=no -o UsePAM=yes -o "SetEnv=PATH=$PATH"
export SSH="ssh -F /dev/null -p $port -i $work/key -o UserKnownHostsFile=$work/known -o StrictHostKeyChecking=accept-new -o LogLevel=error"
deploy() { # NAME PACKAGE MORE_LINES
  printf 'name = "%s"\n[cameras.c]\nsource = "test://"\n[models.m]\nsim_ms = 5\nlabels = "my files/labels.txt"\n%b\n' "$1" "${3:-}" >"$work/site/gate.toml"
  "$here/../../scripts/deploy" root@127.0.0.1 "$work/site/gate.toml" "$2" </dev/null
}
mkdir "$work/site/my files"
echo cat >"$work/site/my files/labels.txt"

expect "a first deployment that is wrong fails" fails deploy wrong "$old" 'fps = 0'
expect "it leaves no binary" test ! -e /usr/bin/tasuki
deploy first "$old"
expect "it runs what was deployed" serves first
process=$(systemctl show -p MainPID tasuki)
expect "a wrong configuration fails" fails deploy wrong "$new" 'fps = 0'
expect "the running appliance was not touched" test "$(systemctl show -p MainPID tasuki)" = "$process"
# This passes every check, and fails only at the start: sshd has that port.
expect "one that cannot start fails" fails deploy doomed "$new" "[http]\nlisten = \"127.0.0.1:$port\""
expect "the old package is back" is_installed "$old"
expect "its library can still be linked" test -e /usr/lib/x86_64-linux-gnu/libtasuki.so
expect "the old configuration runs again" serves first
dpkg -i "$new" >/dev/null
expect "a later upgrade still keeps it" grep -q first /etc/tasuki/tasuki.toml
deploy second "$new"
expect "the new package is there" is_installed "$new"
expect "the new configuration runs" serves second
process=$(systemctl show -p MainPID tasuki)
deploy second "$new" 'fps = 7'
expect "a change that a reload can make needs no restart" test "$(systemctl show -p MainPID tasuki)" = "$process"
expect "it is in effect" grep -q '"target_fps":7' <(tasuki status --json)
deploy third "$new" 'fps = 7'
expect "a new name takes a restart, and gets one" serves third
echo "== the package's life cycle is fine"
