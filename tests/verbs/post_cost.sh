#!/usr/bin/env bash
# Holds the instructions that the verbs layer adds to a send to their budgets.
# They are for gcc 12 at -O2 on x86-64, and a thread-safe pool.
# usage: post_cost.sh PROGRAM
set -euo pipefail

count=$(dirname "$0")/../../bench/count
command -v valgrind >/dev/null || exit 77

status=0
for budget in post:350 chain:200; do
	kind=${budget%:*}
	ours=$("$count" "$1" "$kind")
	bare=$("$count" "$1" "bare-$kind")
	LC_ALL=C awk -v kind="$kind" -v ours="$ours" -v bare="$bare" -v budget="${budget#*:}" '
		BEGIN {
			printf "%-6s adds %.1f instructions; budget %d\n", kind, ours - bare, budget
			exit ours - bare > budget
		}' || status=1
done
exit "$status"
