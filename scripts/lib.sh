# shellcheck shell=bash
# Shared by the scripts in this folder. Source it; do not run it.

set -euo pipefail

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_root=${DCA_BUILD_ROOT:-$top/build}

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# skip REASON: end a suite that cannot run on this machine.
skip() {
	echo "${0##*/}: skipped: $*" >&2
	exit 77
}

# announce TEXT: tell the user now, even if this script's output goes to a log.
announce() {
	echo "${0##*/}: $*" >&2
	[ -t 2 ] || { echo "${0##*/}: $*" >/dev/tty; } 2>/dev/null || true
}

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# apt_get ARGUMENT...: suites may run side by side, and apt would refuse one.
apt_get() {
	as_root flock -o /var/lib/apt env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq "$@"
}

# need_packages NAME...: install the Debian packages that are missing.
# With DCA_NO_INSTALL set, name them and fail instead.
need_packages() {
	local name missing=()

	if ! command -v apt-get >/dev/null; then
		echo "${0##*/}: needs the equivalent of Debian's $*" >&2
		return
	fi
	for name; do
		dpkg-query -W -f '${db:Status-Status}\n' "$name" 2>/dev/null |
			grep -qx installed || missing+=("$name")
	done
	[ ${#missing[@]} -gt 0 ] || return 0

	[ -z "${DCA_NO_INSTALL:-}" ] || die "needs the Debian packages ${missing[*]}"
	announce "will install as root, with what they depend on: ${missing[*]}"
	apt_get update >&2
	apt_get install -y -o DPkg::Lock::Timeout=300 --no-install-recommends \
		"${missing[@]}" >/dev/null
}

# need_build_tools [NAME...]: what every build needs, and these too.
need_build_tools() {
	need_packages gcc libc6-dev meson ninja-build pkgconf "$@"
}

# need_test_tools [NAME...]: what a build of everything needs, and these too.
need_test_tools() {
	need_build_tools check ibverbs-utils libjansson-dev libibverbs-dev librdmacm-dev "$@"
}

# configure NAME [MESON OPTION...]: set up $build_root/NAME, and name it $build.
configure() {
	local again=() log

	build=$build_root/$1
	shift
	# Look again for dependencies that were missing the last time.
	[ ! -e "$build/build.ninja" ] || again=(--reconfigure)
	log=$(meson setup "${again[@]}" "$@" "$build" "$top" 2>&1) ||
		die "$log"
}

# compile [TARGET...]: build in $build, quietly unless it fails.
compile() {
	local log

	log=$(ninja -C "$build" "$@" 2>&1) || die "$log"
}

# quietly COMMAND...: show its output only if it fails.
quietly() {
	local log

	log=$("$@" 2>&1) || die "$log"$'\n'"failed: $*"
}

# make_scratch: name $scratch a folder outside the checkout, removed at exit.
make_scratch() {
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
}

# snapshot FOLDER: make a git repository of the files as they are now.
snapshot() {
	git init -q -b main "$1"
	git -C "$1" --work-tree="$top" add -A
	git -C "$1" -c user.name=snapshot -c user.email=snapshot@libdca.invalid \
		-c commit.gpgsign=false commit -qm Snapshot
	git -C "$1" reset -q --hard
}

# exports LIBRARY: list what a shared library exports, without versions.
exports() {
	nm -D --defined-only "$1" |
		awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | LC_ALL=C sort
}

# same_addresses COMMAND...: run it without address randomization if allowed.
# The sanitizers of Debian 12 cannot cope with the wider range of new kernels.
same_addresses() {
	if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

# first_block LANGUAGE PAGE: print that code block of a Markdown page.
first_block() {
	awk -v language="$1" '/^```/ && inside { exit }
		inside
		$0 == "```" language { inside = 1 }' "$2"
}
