#!/usr/bin/env bash
# Holds the instructions of a whole message, beyond those of plain verbs, to a
# budget. Each is a fifth over gcc 12's count, to leave room for other compilers.
# usage: post_cost.sh PROGRAM
set -euo pipefail

count=$(dirname "$0")/../../bench/count
command -v valgrind >/dev/null || exit 77

declare -A budgets=(
	[tiny]=470 [copied]=560 [own-key]=460 [reserved]=740 [bursts]=470
	[mixed]=540 [two-entries]=640 [chains]=460 [two-cqs]=630 [private]=570
	[private-few]=570
)

status=0
kinds=$("$1")
for kind in $kinds; do
	plain=$("$count" "$1" "$kind" plain)
	ours=$("$count" "$1" "$kind" libdca)
	if grep -E 'fn=.* (malloc|calloc|realloc|aligned_alloc|mmap)$' "$1.$kind.callgrind"; then
		echo "$kind allocates in steady state"
		status=1
	fi
	added=$((${ours%.*} - ${plain%.*}))
	printf '%-12s adds %d instructions; budget %d\n' "$kind" "$added" "${budgets[$kind]}"
	[ "$added" -le "${budgets[$kind]}" ] || status=1
done
exit "$status"
