#!/usr/bin/env bash
# Holds each kind of send to its instructions in send_cost.txt, and SLACK percent more.
# usage: [SLACK=5] send_cost.sh PROGRAM [KIND...]
# Each profile is left in PROGRAM.KIND.callgrind, for callgrind_annotate.
set -euo pipefail

here=$(dirname "$0")
program=$1
shift
command -v valgrind >/dev/null || exit 77

budgets=$(grep -v '^#' "$here/send_cost.txt")
# shellcheck disable=SC2046 # A kind is one word.
[ $# -gt 0 ] || set -- $(cut -d ' ' -f 1 <<<"$budgets")

status=0
printf '%-12s %12s %8s\n' kind instructions budget
for kind; do
	count=$("$here/../../bench/count" "$program" "$kind")
	awk -v kind="$kind" -v count="$count" -v slack="${SLACK:-5}" '
		$1 == kind { budget = int($2 * (100 + slack) / 100) }
		END {
			over = count > budget + 0
			printf "%-12s %12s %8d%s\n", kind, count, budget, over ? "  OVER" : ""
			exit over
		}' <<<"$budgets" || status=1
done
exit "$status"
