#!/usr/bin/env bash
# Prints the path of a server such as redis-8.8 or valkey-9.1, fetched from conda-forge once.
set -euo pipefail

product=${1%-*}
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/cellgate/servers/$1
if [ ! -x "$prefix/bin/$product-server" ]; then
    command -v micromamba >/dev/null || {
        echo "Install micromamba, which fetches $1 from conda-forge." >&2
        exit 1
    }
    echo "Fetching $1 from conda-forge into $prefix" >&2
    micromamba create -q -y -p "$prefix" -c conda-forge "$product-server=${1#*-}" >&2
fi
echo "$prefix/bin/$product-server"
