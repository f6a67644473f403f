#!/bin/sh
# Prints the figures of docs/dca-run.md, in a guest of scripts/suites/vm-run.
# usage: figures.sh BUILD_FOLDER
set -eu

PATH=$1/tools:$PATH
# shellcheck source=tests/run/pairs.sh
. "${0%/*}/pairs.sh"

# Sets $peak to the most KiB that are seen mapped from the device, and resident.
watch_memory() {
	while [ -e "/proc/$1/exe" ]; do
		awk '/^[0-9a-f]+-/ { is_queue = /uverbs/ }
			/^Rss:/ { all += $2; queues += is_queue * $2 }
			END { print queues + 0, all + 0 }' "/proc/$1/smaps" 2>/dev/null || true
		sleep 0.1
	done >/tmp/samples
	peak=$(sort -k1,1n -k2,2n /tmp/samples | tail -n 1 | tr ' ' /)
}

memory() {
	watch=watch_memory
	for depth in plain 64 16; do
		pair "$@"
		printf '%s at %s, ' "$peak" $depth
	done
	shift 2
	echo "KiB of queues/resident: $*"
	watch=
}

memory "-b $address" "-s $address" rstream -S 512 -I 4 -C 1000
memory '' $address ucx_perftest -t am_bw -x rc_verbs -d rxe0:1 -D bcopy -s 1024 -n 5000 -w 100
memory '' $address ib_write_bw -x 1 -F -s 64 -q 64 -n 200
memory '' $address ib_write_bw -x 1 -F -s 64 -q 32 -n 1000 -t 1000
for depth in 100000 64 16; do
	echo "at $depth: $(dca-run --depth $depth "$1/tests/run/deep_program" rest | head -n 1)"
done

# In turns, so that a change of load touches all alike.
for _ in 1 2 3 4 5 6 7; do
	for depth in plain 64 16 4 1; do
		pair '' $address ib_write_bw -x 1 -F -s 1024 -n 3000
		awk '$1 == 1024 { print $5 * 1000000 }' /tmp/client >>/tmp/rates-$depth
	done
done
for depth in plain 64 16 4 1; do
	echo "writes a second at $depth: $(sort -n /tmp/rates-$depth | xargs)"
done
