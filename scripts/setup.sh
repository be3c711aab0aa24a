# shellcheck shell=bash
# What the other scripts share: each function installs something if the machine lacks it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
downloads=${XDG_CACHE_HOME:-$HOME/.cache}/tasuki
target=${CARGO_TARGET_DIR:-$root/target}

# Cargo shares nothing between two profiles. So the scripts build the tests as a release in which tasuki itself has the
# test profile's settings, and the dependencies are compiled once for both. The programs go to a folder of their own.
mapfile -t test_settings < <(sed -n '/^\[profile.test.package.tasuki\]/,/^$/ s/^[a-z]/--config=profile.release.package.tasuki.&/p' "$root/Cargo.toml")
shared_dependencies="--config=build.build-dir='$target'"
test_build=(--release --locked --manifest-path "$root/Cargo.toml" --target-dir "$target/test" "$shared_dependencies" "${test_settings[@]}")
# shellcheck disable=SC2034  # For the scripts that source this one.
test_programs=$target/test/release

note() { echo "== $*" >&2; }

die() {
  echo "error: $*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

has_apt() { command -v apt-get >/dev/null; }

refresh_apt() {
  [ -n "${apt_is_fresh:-}" ] || as_root apt-get update -qq >&2
  apt_is_fresh=1
}

need_packages() {
  if ! has_apt; then
    note "This is not Debian or Ubuntu. If a step below fails, install your system's counterparts of: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *'ok installed' ]] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  note "installing ${missing[*]}"
  refresh_apt
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

need_rust() {
  local wanted have
  wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
  PATH=$PATH:$HOME/.cargo/bin
  have=$(rustc --version 2>/dev/null | cut -d' ' -f2) || true
  printf '%s\n' "$wanted" "${have:-0}" | sort -VC && return
  note "installing Rust $wanted with rustup"
  if command -v rustup >/dev/null; then
    rustup toolchain install "$wanted" --profile default >&2
  else
    curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain "$wanted" >&2
  fi
  export PATH=$HOME/.cargo/bin:$PATH RUSTUP_TOOLCHAIN=$wanted
}

need_build_tools() {
  need_packages build-essential pkg-config libclang-dev curl ca-certificates libgstreamer1.0-dev libgstreamer-plugins-base1.0-dev \
    gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad gstreamer1.0-libav
  need_rust
}

# need_python NAME REQUIREMENT... leaves a virtual environment in $downloads/NAME.
need_python() {
  local folder=$downloads/$1
  shift
  [ "$(cat "$folder/requirements" 2>/dev/null)" != "$*" ] || return 0
  need_packages python3-venv
  note "installing $*"
  python3 -m venv --clear "$folder" && "$folder/bin/pip" install -q "$@" >&2 && echo "$*" >"$folder/requirements"
}

# Exports ORT_DYLIB_PATH, with the library from its makers' wheel. Fails where there is no such wheel.
need_onnxruntime() {
  [ -z "${ORT_DYLIB_PATH:-}" ] || return 0
  need_python onnxruntime --no-deps 'onnxruntime>=1.17,<2' || return
  ORT_DYLIB_PATH=$(find "$downloads/onnxruntime" -name 'libonnxruntime.so.*' | head -n 1)
  [ -n "$ORT_DYLIB_PATH" ] && export ORT_DYLIB_PATH
}

# Exports TASUKI_TEST_CLIENTS_PYTHON, which has the clients of Triton and of ZeroMQ.
need_clients() {
  need_python clients 'tritonclient[http]==2.75.0' pyzmq onnxruntime pillow || return
  export TASUKI_TEST_CLIENTS_PYTHON=$downloads/clients/bin/python
}

# Exports TASUKI_TEST_RTX_PYTHON and TASUKI_TEST_OLD_RTX_PYTHON, which each have a release of NVIDIA's TensorRT-RTX.
# Its licence is proprietary, so it is only for tests. Fails where there are no such wheels.
need_tensorrt_rtx() {
  local readers=(onnx==1.24.0 onnxruntime==1.32.0)
  need_python tensorrt-rtx tensorrt-rtx-cu12-{libs,bindings}==1.7.1.116 "${readers[@]}" || return
  need_python old-tensorrt-rtx tensorrt-rtx-cu12-{libs,bindings}==1.4.0.76 "${readers[@]}" || return
  export TASUKI_TEST_RTX_PYTHON=$downloads/tensorrt-rtx/bin/python
  export TASUKI_TEST_OLD_RTX_PYTHON=$downloads/old-tensorrt-rtx/bin/python
}

need_test_tools() {
  need_build_tools
  need_packages gstreamer1.0-tools gstreamer1.0-plugins-ugly libgstrtspserver-1.0-dev mosquitto mosquitto-clients \
    ffmpeg openssl faketime prometheus chromium chromium-driver
  need_onnxruntime || note "there is no ONNX Runtime for this machine, so its tests are ignored"
  need_clients || note "there are no Python clients for this machine, so their tests are ignored"
  [ -z "${TASUKI_TEST_DATA:-}" ] || TASUKI_TEST_DATA=$(realpath "$TASUKI_TEST_DATA")
}

# Builds the tests and all that they run. Prints the path of the executable that has the tests of tests/program.
build_tests() {
  [ ${#test_settings[@]} -gt 0 ] || die "Cargo.toml has no [profile.test.package.tasuki]"
  cargo test "${test_build[@]}" --no-run --message-format json-render-diagnostics |
    grep -o '"executable":"[^"]*/program-[^"]*' | cut -d'"' -f4
  # No test links libtasuki.so, so `cargo test` does not build it.
  cargo build "${test_build[@]}" --lib >&2
}

# run_some_tests COMMAND... fails if no test ran, as when a filter names one that has been renamed.
run_some_tests() {
  "$@" | awk '{ print; fflush() } /^test result: ok. [1-9]/ { ran = 1 } END { exit !ran }' || die "a test failed, or none ran: $*"
}

# download_packages FOLDER PACKAGE... leaves their .deb files in that folder.
download_packages() {
  (cd "$1" && apt-get download -qq "${@:2}" 2>/dev/null) || { refresh_apt && (cd "$1" && apt-get download -qq "${@:2}"); }
}

# Sets $clip to OpenCV's sample video of pedestrians, taken out of its package without installing that.
need_clip() {
  local member=usr/share/doc/opencv-doc/examples/data/vtest.avi work
  clip=$downloads/vtest.avi
  [ ! -s "$clip" ] || return 0
  has_apt || die "put samples/data/vtest.avi from OpenCV's source at $clip"
  note "getting the clip of pedestrians from the package opencv-doc (about 100 MB)"
  mkdir -p "$downloads"
  work=$(mktemp -d)
  download_packages "$work" opencv-doc
  dpkg-deb --fsys-tarfile "$work"/opencv-doc_*.deb | tar -x -C "$work" --wildcards "./$member*"
  [ ! -e "$work/$member.gz" ] || gunzip "$work/$member.gz"
  mv "$work/$member" "$clip"
  rm -r "$work"
}

# Exports TASUKI_PHOTOGRAPHS, a folder in which some packages that hold photographs are unpacked.
need_photographs() {
  local work package
  export TASUKI_PHOTOGRAPHS=$downloads/photographs
  [ ! -e "$TASUKI_PHOTOGRAPHS/complete" ] || return 0
  has_apt || die "the photographs come from Debian's packages, so run this on Debian"
  note "getting photographs from Debian's packages (about 270 MB)"
  mkdir -p "$TASUKI_PHOTOGRAPHS"
  work=$(mktemp -d)
  download_packages "$work" opencv-doc python3-skimage mate-backgrounds lomiri-wallpapers-16.04 plasma-workspace-wallpapers
  for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$TASUKI_PHOTOGRAPHS"; done
  rm -r "$work"
  touch "$TASUKI_PHOTOGRAPHS/complete"
}

# Exports TASUKI_BASELINE, the vision_benchmark of a commit from before smoothing was added.
need_baseline() {
  local commit=d02d6f4 folder=$downloads/baseline
  mkdir -p "$folder"
  # The benchmark has its own copy of the modules that it times, so the library and the program are left out.
  git -C "$root" archive "$commit" | tar -x -C "$folder" --exclude=src/lib.rs --exclude=src/main.rs
  cargo build --release --locked --manifest-path "$folder/Cargo.toml" --target-dir "$folder/target" "$shared_dependencies" --example vision_benchmark
  export TASUKI_BASELINE=$folder/target/release/examples/vision_benchmark
}

# Sets $tasuki to the release binary.
need_tasuki() {
  note "building tasuki (some minutes the first time)"
  cargo build --release --locked --manifest-path "$root/Cargo.toml"
  # shellcheck disable=SC2034  # For the script that sources this one.
  tasuki=$target/release/tasuki
}

# Exports TASUKI_TEST_HOME_ASSISTANT_PYTHON. It needs a newer Python than Debian's, so it takes micromamba.
need_home_assistant() {
  local folder=$downloads/home-assistant
  if [ ! -e "$folder/complete" ]; then
    command -v micromamba >/dev/null || return
    note "installing Home Assistant, for its schemas"
    micromamba create -q -y -p "$folder" -c conda-forge python=3.13 pip >&2 &&
      "$folder/bin/python" -m pip install -q homeassistant==2026.2.3 paho-mqtt >&2 && touch "$folder/complete" || return
  fi
  export TASUKI_TEST_HOME_ASSISTANT_PYTHON=$folder/bin/python
}

# Exports TASUKI_TEST_NTFY, the server that phones get their notifications from. It takes micromamba.
need_ntfy() {
  local folder=$downloads/ntfy
  if [ ! -x "$folder/bin/ntfy" ]; then
    command -v micromamba >/dev/null || return
    note "installing ntfy"
    micromamba create -q -y -p "$folder" -c conda-forge ntfy=2.21.0 >&2 || return
  fi
  export TASUKI_TEST_NTFY=$folder/bin/ntfy
}

# Exports TASUKI_TEST_PYTHON_3_6, the Python of JetPack 4. It takes micromamba.
need_python_3_6() {
  local folder=$downloads/python-3.6
  if [ ! -x "$folder/bin/python" ]; then
    command -v micromamba >/dev/null || return
    note "installing Python 3.6"
    micromamba create -q -y -p "$folder" -c conda-forge python=3.6 pip >&2 || return
  fi
  export TASUKI_TEST_PYTHON_3_6=$folder/bin/python
}
