#!/usr/bin/env bash
# Makes sure that the named Debian packages are there. On Debian and Ubuntu it installs the
# missing ones; elsewhere it names them.
set -euo pipefail

is_present() {
    case $1 in
    build-essential) command -v cc ;;
    libclang-dev)
        [ -n "${LIBCLANG_PATH:-}" ] ||
            compgen -G '/usr/lib*/libclang*.so*' || compgen -G '/usr/lib/llvm*/lib/libclang*.so*' ||
            compgen -G '/Library/Developer/CommandLineTools/usr/lib/libclang.dylib'
        ;;
    redis-tools) command -v redis-cli ;;
    *) command -v "$1" || dpkg-query -W -f '${Status}' "$1" | grep 'ok installed' ;;
    esac >/dev/null 2>&1
}

missing=()
for package in "$@"; do
    is_present "$package" || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Install your system's equivalent of these Debian packages: ${missing[*]}" >&2
    exit 1
fi
echo "Installing with apt-get: ${missing[*]}"
as_root=(env DEBIAN_FRONTEND=noninteractive)
[ "$(id -u)" -eq 0 ] || as_root=(sudo "${as_root[@]}")
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
