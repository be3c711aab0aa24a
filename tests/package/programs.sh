#!/usr/bin/env bash
# Builds and runs a user's programs against the installed package, outside the checkout.
# Usage: programs.sh INSTALLED_PACKAGE STANDIN_TENSORRT
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/package/expect.sh
source "$here/expect.sh"
package=$(realpath "$1") standin=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
unset TASUKI_PROGRAM PKG_CONFIG_PATH PYTHONPATH PYTHONDONTWRITEBYTECODE

echo "== the Python client"
expect "Python finds the package's client" test "$(/usr/bin/python3 -c 'import tasuki; print(tasuki.Client and tasuki.__file__)')" = /usr/lib/python3/dist-packages/tasuki.py

echo "== the C++ example, on the stand-ins and under AddressSanitizer"
expect "the loader knows the library" grep -q libtasuki.so <(/sbin/ldconfig -p)
# A machine that is set to leave out documentation does not install the examples.
dpkg-deb --fsys-tarfile "$package" | tar -x --wildcards --transform 's|.*/||' './usr/share/doc/tasuki/examples/two_networks.*'
read -ra flags <<<"$(pkg-config --cflags --libs tasuki)"
g++ -fsanitize=address two_networks.cpp "${flags[@]}" -pthread
python3 "$here/../c/write_models.py" .
# The trials of the fast paths are slow on the stand-ins.
printf '[runtime]\nfast_paths = false\n' >>two_networks.toml

seconds=5
ticks=$((10 * seconds))
LD_LIBRARY_PATH=$standin/lib TENSORRT_ROOT=$standin STANDIN_LOG=$work/calls STANDIN_NODE_MS=4 XDG_STATE_HOME=$work \
  ./a.out two_networks.toml $seconds >rates &
example=$!
expect "it ends with no error, and AddressSanitizer finds none" wait $example
cat rates

# A pause of the machine at the very end may cost the last ticks, since there is no time left to catch up.
enough=$((ticks - 2))
for model in large small; do
  expect "$model holds its rate" test "$(sed -n "s/^$model: \([0-9]*\) results for $ticks ticks.*/\1/p" rates)" -ge $enough
done

# tests/standin/core.h describes the log.
own_calls() { awk -F '\t' -v process=$example -v call="$1" '$2 == process && $5 == call' calls; }
others_calls() { awk -F '\t' -v process=$example -v call="$1" '$2 != process && $5 == call' calls; }
expect "it has one CUDA context" test "$(own_calls cuDevicePrimaryCtxRetain | wc -l)" = 1
expect "it has one TensorRT runtime" test "$(own_calls createInferRuntime | wc -l)" = 1
expect "its results came from the engines" test "$(own_calls enqueue | wc -l)" -ge $((2 * enough))
expect "it builds no engine itself" test -z "$(own_calls build)"
expect "the installed program builds both" test "$(others_calls build | wc -l)" -ge 2
expect "it leaves nothing on the GPU" grep -q 'no leak' <(own_calls exit)
expect "no process broke a rule of CUDA or TensorRT" fails grep VIOLATION calls
