// SPDX-License-Identifier: BSD-2-Clause
/* The caller's own memory, and one pool on two PDs. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "loopback.h"

#define LENGTH 3000

static void send_lease(struct pair pair, const struct dca_lease *lease,
		       uint32_t lkey)
{
	const struct ibv_send_wr wr = { .opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED };

	post_receive(pair.far);
	post_rdma(pair.near, wr,
		  (struct ibv_sge){ (uintptr_t)lease->addr, LENGTH, lkey },
		  NULL, 0);
}

START_TEST(one_lease_is_sent_through_two_pds)
{
	struct ibv_pd *pds[] = { net.pd, ibv_alloc_pd(net.pd->context) };
	const struct dca_verbs_attr attr = { .struct_size = sizeof(attr),
					     .more_pd_count = 1,
					     .more_pds = &pds[1] };
	struct dca_lease lease;
	uint32_t keys[2];

	reopen(&attr);
	lease = get_lease(LENGTH);
	for (uint32_t i = 0; i < 2; i++) {
		struct pair pair = connect_pair_on(pds[i]);

		assert_ok(dca_verbs_lkey(pool, lease.lkey, i, &keys[i]));
		fill(lease.addr, LENGTH, i);
		send_lease(pair, &lease, keys[i]);
		await_success();
		await_success();
		assert_filled(net.sink_bytes, LENGTH, i);
		destroy_pair(pair);
	}
	ck_assert_uint_ne(keys[0], keys[1]);
	printf("two PDs: %d KiB registered, VmPin +%d KiB\n",
	       (int)(pool_stats().registered_bytes / KIB),
	       (int)(pinned_bytes() / KIB));
	ck_assert_uint_eq(pinned_bytes(), 2 * pool_stats().registered_bytes);

	assert_ok(dca_lease_put(pool, lease.id));
	close_all();
	assert_ok(ibv_dealloc_pd(pds[1]));
}
END_TEST

/* A file that holds one mem. */
struct own_file {
	int fd;
	uint8_t *addr;
	int registrations;
};

static int map_file(void *context, size_t length, void **addr)
{
	struct own_file *file = context;

	if (file->addr || ftruncate(file->fd, (off_t)length))
		return -ENOMEM;
	*addr = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd,
		     0);
	ck_assert_ptr_ne(*addr, MAP_FAILED);
	file->addr = *addr;
	return 0;
}

static void unmap_file(void *context, void *addr, size_t length)
{
	((struct own_file *)context)->addr = NULL;
	assert_ok(munmap(addr, length));
}

static struct ibv_mr *register_file(void *context, struct ibv_pd *pd,
				    void *addr, size_t length, uint32_t access)
{
	((struct own_file *)context)->registrations++;
	return ibv_reg_mr(pd, addr, length, access);
}

START_TEST(a_memfd_moves_checked_data_through_a_window)
{
	struct own_file file = { .fd = memfd_create("pool", 0) };
	const struct dca_verbs_attr attr = { .struct_size = sizeof(attr),
					     .context = &file,
					     .map = map_file,
					     .unmap = unmap_file,
					     .reg = _i ? register_file : NULL };
	struct pair pair = connect_pair();
	uint8_t in_file[LENGTH];
	struct dca_lease lease;
	uint32_t rkey;

	reopen(&attr);
	open_windows((struct dca_windows_attr){ 0 });
	lease = get_lease(LENGTH);
	rkey = expose(pair.near, &lease, READ_WRITE).bind_mw.rkey;
	peer_moves(pair, IBV_WR_RDMA_READ, &lease, rkey, 1);
	peer_moves(pair, IBV_WR_RDMA_WRITE, &lease, rkey, 2);
	ck_assert_int_eq(pread(file.fd, in_file, LENGTH,
			       (uint8_t *)lease.addr - file.addr),
			 LENGTH);
	assert_filled(in_file, LENGTH, 2);

	assert_ok(dca_lease_put(pool, lease.id));
	assert_ok(dca_windows_drop_qp(windows, pair.near));
	destroy_pair(pair);
	close_all();
	ck_assert_ptr_null(file.addr);
	ck_assert_int_eq(file.registrations, _i);
	assert_ok(close(file.fd));
}
END_TEST

void add_two_pd_tests(TCase *tests)
{
	tcase_add_test(tests, one_lease_is_sent_through_two_pds);
}

void add_memfd_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_memfd_moves_checked_data_through_a_window,
			    0, 2);
}
