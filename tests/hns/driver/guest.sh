#!/bin/sh
# dca-run on the stand-in. It runs under scripts/vm --device hns, with rdma_rxe.
# usage: guest.sh BUILD_FOLDER
set -eu

controls=/sys/module/hns_standin/parameters
program=$1/tests/hns/driver/verbs_program
PATH=$1/tools:$PATH

fail() {
	dmesg | tail -n 20 >&2
	echo "driver/guest.sh: $*" >&2
	exit 1
}

control() {
	echo "$2" >"$controls/$1"
}

# scenario NAME [OPTION...]: run it on the DCA driver, and on nothing else.
scenario() {
	name=$1
	shift
	control plain_wqes 0
	timeout 300 dca-run "$@" "$program" dca "$name" || fail "$name failed"
	[ "$(cat $controls/plain_wqes)" -eq 0 ] || fail "$name ran without DCA"
	[ "$(cat $controls/faults)" -eq 0 ] || fail "$name made faults"
	echo "ok: $name${as:+, $as}"
}

# passes_through REASON SCENARIO: dca-run says why in one line, and changes nothing.
passes_through() {
	control dca_wqes 0
	dca-run "$program" stock "$2" >/tmp/with 2>&1 || fail "$(cat /tmp/with)"
	head -n 1 /tmp/with | grep -q "passed through: $1; dca-run --depth" ||
		fail "dca-run did not say: $1"
	sed -i 1d /tmp/with
	"$program" stock "$2" 2>&1 | cmp - /tmp/with || fail "dca-run changed $2"
	[ "$(cat $controls/dca_wqes)" -eq 0 ] || fail "$2 ran with DCA"
	echo "ok: passes through: $1"
}

hns_check() {
	bash "${0%/*}/../../../scripts/hns-check" --no-build "$@"
}

# hns_check_refuses TEXT ARGUMENT...
hns_check_refuses() {
	text=$1
	shift
	! hns_check "$@" >/tmp/with 2>&1 || fail "hns-check passed: $*"
	grep -q "$text" /tmp/with || fail "$(cat /tmp/with)"
	echo "ok: hns-check says: $text"
}

"${0%/*}/stock_tools.sh"

hns_check_refuses 'no RDMA device' hns_9 1
hns_check_refuses 'no RoCE v2 GID at index 9; it has them at: 0 1' hns_0 9

control aged_buffers 0
hns_check hns_0 1
[ "$(cat $controls/faults)" -eq 0 ] || fail "the device saw faults"
[ "$(cat $controls/aged_buffers)" -ge 40 ] || fail "too few QPs were detached"

# A bad remote key makes the kernel fail the peer's QP by itself.
dca-run --summary "$program" dca errors 2>&1 | grep -q 'kernel lost.* [1-9][0-9]*$' ||
	fail "the summary has no stranded bytes"

for name in events threads removal reset; do
	scenario $name
done
"$program" stock sizes >/tmp/without
dca-run "$program" dca sizes | diff -u /tmp/without - || fail "sizes differ from stock libhns's"
scenario warnings 2>/tmp/with
if [ "$(grep -c 'the device lost' /tmp/with)" -ne 1 ] || ! grep -q 'no resizing' /tmp/with; then
	fail "$(cat /tmp/with)"
fi
"${program%/*}/linked_program" dca refusals 2>/tmp/with || fail "$(cat /tmp/with)"
echo "ok: linked, not preloaded"
! dca-run --floor 1024G ibv_devinfo >/tmp/with 2>&1 || fail "it took any floor"
grep -q 'cannot open it with a DCA pool' /tmp/with || fail "$(cat /tmp/with)"
# This depends on how fast the guest runs, so it is only shown.
echo "KiB pinned with the next ten QPs each second:"
scenario rotation
echo "Stock libhns:"
"$program" stock cost
echo "dca-run:"
# Counting is so slow that the QP would go idle.
scenario cost --idle 1000s

as='with short CQEs and DSCP'
control cqe_size 32
control dscp_priority 5
scenario opcodes
control cqe_size 64
control dscp_priority 0

as='as 2021'
control generation 2021
scenario opcodes
scenario cap --cap 64K --wait 60s
as='as 5.10'
control generation 5.10
scenario reset

control dca_wqes 0
dca-run sh -c "LD_PRELOAD=\$LD_PRELOAD:$1/tests/run/libnewer.so $program stock opcodes" \
	>/tmp/with 2>&1 || fail "$(cat /tmp/with)"
grep -q 'passed through: libibverbs is newer' /tmp/with || fail "$(cat /tmp/with)"
[ "$(cat $controls/dca_wqes)" -eq 0 ] || fail "a newer libibverbs ran with DCA"
echo "ok: passes through: a newer libibverbs"

control generation 6.1
passes_through 'the kernel grants no DCA' errors
dca-run --depth 16 --summary "$1/tests/run/deep_program" order flush reuse wakes 2>/tmp/with ||
	fail "$(cat /tmp/with)"
grep -q 'had to wait  *[1-9]' /tmp/with || fail "--depth did not serve stock libhns"
hns_check_refuses 'passed through: the kernel grants no DCA' hns_0 1
control generation 6.6
control firmware_dca 0
passes_through 'the kernel grants no DCA' opcodes
control firmware_dca 1

control state absent
rdma link add rxe0 type rxe netdev dummy0
passes_through 'not an hns device' opcodes
passes_through 'not an hns device' others
rdma link delete rxe0
control state present
