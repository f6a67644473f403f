#!/bin/sh
# Runs verbs_program on an hns device, real or not, through stock libhns and
# through dca-run, which must be on PATH. Given DCA, it goes on after a failure.
# usage: any_device.sh VERBS_PROGRAM
set -u

program=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
patience=300
status=0

# check TITLE COMMAND...: what it prints is shown only if it fails; what it writes
# to $work/figure, always.
check() {
	title=$1
	shift
	: >"$work/figure"
	if "$@" >"$work/log" 2>&1; then
		echo "ok: $title"
	else
		cat "$work/log"
		echo "FAILED: $title"
		status=1
	fi
	cat "$work/figure"
}

# shellcheck disable=SC2317 # check calls what follows.
{
	stock() {
		timeout "$patience" "$program" stock "$1" >"$work/stock"
	}

	# dca SCENARIO [OPTION...]: fails too if the device passed through.
	dca() {
		scenario=$1
		shift
		timeout "$patience" dca-run --summary "$@" "$program" dca "$scenario" \
			>"$work/dca" 2>"$work/said"
		result=$?
		cat "$work/said"
		[ "$result" -eq 0 ] && said ': summary$'
	}

	said() {
		grep -q "$1" "$work/said"
	}

	same_errors() {
		stock errors && dca errors && diff -u "$work/stock" "$work/dca"
	}

	pins_an_eighth() {
		stock many && dca many || return
		echo "  KiB pinned: $(cat "$work/dca"), against $(cat "$work/stock") on stock libhns" \
			>"$work/figure"
		said 'could detach  *400$' &&
			[ $((8 * $(cat "$work/dca"))) -le "$(cat "$work/stock")" ]
	}

	ends_tails() {
		dca tails && said 'left full  *1$' && said 'tails ended  *[1-9]'
	}

	waits_at_cap() {
		dca cap --cap 64K --wait 60s && said 'waited for pages  *[1-9]' &&
			said 'pinned for rings  *65536$'
	}

	bounds_losses() {
		dca losses && said 'static rings, to bound a loss  *[1-9]'
	}

	gives_reasons() {
		dca refusals && said 'no QPs of any type but RC' && said 'no XRC' &&
			said 'no memory windows' && said 'no ibv_wr_\* calls' &&
			said 'no moderation'
	}
}

check 'the device opens with DCA' dca sizes
[ $status -eq 0 ] || exit $status
check 'every opcode, on stock libhns' stock opcodes
check 'every opcode' dca opcodes
check 'errors end as on stock libhns' same_errors
check '400 QPs pin at most an eighth, and resume in mid-ring' pins_an_eighth
check 'unsignaled tails end, and unfinished sends do not' ends_tails
check 'posts wait at the cap' waits_at_cap
check 'pages that the kernel loses are bounded' bounds_losses
check 'idle QPs detach while others come and go' dca churn
check 'what the driver lacks is refused with a reason' gives_reasons
check 'a forked child leaves its parent alone' dca fork --floor 1M
exit $status
