# shellcheck shell=bash
# Sourced by the scripts that install and build. It makes each failed step say so, and chooses the
# tools that deploy/install-deps fetched because the machine's own were too old.

trap 'echo "${0##*/}: this step failed: $BASH_COMMAND" >&2' ERR
set -o errtrace

use_fetched_tools() {
  local deps
  deps=$(realpath -m "$(dirname "${BASH_SOURCE[0]}")/../.deps")
  if [[ -d $deps/cmake ]]; then export PATH=$deps/cmake/cmake/data/bin:$PATH; fi
  if [[ -d $deps/gcc-16 && -z ${CXX:-} ]]; then
    export CC=$deps/gcc-16/bin/gcc CXX=$deps/gcc-16/bin/g++
  fi
}

# build PRESET [TARGET...]
build() {
  use_fetched_tools
  cmake --preset "$1" >/dev/null
  cmake --build --preset "$1" --parallel "$(nproc)" ${2:+--target "${@:2}"}
}

# With this, Clang's tools read the standard library that the build uses.
clang_flags() { echo "--gcc-install-dir=$(dirname "$("${CXX:-c++}" -print-libgcc-file-name)")"; }
