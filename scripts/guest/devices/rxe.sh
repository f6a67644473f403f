# shellcheck shell=bash
# Soft-RoCE, as rxe0. Its address has GID index 1.

add_device() {
	add_provider rxe
	add_modules crc32_generic rdma_rxe
	at_boot rdma link add rxe0 type rxe netdev dummy0
}
