#!/usr/bin/env bash
# What dca-run cannot serve safely passes through whole, works, and is counted.
# usage: passing.sh DEEP_ON_PROVIDER MLX5DV_IMPORTER HNSDV_IMPORTER
set -euo pipefail

program=$1 mlx5dv=$(realpath "$2") hnsdv=$(realpath "$3")
unset "${!DCA_@}" MLX5_SINGLE_THREADED LOAD LOOK_UP SYSFS
sysfs=$(mktemp -d)
trap 'rm -rf "$sysfs"' EXIT
mkdir "$sysfs/device"

fail() {
	echo "passing.sh: $*: $said" >&2
	exit 1
}

figure() {
	awk -v label="$1" 'index($0, label) { print $NF }' <<<"$said"
}

# run SCENARIO [VARIABLE=VALUE...]
run() {
	said=$(env "${@:2}" "$program" "$1" 2>&1) || fail "$*"
}

# counts LABEL SCENARIO [VARIABLE=VALUE...]: the summary has the deep QP there.
counts() {
	run "${@:2}" DCA_DEPTH=7 DCA_SUMMARY=1
	[[ $(figure "$1") == 1 && $(figure 'shallow enough') == 1 &&
		$(figure QPs) == 2 ]] || fail "$*"
}

served() {
	counts 'with a shallow send queue' "$@"
	[[ $(figure 'had to wait') -gt 0 ]] || fail "$*"
}

# passes REASON SCENARIO [VARIABLE=VALUE...]
passes() {
	counts "passed through: $1" "${@:2}"
	[[ $(figure requests) == 0 && $(figure 'entries saved') == 0 ]] || fail "$*"
}

# as_model PCI_ID: make $sysfs that of a device of Huawei's.
as_model() {
	echo "pci:v000019E5d0000$1sv000019E5sd00000000bc02sc00i00" >"$sysfs/device/modalias"
}

served usual
served usual MLX5_SINGLE_THREADED=0
passes single-threaded usual MLX5_SINGLE_THREADED=1
passes single-threaded single_threaded_cq
passes single-threaded thread_domain
passes single-threaded cq_in_domain
passes 'extended features' timestamps

passes 'direct verbs' usual LOAD="$mlx5dv"
passes 'direct verbs' usual LOOK_UP=mlx5dv_init_obj
as_model A228
passes 'direct verbs' usual LOAD="$hnsdv" SYSFS="$sysfs"
passes 'direct verbs' usual LOOK_UP=hnsdv_query_device SYSFS="$sysfs"

# Without a depth, the reason shows which models are taken for hns.
for model in A22{0..9} A22{A..F} A232; do
	as_model "$model"
	run usual LOAD="$hnsdv" SYSFS="$sysfs"
	case $model in
	A22[01BE] | A232) reason='not an hns device; dca-run --depth' ;;
	*) reason=$'the program calls hnsdv\n' ;;
	esac
	[[ $said == *"passed through: $reason"* ]] || fail "$model"
done
