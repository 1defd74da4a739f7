#!/bin/sh
# Installs Dask or Ray from conda-forge into .tools/NAME, unless it is there.
set -eu

case ${1-} in
dask) package=distributed=2026.8 ;;
ray) package=ray-core=2.54 ;;
*)
	echo "usage: $0 dask|ray" >&2
	exit 2
	;;
esac
prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/$1
[ "$(cat "$prefix/.package" 2>/dev/null)" != "$package" ] || exit 0

if ! command -v micromamba >/dev/null; then
	echo "make test-engines needs micromamba, which installs $1 into .tools: install the package of that name from conda-forge or your system" >&2
	exit 1
fi
echo "Installing $package into .tools/$1" >&2
rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge python=3.12 "$package" ruff >/dev/null
echo "$package" >"$prefix/.package"
