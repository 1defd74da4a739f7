#!/bin/sh
# Runs every fuzz target for the time given, one after another.
set -eu
grep -rHo --include='*_test.go' --exclude-dir=.tools '^func Fuzz[A-Za-z]*' . | while IFS=: read -r file func; do
	go test "$(dirname "$file")" -run '^$' -fuzz "^${func#func }\$" -fuzztime "$1" -fuzzminimizetime 1s
done
