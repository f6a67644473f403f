#!/usr/bin/env bash
# Counts the instructions of each call in a small pool and in a large one.
# usage: flat_cost.sh PROGRAM
set -euo pipefail

program=$1
calls=10000
command -v valgrind >/dev/null || exit 77
out=$(mktemp -d)
trap 'rm -r "$out"' EXIT

for peers in 100 100000; do
	LD_BIND_NOW=1 valgrind -q --tool=callgrind --compress-strings=no \
		--callgrind-out-file="$out/$peers" "$program" "$peers"
done

# instructions FUNCTION PEERS: the mean of one call, with all that it calls.
instructions() {
	awk -v callee="cfn=$1" -v calls="$calls" '
		$0 == callee { getline; getline; sum += $2 }
		END { printf "%d", sum / calls }' "$out/$2"
}

# compare FUNCTION PERCENT: the large pool may cost that much of the small.
compare() {
	local few many

	few=$(instructions "$1" 100)
	many=$(instructions "$1" 100000)
	printf '%-20s %8d %8d\n' "$1" "$few" "$many"
	((few > 0 && many * 100 <= few * $2)) || status=1
}

status=0
printf '%-20s %8d %8d\n' "QPs and destinations" 100 100000 mems 10 10000
compare dca_pool_query_dest 110
compare dca_pool_find_qp 110
# These search trees, here and in the mock. A scan would cost 1,000 times more.
for function in dca_qp_claim dca_qp_complete dca_pool_grow dca_pool_shrink; do
	compare "$function" 300
done
exit "$status"
