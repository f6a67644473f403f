#!/bin/sh
# Runs inside the guest of scripts/suites/vm-hns, and nowhere else.
# usage: guest.sh MODULE PROGRAM_FOLDER
set -eu

module=$1
cd "$2"
if [ ! -e /job/command ]; then
	echo "guest.sh: this loads a test module, so it runs only under scripts/vm" >&2
	exit 1
fi

reload() {
	[ ! -e /sys/module/hns_standin ] || rmmod hns_standin
	insmod "$module" "$@"
}

reload no_dca=1
CK_RUN_CASE=no_dca ./guest_kernel

for early in 0 1; do
	[ $early -eq 0 ] || export HNS_NUMBERING=2021
	echo "REG numbering: ${HNS_NUMBERING:-later}"
	reload numbering_2021=$early
	./guest_dispatch
	CK_RUN_CASE=dca ./guest_kernel
	./guest_provider
done

if dmesg | grep -E 'WARNING:|BUG:'; then
	exit 1
fi
