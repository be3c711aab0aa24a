# shellcheck shell=bash disable=SC2154  # $root and $downloads are from setup.sh.
# A toolchain for JetPack 4 without Docker: zig links against glibc 2.27, and Debian's arm64
# libraries, unpacked in a folder, stand for the board's.

triple=aarch64-unknown-linux-gnu
# Outside the checkout: below it, zig gives bindgen include paths that do not work.
cross=$downloads/cross
sysroot=$cross/sysroot

need_arm64_rust() {
  local version
  [ ! -d "$(rustc --print sysroot)/lib/rustlib/$triple" ] || return 0
  if command -v micromamba >/dev/null; then
    version=$(sed -n 's/^rust-version = "\(.*\)"/\1.0/p' "$root/Cargo.toml")
    [ -x "$cross/rust/bin/rustc" ] || micromamba create -q -y -p "$cross/rust" -c conda-forge "rust=$version" "rust-std-$triple=$version" >&2
    # Only these: the folder has a C compiler too, which must not be found.
    mkdir -p "$cross/bin"
    ln -sf "$cross"/rust/bin/{cargo,rustc,rustdoc} "$cross/bin"
    PATH=$cross/bin:$PATH
  else
    rustup target add $triple
  fi
}

# With a state of its own, so that this machine's apt learns of no other architecture.
need_sysroot() {
  [ ! -e "$sysroot/complete" ] || return 0
  note "getting GStreamer for arm64"
  local state=$cross/apt package
  mkdir -p "$state"/{lists,archives}/partial "$sysroot" "$cross/symbols"
  touch "$state/status"
  cat >"$state/apt.conf" <<EOF
APT { Architecture "arm64"; Architectures { "arm64"; }; Install-Recommends "false"; Sandbox::User "$(id -un)"; };
Dir { Cache "$state"; State::Lists "$state/lists"; State::status "$state/status"; };
Debug::NoLocking "true";
EOF
  apt-get -qq -c "$state/apt.conf" update
  apt-get -qq -c "$state/apt.conf" install --download-only gstreamer1.0-plugins-base
  for package in "$state"/archives/*.deb; do
    dpkg-deb --extract "$package" "$sysroot"
    [[ ${package##*/} != libglib2* && ${package##*/} != libgstreamer* ]] || dpkg-deb --info "$package" symbols >"$cross/symbols/${package##*/}"
  done
  touch "$sysroot/complete"
}

# Stating the board's versions makes a crate that wants a newer one fail here, and not there.
describe_libraries() {
  local module library version
  mkdir -p "$cross/link"
  while read -r module library version; do
    ln -sf "$sysroot/usr/lib/aarch64-linux-gnu/lib$library.so.0" "$cross/link/lib$library.so"
    [ -e "$cross/link/$module.pc" ] || cat >"$cross/link/$module.pc" <<EOF
Name: $module
Description: as on JetPack 4
Version: $version
Libs: -L$cross/link -l$library
EOF
  done <<EOF
glib-2.0 glib-2.0 2.56.4
gobject-2.0 gobject-2.0 2.56.4
gio-2.0 gio-2.0 2.56.4
gstreamer-1.0 gstreamer-1.0 1.14.5
gstreamer-base-1.0 gstbase-1.0 1.14.5
gstreamer-app-1.0 gstapp-1.0 1.14.5
gstreamer-video-1.0 gstvideo-1.0 1.14.5
EOF
}

need_cross_tools() {
  need_packages build-essential binutils-aarch64-linux-gnu pkg-config libclang-dev curl ca-certificates qemu-user
  need_rust
  need_arm64_rust
  need_python zig ziglang==0.15.2 cargo-zigbuild==0.23.4
  need_sysroot
  describe_libraries
}

# cargo_arm64 zigbuild|test ARGUMENT...
cargo_arm64() {
  PATH=$downloads/zig/bin:$PATH CARGO_TARGET_DIR=$cross/target CARGO_INCREMENTAL=0 PKG_CONFIG_ALLOW_CROSS=1 \
    PKG_CONFIG_LIBDIR_aarch64_unknown_linux_gnu=$cross/link \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L $sysroot" \
    cargo-zigbuild "$1" --release --locked --manifest-path "$root/Cargo.toml" --target $triple.2.27 "${@:2}"
}

# Writes a script at $2 that runs the arm64 program $1.
wrap_in_qemu() {
  cat >"$2" <<EOF
#!/bin/sh
export GST_PLUGIN_SYSTEM_PATH="$sysroot/usr/lib/aarch64-linux-gnu/gstreamer-1.0" GST_REGISTRY="$cross/registry.bin" GST_REGISTRY_FORK=no
exec qemu-aarch64 -L "$sysroot" "$1" "\$@"
EOF
  chmod +x "$2"
}

# JetPack 4's compiler, for this machine. Sets $old_compilers to what the names of its gcc and g++ start with.
# It takes micromamba, and fails where there is none.
need_gcc_7_5() {
  local folder=$downloads/g++-7.5
  old_compilers=$folder/bin/x86_64-conda-linux-gnu
  [ ! -x "$old_compilers-g++" ] || return 0
  command -v micromamba >/dev/null || return
  note "installing g++ 7.5"
  micromamba create -q -y -p "$folder" -c conda-forge gxx_impl_linux-64=7.5.0 sysroot_linux-64=2.17 >&2 || die "g++ 7.5 could not be installed"
}

# Debian's `symbols` files say in which version each function first came.
check_gstreamer_1_14() {
  local symbol since limit known
  known=$(cat "$cross"/symbols/*)
  for symbol in $(readelf -W --dyn-syms "$1" | awk '$7 == "UND" && $8 ~ /^_?(g|gst|glib)_/ { print $8 }'); do
    since=$(sed -n "s/^ $symbol@Base \([0-9]*\.[0-9]*\).*/\1/p" <<<"$known" | head -n 1)
    if [[ $symbol == *gst_* ]]; then limit=1.14; else limit=2.56; fi
    dpkg --compare-versions "${since:-99}" le $limit || die "${1##*/} calls $symbol, which JetPack 4 does not have"
    echo "$symbol"
  done | wc -l
}
