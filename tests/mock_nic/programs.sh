#!/usr/bin/env bash
# Unmodified programs run on the mock NIC, as an ordinary user.
# usage: programs.sh DCA_RUN MOCK_LIBRARY LIBDCA PORT_PROGRAM...
set -euo pipefail

dca_run=$1 mock=$2 libdca=$3
shift 3
unset "${!DCA_@}" LD_PRELOAD

# says PATTERN COMMAND...: it succeeds, with such a line and no violation.
says() {
	local said

	said=$("${@:2}" 2>&1) && grep -q "$1" <<<"$said" &&
		! grep -q '^mock0:' <<<"$said" && return
	echo "programs.sh: ${*:2}: $said" >&2
	exit 1
}

# Another user may not be able to read the build, so it gets a copy.
if [ "$(id -u)" -eq 0 ]; then
	copy=$(mktemp -d)
	trap 'rm -rf "$copy"' EXIT
	chmod 755 "$copy"
	ldd "$dca_run" "$@" | awk '$1 ~ /^libdca/ { print $3 }' |
		xargs cp -Lu -t "$copy" "$0" "$dca_run" "$@"
	cp "$mock" "$copy/mock"
	cp "$libdca" "$copy/libdca"
	programs=("${@##*/}")
	cd "$copy"
	LD_LIBRARY_PATH=$copy setpriv --reuid=65534 --regid=65534 --clear-groups \
		bash programs.sh ./dca-run mock libdca "${programs[@]/#/./}"
	exit
fi

if command -v ibv_devinfo >/dev/null; then
	says 'state:.*PORT_ACTIVE' "$dca_run" --mock ibv_devinfo -d mock0
	says 'GID\[  1\].*192.0.2.1' "$dca_run" --mock ibv_devinfo -v
	says 'transport:.*iWARP' "$dca_run" --mock=siw ibv_devinfo
else
	echo "not run: ibv_devinfo is not installed"
fi
for program; do
	for option in --mock --mock=mlx5 --mock=rxe; do
		says '^1280 messages arrived in order$' "$dca_run" "$option" "$program"
	done
done
if "$dca_run" --mock=mlx6 true 2>/dev/null; then
	echo "programs.sh: an unknown provider was taken" >&2
	exit 1
fi

# What is not asked for is not loaded, and libdca has nothing of it.
says '^0$' "$dca_run" awk '/mock-verbs/ { n++ } END { print n + 0 }' /proc/self/maps
says ' T dca_nic_stall' nm "$mock"
says '^0$' awk '/dca_+nic|mock-verbs| [Tt] ibv_open_device/ { n++ } END { print n + 0 }' \
	<(nm "$libdca" && readelf -d "$libdca")
