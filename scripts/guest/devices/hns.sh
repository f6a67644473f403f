# shellcheck shell=bash
# A stand-in for HiSilicon's HIP09, as hns_0. Its address has GID index 1.
# shellcheck disable=SC2154 # lib.sh and kernel.sh set the variables.

add_device() {
	need_module "$top"/tests/hns/{module,standin}
	add_provider hns
	add_modules "$module"
}
