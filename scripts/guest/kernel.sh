# shellcheck shell=bash
# Finds the guest's kernel. Source it after lib.sh.

kernel_cache=${XDG_CACHE_HOME:-$HOME/.cache}/libdca

kernel_package() {
	apt-cache depends linux-image-amd64 2>/dev/null |
		sed -n 's/^ *Depends: \(linux-image-[0-9].*\)/\1/p'
}

# unpack_kernel PACKAGE: download it into $kernel_root, without installing it.
unpack_kernel() {
	local partial=$kernel_root.partial

	echo "${0##*/}: downloading $1 into $kernel_cache" >&2
	rm -rf "$partial"
	mkdir "$partial"
	(cd "$partial" && apt-get download -qq -o APT::Sandbox::User=root "$1") ||
		die "cannot download $1; try apt-get update"
	dpkg -x "$partial"/*.deb "$partial"
	rm "$partial"/*.deb
	[ -e "$partial/lib" ] || ln -s usr/lib "$partial/lib"
	depmod -b "$partial" "$kernel_version"
	mv "$partial" "$kernel_root"
}

# need_kernel: set $kernel_version and $kernel_root, which holds boot/ and lib/.
need_kernel() {
	local package

	package=$(kernel_package) || true
	if [ -z "$package" ]; then
		as_root apt-get update -qq >&2
		package=$(kernel_package) || true
	fi
	[ -n "$package" ] || skip "apt offers no linux-image-amd64"

	kernel_version=${package#linux-image-}
	kernel_root=$kernel_cache/$package
	mkdir -p "$kernel_cache"
	{
		flock 9
		[ -d "$kernel_root" ] || unpack_kernel "$package"
	} 9>"$kernel_cache/lock"
}
