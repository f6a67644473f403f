#!/bin/sh
# Runs inside the guest of scripts/suites/vm-hns, and nowhere else.
# usage: guest.sh PROGRAM_FOLDER
set -eu

controls=/sys/module/hns_standin/parameters

"${0%/*}/driver/guest.sh" "$1/../.."
cd "$1"

echo 6.1 >$controls/generation
CK_RUN_CASE=no_dca ./guest_kernel

for generation in 2021 6.6; do
	echo "As $generation:"
	echo $generation >$controls/generation
	export HNS_NUMBERING=$generation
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
