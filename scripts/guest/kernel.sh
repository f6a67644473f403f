# shellcheck shell=bash
# Finds the guest's kernel and builds modules for it. Source it after lib.sh.

kernel_cache=${XDG_CACHE_HOME:-$HOME/.cache}/libdca

# cached FOLDER COMMAND...: unless the folder exists, make it by running the
# command in an empty one. Of several scripts at once, one does the work.
cached() {
	local folder=$1

	shift
	mkdir -p "${folder%/*}"
	{
		flock 9
		[ ! -d "$folder" ] || return 0
		rm -rf "$folder.partial"
		mkdir "$folder.partial"
		(cd "$folder.partial" || exit; "$@")
		mv "$folder.partial" "$folder"
	} 9>"$folder.lock"
}

# unpack PACKAGE: download it into the current folder, without installing it.
unpack() {
	announce "will unpack $1 into $kernel_cache"
	apt-get download -qq -o APT::Sandbox::User=root "$1" ||
		die "cannot download $1; try apt-get update"
	dpkg -x ./*.deb .
	rm ./*.deb
}

unpack_kernel() {
	unpack "linux-image-$kernel_version"
	[ -e lib ] || ln -s usr/lib lib
	depmod -b . "$kernel_version"
}

# kernel_release SERIES: print the newest release that apt offers, if any.
kernel_release() {
	{ apt-cache depends linux-image-amd64 "linux-image-$1-amd64" 2>/dev/null || true; } |
		sed -n 's/^ *Depends: linux-image-\([0-9]\)/\1/p' |
		awk -v series="$1" '!found && (!series || index($0, series ".") == 1) { print; found = 1 }'
}

# need_kernel SERIES: set $kernel_version and $kernel_root, which holds boot/
# and lib/. An empty series is the distribution's default.
need_kernel() {
	kernel_version=$(kernel_release "$1")
	if [ -z "$kernel_version" ]; then
		apt_get update >&2
		kernel_version=$(kernel_release "$1")
	fi
	[ -n "$kernel_version" ] || skip "apt offers no linux-image${1:+-$1}-amd64"

	kernel_root=$kernel_cache/linux-image-$kernel_version
	cached "$kernel_root" unpack_kernel
}

# unpack_headers FOLDER: installing them could bring in a kernel for the host.
unpack_headers() {
	local package=linux-headers-$kernel_version name

	for name in "$package" $(apt-cache depends "$package" |
		sed -n 's/^ *Depends: \(linux-\(headers\|kbuild\)-\)/\1/p'); do
		unpack "$name"
	done
	sed -i "s|/usr/src/|$1&|" "usr/src/$package/Makefile"
}

# need_headers: name $headers the folder to give to make -C.
need_headers() {
	local folder=$kernel_cache/linux-headers-$kernel_version

	need_packages make gcc libelf1
	cached "$folder" unpack_headers "$folder"
	headers=$folder/usr/src/linux-headers-$kernel_version
}

# Kbuild writes beside its sources, and takes no path with a space.
# shellcheck disable=SC2154 # make_scratch sets it.
compile_module() {
	need_headers
	make_scratch
	cp -RL "$@" "$scratch"
	quietly make -j "$(nproc)" -C "$headers" M="$scratch/${1##*/}" \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules
	cp "$scratch/${1##*/}"/*.ko .
}

# need_module FOLDER...: build the module in the first folder, which may use the
# others, and name it $module. Paths are absolute. It is built again only when
# the sources or the kernel change.
need_module() {
	local folder sum

	sum=$(for folder; do
		(cd "$folder" && find -L . -type f -print0 | sort -z | xargs -0 sha256sum)
	done | sha256sum)
	folder=$kernel_cache/modules-$kernel_version/${sum:0:16}
	cached "$folder" compile_module "$@"
	# shellcheck disable=SC2034 # It is the result.
	module=$(echo "$folder"/*.ko)
}
