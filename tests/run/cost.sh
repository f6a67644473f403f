#!/usr/bin/env bash
# Under --depth, a post and poll takes at most 1.1 times the verbs layer's instructions.
# usage: cost.sh PROGRAM
set -euo pipefail

count=$(dirname "$0")/../../bench/count
command -v valgrind >/dev/null || exit 77

for kind in own-key inline; do
	layer=$("$count" "$1" layer "$kind" 2>/dev/null)
	run=$("$count" "$1" run "$kind")
	echo "$kind: $run instructions under --depth, and $layer through the layer"
	awk -v run="$run" -v layer="$layer" 'BEGIN { exit run > 1.1 * layer }'
done
