#!/usr/bin/env bash
# A call, or a hold of the pool's lock, must not grow with the pool.
# usage: upkeep_cost.sh PROGRAM
set -euo pipefail

program=$1
command -v valgrind >/dev/null || exit 77
out=$(mktemp)
trap 'rm "$out"' EXIT

# longest KIND COUNT: in instructions. The last part is the exit, and no span.
longest() {
	LD_BIND_NOW=1 valgrind -q --tool=callgrind --combine-dumps=yes \
		--zero-before=span_begins --dump-before=span_ends \
		--callgrind-out-file="$out" "$program" "$@" &&
		awk '$1 == "totals:" { if (last > most) most = last; last = $2 }
			END { print most + 0 }' "$out"
}

# compare KIND COUNT: ten times as many may cost twice as much, or next to nothing.
compare() {
	local few many

	few=$(longest "$1" "$2")
	many=$(longest "$1" $((10 * $2)))
	printf '%-22s %6d: %8d %7d: %8d\n' "$1" "$2" "$few" $((10 * $2)) "$many"
	((few > 0 && (many <= 2 * few || many <= 10000))) || status=1
}

status=0
compare budgeted-maintain 8000
compare hold-of-maintain 8000
compare hold-of-dump 200
compare hold-of-dump-of-mems 200
compare hold-of-destroy 3000
compare hold-of-stall-search 4000
compare hold-of-scrub 400
compare refused-claim 400
compare walk-of-slots 1000
exit "$status"
