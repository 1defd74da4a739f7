#!/bin/sh
# Runs the pinned apidiff, which it builds into .tools so that it stays out of go.mod.
set -eu

version=v0.0.0-20261121134650-e1094eeca1b5
bin=$(cd "$(dirname "$0")/.." && pwd)/.tools/bin

# apidiff has no flag that prints its version, but the go command stamps that into the file.
if ! go version -m "$bin/apidiff" 2>/dev/null | grep -qF "$version"; then
	echo "Building apidiff $version into .tools/bin" >&2
	GOBIN=$bin go install "golang.org/x/exp/cmd/apidiff@$version"
fi
exec "$bin/apidiff" "$@"
