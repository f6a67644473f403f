#!/usr/bin/env bash
# A message and its upkeep take no more instructions beside thousands of idle CQs.
# usage: idle_cost.sh PROGRAM
set -euo pipefail

command -v valgrind >/dev/null || exit 77
count=$(dirname "$0")/../../bench/count
few=$("$count" "$1" 10)
many=$("$count" "$1" 4000)
echo "instructions: $few beside 10 CQs, $many beside 4,000"
[ "${many%.*}" -le $((2 * ${few%.*})) ]
