#!/usr/bin/env bash
# A connection's life takes no more instructions beside 100,000 idle QPs than beside 10.
# usage: idle_cost.sh PROGRAM
set -euo pipefail

command -v valgrind >/dev/null || exit 77

# count PROGRAM QPS: the mean of the program's 1,000 lives.
count() {
	LD_BIND_NOW=1 valgrind --tool=callgrind --toggle-collect=live_one_life \
		--callgrind-out-file=/dev/null "$@" 2>&1 |
		awk '/Collected/ { print int($NF / 1000) }'
}

few=$(count "$1" 10)
many=$(count "$1" 100000)
echo "instructions: $few beside 10 idle QPs, $many beside 100000"
((few > 0 && many * 100 <= few * 110))
