#!/bin/sh
# Runs GoReleaser 2: the one on the PATH or in .tools, or else a pinned one that it puts in .tools.
set -eu

version=2.11.2
prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/goreleaser

for program in goreleaser "$prefix/bin/goreleaser"; do
	if command -v "$program" >/dev/null; then
		exec "$program" "$@"
	fi
done

echo "Installing GoReleaser $version into .tools/goreleaser" >&2
if command -v micromamba >/dev/null; then
	# A download takes seconds, and the build minutes.
	micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "goreleaser=$version" >&2
else
	GOBIN=$prefix/bin go install "github.com/goreleaser/goreleaser/v2@v$version"
fi
exec "$prefix/bin/goreleaser" "$@"
