#!/bin/sh
# Runs the pinned golangci-lint: the one on the PATH if it is that version, else one built into .tools.
set -eu

version=2.15.0
bin=$(cd "$(dirname "$0")/.." && pwd)/.tools/bin

for linter in golangci-lint "$bin/golangci-lint"; do
	case $("$linter" version --short 2>/dev/null) in
	"$version" | "v$version") exec "$linter" "$@" ;;
	esac
done

echo "Building golangci-lint $version into .tools/bin" >&2
GOBIN=$bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
exec "$bin/golangci-lint" "$@"
