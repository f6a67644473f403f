#!/bin/sh
# The random programs of tests/parity end under dca-run --depth as on plain verbs.
# usage: compare.sh PARITY_PROGRAM DCA_RUN [OPTION...]
set -eu

program=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CK_RUN_CASE=comparison DCA_TEST_PLAIN=1

# record NAME [COMMAND...]: keep a hash of each program's completions and bytes.
record() {
	name=$1
	shift
	"$@" "$program" >"$work/out" 2>"$work/said" || { cat "$work/out" >&2; exit 1; }
	grep ', seed [0-9]*: ' "$work/out" >"$work/$name"
}

record plain
for depth in 1 7 32 64; do
	record $depth "$@" --depth $depth --summary
	diff "$work/plain" "$work/$depth"
	waited=$(awk '/had to wait/ { sum += $NF } END { print sum + 0 }' "$work/said")
	echo "ok: $(wc -l <"$work/plain") programs at a depth of $depth: $waited requests waited"
	[ "$waited" -gt 0 ]
done
