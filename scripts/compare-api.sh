#!/bin/sh
# Fails if a public package of the release in a folder is gone, or apidiff finds it changed incompatibly.
set -eu

if [ $# != 1 ]; then
	echo "usage: $0 RELEASE-FOLDER" >&2
	exit 2
fi
release=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."
apidiff=$PWD/scripts/apidiff.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Nobody can import a program or an internal package, and integration holds only tests.
go list -C "$release" -f '{{if ne .Name "main"}}{{.ImportPath}}{{end}}' ./... >"$work/packages"
packages=$(grep -Ev '/(internal|integration)(/|$)' "$work/packages")

for package in $packages; do
	if [ -z "$(go list -e -f '{{.Name}}' "$package")" ]; then
		echo "$package: the package is gone" >>"$work/breaks"
		continue
	fi
	(cd "$release" && "$apidiff" -w "$work/released" "$package")
	"$apidiff" -incompatible "$work/released" "$package" >"$work/report"
	sed "s|^- |$package: |" "$work/report" >>"$work/breaks"
done

# apidiff exits 0 whatever it finds, so the verdict is whether it printed anything.
if [ -s "$work/breaks" ]; then
	echo "Today's Go API breaks release $(basename "$release"):" >&2
	cat "$work/breaks" >&2
	exit 1
fi
echo "ok  	the Go API of $(echo "$packages" | wc -l) packages"
