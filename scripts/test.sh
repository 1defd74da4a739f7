#!/bin/sh
# Runs go test with the given arguments, then names what the tests had to leave out.
set -u

POOL_TEST_NOT_TRIED=$(mktemp)
export POOL_TEST_NOT_TRIED
trap 'rm -f "$POOL_TEST_NOT_TRIED"' EXIT

go test "$@"
status=$?
sort -u "$POOL_TEST_NOT_TRIED"
exit $status
