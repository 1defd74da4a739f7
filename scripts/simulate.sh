#!/bin/sh
# Usage: simulate.sh OPERATIONS SEED
# Runs the simulation in one process for each CPU, as a process can hold one lab at a time, and adds up their figures.
set -eu

operations=$1
seed=$2
if ! [ "$operations" -gt 0 ] || ! [ "$seed" -ge 0 ]; then
	echo "OPS must be a number above 0, and SEED a number" >&2
	exit 2
fi
processes=$(nproc)
# An episode is 200 operations, and has a seed of its own.
episodes=$(((operations + 200 * processes - 1) / (200 * processes)))

dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
go test -c -o "$dir/simulate" ./sshpool

began=$(date +%s)
status=0
seq "$seed" "$episodes" $((seed + episodes * processes - 1)) |
	GOMAXPROCS=1 xargs -P "$processes" -I SEED sh -c "'$dir/simulate' -test.v -test.run '^TestSimulation$' \
		-simulate.seed SEED -simulate.ops $((episodes * 200)) >'$dir/SEED.log' 2>&1" || status=1

if [ "$status" != 0 ]; then
	grep -L '^PASS$' "$dir"/*.log | xargs cat
	exit 1
fi
awk -F '\t' 'NF == 2 { sub(/^ +/, "", $1); sum[$1] += $2 } END { for (name in sum) printf "%-28s %9d\n", name, sum[name] }' "$dir"/*.log | sort
echo "no promise was broken, in $(($(date +%s) - began)) s on $processes CPUs"
