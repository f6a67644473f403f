#!/usr/bin/env bash
# Holds the instructions of a whole message, beyond those of plain verbs, to a
# budget. Each is a fifth over gcc 12's count, to leave room for other compilers.
# usage: post_cost.sh PROGRAM
set -euo pipefail

count=$(dirname "$0")/../../bench/count
command -v valgrind >/dev/null || exit 77

declare -A budgets=(
	[tiny]=1500 [copied]=1460 [own-key]=1630 [reserved]=2790 [bursts]=1380
	[mixed]=1470 [two-entries]=1950 [chains]=1120 [two-cqs]=1470
)

status=0
kinds=$("$1")
for kind in $kinds; do
	ours=$("$count" "$1" "$kind" libdca)
	plain=$("$count" "$1" "$kind" plain)
	added=$((${ours%.*} - ${plain%.*}))
	printf '%-12s adds %d instructions; budget %d\n' "$kind" "$added" "${budgets[$kind]}"
	[ "$added" -le "${budgets[$kind]}" ] || status=1
done
exit "$status"
