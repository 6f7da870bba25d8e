#!/usr/bin/env bash
# Makes sure that the named Debian packages are there. On Debian and Ubuntu it installs the
# missing ones; elsewhere it names them.
set -euo pipefail

# bindgen needs the C library. libclang-cpp, which clang-format brings, will not do.
has_libclang() {
    [ -z "${LIBCLANG_PATH:-}" ] || return 0
    for folder in /usr/lib* /usr/lib/llvm*/lib /Library/Developer/CommandLineTools/usr/lib; do
        if compgen -G "$folder/libclang.*" || compgen -G "$folder/libclang-[0-9]*.so*"; then
            return 0
        fi
    done
    return 1
}

is_present() {
    case $1 in
    build-essential) command -v cc ;;
    libclang-dev) has_libclang ;;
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

# Debian starts a new server as a service, Prometheus on every interface. Ours start on demand.
for package in "${missing[@]}"; do
    if systemctl is-active --quiet "$package" 2>/dev/null; then
        echo "Stopping and disabling the $package service that came with it"
        "${as_root[@]}" systemctl disable --now "$package"
    fi
done
