#!/bin/sh
# Unmodified programs under dca-run --depth, in a guest of scripts/suites/vm-run.
# usage: guest.sh BUILD_FOLDER rxe|siw
set -eu

PATH=$1/tools:$PATH
program=$1/tests/run/deep_program device=$2
# shellcheck source=tests/run/pairs.sh
. "${0%/*}/pairs.sh"

# As pair. The summary must count a QP as $expected.
checked() {
	pair "$@"
	shift 2
	! grep -qi 'invalid data\|verification failed' /tmp/server /tmp/client ||
		fail "wrong data: $*"
	[ "$(figure "$expected")" -gt 0 ] || fail "no QP is counted as '$expected': $*"
	echo "ok: $*: $(figure 'had to wait') requests waited"
}

perftest() {
	checked '' $address "$@" -F -n 300 -s 1024
}

stream() {
	checked "-b $address" "-s $address" rstream -S 512 -I 2 -C 200 -T v "$@"
}

scenarios() {
	dca-run --depth "$depth" --summary "$program" "$@" 2>/tmp/client || fail "$*"
}

on_rxe() {
	for depth in 1 16; do
		scenarios order bad_requests flush reuse close posters wakes channels \
			builders domains child
		[ "$(figure 'had to wait')" -gt 1000 ] || fail "too few requests waited"
	done
	# Soft-RoCE stalls on a bind that is queued behind a send that it retries.
	depth=1 scenarios binds
	scenarios unserved
	for reason in 'not RC' 'shallow enough' single-threaded; do
		[ "$(figure "$reason")" -eq 1 ] || fail "the summary lacks: $reason"
	done
	scenarios rest | tee /tmp/server
	[ "$(awk '/KiB/ { print $1 }' /tmp/server)" -le 32 ] || fail "QPs hold too much"

	dca-run ibv_devinfo >/dev/null 2>/tmp/client
	[ "$(wc -l </tmp/client)" -eq 1 ] || fail "dca-run says more than a line"
	grep -q -e --depth /tmp/client || fail "dca-run does not name --depth"

	perftest ib_send_bw -x 1
	perftest ib_send_bw -x 1 -e
	perftest ib_send_bw -R -q 4 -l 4
	perftest ib_write_bw -x 1 -q 4
	perftest ib_write_bw -x 1 --use_old_post_send
	perftest ib_read_bw -x 1 -e
	checked '' $address ib_atomic_bw -x 1 -F -n 300 -q 2
	checked '' $address ib_atomic_bw -R -F -n 300 -e -A CMP_AND_SWAP
	checked '' $address ucx_perftest \
		-t am_bw -x rc_verbs -d rxe0:1 -D bcopy -s 1024 -n 1000 -w 100

	# It asks for a depth of 1.
	expected='shallow enough'
	checked '' $address ibv_rc_pingpong -g 1 -n 200 -c -e
	expected='with a shallow'
}

expected='with a shallow'
[ "$device" != rxe ] || on_rxe
stream
stream -T n
perftest ib_write_bw -R
perftest ib_read_bw -R
[ "$device" != siw ] || perftest ib_send_bw -R -e

# It asks for a depth of 16.
depth=4
checked -s -c rping -a $address -V -C 50

CK_INCLUDE_TAGS=$device DCA_TEST_SEEDS='1 10' "${0%/*}/compare.sh" "$1/tests/parity/in_guest" dca-run
