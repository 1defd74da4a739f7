#!/bin/sh
# Unpacks a commit from git's history into .tools/releases, builds its bin/pool, and prints the folder.
set -eu
cd "$(dirname "$0")/.."

fail() {
	echo "make compat needs the released commit $release, $1" >&2
	exit 1
}

if [ $# != 1 ]; then
	echo "usage: $0 COMMIT" >&2
	exit 2
fi
release=$1

command -v git >/dev/null || fail "and git to read it: install the package of that name"
[ -e .git ] || fail "and this folder has no git history: run it in a clone"
shallow=$(git rev-parse --is-shallow-repository) || fail "and git cannot read this clone"
if ! commit=$(git rev-parse --verify --quiet "$release^{commit}"); then
	[ "$shallow" = false ] || fail "which this shallow clone lacks: run git fetch --unshallow"
	fail "which this clone lacks: run git fetch --tags, or correct RELEASES in the Makefile"
fi

folder=$PWD/.tools/releases/$commit
if [ ! -x "$folder/bin/pool" ]; then
	echo "Building release $release into .tools/releases" >&2
	rm -rf "$folder"
	mkdir -p "$folder"
	git archive --output "$folder/source.tar" "$commit"
	tar -xf "$folder/source.tar" -C "$folder"
	rm "$folder/source.tar"
	# Go would otherwise stamp the release with the commit of the checkout that surrounds it.
	go build -C "$folder" -buildvcs=false -o bin/pool.new ./cmd/pool
	# The demo has the release's agent built, which no test's patience should have to cover.
	"$folder/bin/pool.new" demo >"$folder/demo.log" 2>&1 || fail "whose demo fails: see $folder/demo.log"
	# The program gets its name last, so an interrupted run is never taken for a whole one.
	mv "$folder/bin/pool.new" "$folder/bin/pool"
fi
echo "$folder"
