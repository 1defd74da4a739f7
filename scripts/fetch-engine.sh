#!/bin/sh
# Installs an engine from conda-forge into .tools, unless it is there, and prints its folder.
# Dask, Parsl and submitit share one environment, which also has the package in python/ and its linters.
set -eu
cd "$(dirname "$0")/.."

case ${1-} in
python | dask | parsl | submitit) set -- python python=3.12 distributed=2026.8 parsl=2026.4 submitit=1.5 asyncssh pip ruff mypy ;;
ray) set -- ray python=3.12 ray-core=2.54 mypy ;;
torchrun) set -- torchrun python=3.13 pytorch-cpu=2.14 mypy ;;
redis) set -- redis redis-server=8 ;;
*)
	echo "usage: $0 python|dask|parsl|submitit|ray|torchrun|redis" >&2
	exit 2
	;;
esac
name=$1
prefix=$PWD/.tools/$name
shift

if [ "$(cat "$prefix/.package" 2>/dev/null)" != "$*" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "this needs micromamba, which installs $name into .tools: install the package of that name from conda-forge or your system" >&2
		exit 1
	fi
	echo "Installing $* into .tools/$name" >&2
	rm -rf "$prefix"
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null || {
		echo "micromamba could not install $*; run it without --quiet to see why" >&2
		exit 1
	}
	echo "$*" >"$prefix/.package"
fi
if [ "$name" = python ]; then
	PIP_ROOT_USER_ACTION=ignore "$prefix/bin/python" -B -m pip install --quiet --no-index --disable-pip-version-check --editable ./python >&2
fi
echo "$prefix"
