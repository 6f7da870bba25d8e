#!/usr/bin/env bash
# Tries what an operator gets, outside the checkout: the archive in dist/, and `make install`.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

(cd dist && sha256sum --check ./*.sha256)
tar -xzf dist/*.tar.gz -C "$scratch" --strip-components 1
make --silent install DESTDIR="$scratch" PREFIX=/opt | grep -x 'loadmodule /opt/lib/libcellgate.so'

for library in "$scratch/libcellgate.so" "$scratch/opt/lib/libcellgate.so"; do
    CELLGATE_LIB=$library cargo test --quiet --locked --test server cases
done
