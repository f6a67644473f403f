#!/usr/bin/env bash
# dca-run's command line, which needs no device.
# usage: options.sh DCA_RUN LIBRARY DEEP_PROGRAM
set -euo pipefail

dca_run=$1 library=$2 program=$3
unset "${!DCA_@}" LD_PRELOAD

fail() {
	echo "options.sh: $*" >&2
	exit 1
}

# ends STATUS TEXT ARGUMENT...: dca-run gives that status, and says that.
ends() {
	local said status=0

	said=$("$dca_run" "${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $said == *"$2"* ]] ||
		fail "dca-run ${*:3} gave $status and: $said"
}

ends 0 'usage: dca-run' --help
ends 0 'dca-run 1.' --version
ends 125 'no program given'
ends 125 'try --help' --bogus true
ends 125 'try --help' --cap
ends 127 'No such file' ./no-such-program
ends 126 'Permission denied' /
ends 7 '' sh -c 'exit 7'
ends 0 '--cap x' echo --cap x

for size in '' -1 ' 1' 1.5M 1X 1T 1025G 99999999999999999999; do
	ends 125 "is '$size', not a size" --cap "$size" true
done
for time in 5 1h 86401s; do
	ends 125 "is '$time', not a time" --wait "$time" true
done
for depth in '' 0 -1 1K 1048577; do
	ends 125 "is '$depth', not a number from 1" --depth "$depth" true
done
ends 0 16 --depth 16 printenv DCA_DEPTH
ends 125 'must not be 0' --idle 0 true
ends 125 'over 2G' --unit 3G true
ends 125 'at least one unit' --unit 2M --cap 1M true
ends 125 'at least one unit' --cap 1 true
ends 125 'hold the floor' --cap 1M --floor 2M true
ends 125 'hold the floor' --unit 1M --cap 1536K --floor 1025K true
DCA_SUMMARY=yes ends 125 'not 0 or 1' true

ends 0 '1m 64MiB 2M 500us 0 1' --unit 1m --cap=64MiB --floor 2M --idle 500us --wait 0 \
	--summary sh -c "echo \$DCA_UNIT \$DCA_CAP \$DCA_FLOOR \$DCA_IDLE \$DCA_WAIT \$DCA_SUMMARY"
ends 0 "$(realpath "$library")" cat /proc/self/maps
LD_PRELOAD=libm.so.6 ends 0 'libm.so.6:' printenv LD_PRELOAD

said=$("$dca_run" --mock "$program" usual 2>&1)
[[ $said == 'ok: usual' ]] || fail "dca-run --mock said: $said"
ends 0 'dca-run --depth N saves' --mock --summary "$program" usual

# The loader would split this folder's name in LD_PRELOAD.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/a b"
cp "$library" "$scratch/a b"
LD_LIBRARY_PATH="$scratch/a b" ends 0 "a b/${library##*/}" cat /proc/self/maps
