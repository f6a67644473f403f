# shellcheck shell=bash
# Soft-iWARP, as siw0. It connects only through rdma_cm.
# shellcheck disable=SC2154 # kernel.sh sets the variables.

# Debian builds no siw, so it comes from the source of the guest's kernel.
unpack_siw() {
	local name=linux-source-${kernel_version%.*}

	unpack "$name"
	tar -xf "usr/src/$name.tar.xz" --strip-components=4 \
		"$name/drivers/infiniband/sw/siw"
	rm -r usr
	sed -i 's/[$](CONFIG_RDMA_SIW)/m/' siw/Makefile
}

add_device() {
	local source=$kernel_cache/siw-$kernel_version

	need_packages xz-utils
	cached "$source" unpack_siw
	need_module "$source/siw"
	add_provider siw
	add_modules crc32c_generic "$module"
	at_boot rdma link add siw0 type siw netdev dummy0
}
