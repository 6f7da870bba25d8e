#!/usr/bin/env bash
# Lints and type-checks the benchmark's Lua scripts. The type checker comes from conda-forge.
set -euo pipefail
cd "$(dirname "$0")/lua"

../../scripts/provide.sh lua-check
luacheck --quiet .

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/cellgate/lua-language-server
[ -d "$prefix" ] || micromamba create -q -y -p "$prefix" -c conda-forge lua-language-server=3.17
"$prefix/bin/lua-language-server" --check . --checklevel Warning --logpath "$prefix/log"
