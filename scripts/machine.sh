# shellcheck shell=bash disable=SC2154  # setup.sh sets the variables.
# An emulated x86-64 machine with no network, for the tests that need a kernel of their own.
# It needs Debian, whose kernel package it unpacks without installing it.

machine=$downloads/machine

# Leaves $machine/vmlinuz, and in $machine/root a first file system with busybox and the modules.
need_machine() {
  need_packages qemu-system-x86 cpio kmod xz-utils
  [ ! -e "$machine/vmlinuz" ] || return 0
  note "unpacking a kernel"
  local unpacked kernel release package module number=10
  unpacked=$(mktemp -d)
  refresh_apt
  kernel=$(apt-cache depends linux-image-amd64 | grep -om 1 'linux-image-[0-9][^ ]*')
  release=${kernel#linux-image-}
  (cd "$unpacked" && apt-get download -qq "$kernel" busybox-static 2>/dev/null)
  for package in "$unpacked"/*.deb; do dpkg -x "$package" "$unpacked"; done
  [ -d "$unpacked/lib" ] || ln -s usr/lib "$unpacked/lib"
  depmod -b "$unpacked" "$release"
  rm -rf "$machine"
  mkdir -p "$machine/root"/{bin,dev,proc,sys,tmp,modules}
  # Numbered, so that each is loaded after those that it needs.
  for module in $(modprobe -d "$unpacked" -S "$release" --show-depends -a vivid virtio_pci virtio_blk crc32c_generic ext4 |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
    cp "$module" "$machine/root/modules/$((number++))-$(basename "$module")"
  done
  cp "$(find "$unpacked" -type f -name busybox -path '*bin*')" "$machine/root/bin/"
  cp "$unpacked/boot/vmlinuz-$release" "$machine/vmlinuz"
  rm -rf "$unpacked"
}

# boot_machine FOLDER COMMANDS [QEMU_OPTION...] boots with a copy of $machine/root that is in FOLDER.
# It has one camera, and runs COMMANDS as process 1. Its console is printed, and kept in FOLDER.log.
boot_machine() {
  local folder=$1
  cat >"$folder/init" <<INIT
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc none /proc && mount -t sysfs none /sys && mount -t devtmpfs none /dev
for module in /modules/*; do
  case \$module in
    *vivid*) insmod \$module n_devs=1 node_types=1 num_inputs=1 input_types=0 ;;
    *) insmod \$module 2>/dev/null ;;
  esac
done
$2
INIT
  chmod +x "$folder/init"
  find "$folder" -type d -exec chmod 755 {} +
  (cd "$folder" && find . | cpio --quiet -o -H newc -R 0:0) >"$folder.cpio"
  timeout 900 qemu-system-x86_64 -accel tcg -m 1536 -nodefaults -nic none -display none -serial stdio "${@:3}" \
    -kernel "$machine/vmlinuz" -initrd "$folder.cpio" -append 'console=ttyS0 loglevel=1 panic=-1 mitigations=off systemd.show_status=false' </dev/null |
    stdbuf -oL tr -d '\r' | tee "$folder.log"
}
