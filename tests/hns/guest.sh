#!/bin/sh
# Runs inside the guest of scripts/suites/vm-hns, and nowhere else.
# usage: guest.sh PROGRAM_FOLDER
set -eu

controls=/sys/module/hns_standin/parameters

"${0%/*}/driver/guest.sh" "$1/../.."
cd "$1"

# info_says PATTERN: what dca-info must say of the hns backend.
info_says() {
	../../tools/dca-info >/tmp/info
	grep "hns backend.*$1" /tmp/info || { cat /tmp/info >&2; exit 1; }
}

echo 0 >$controls/firmware_dca
info_says 'no.*the kernel grants no DCA'
echo 1 >$controls/firmware_dca
echo 48 >$controls/cqe_size
info_says 'no.*unknown layout: the size of a CQE'
echo 64 >$controls/cqe_size

echo 6.1 >$controls/generation
info_says 'no.*the kernel grants no DCA'
CK_RUN_CASE=no_dca ./guest_kernel

for generation in 2021 6.6; do
	echo "As $generation:"
	echo $generation >$controls/generation
	export HNS_NUMBERING=$generation
	info_says yes
	./guest_dispatch
	CK_RUN_CASE=dca ./guest_kernel
	./guest_errors
	./guest_provider
done

echo absent >$controls/state
rdma link add rxe0 type rxe netdev dummy0
CK_RUN_CASE=no_hns ./guest_kernel

rmmod hns_standin
if dmesg | grep -E 'WARNING:|BUG:'; then
	exit 1
fi
