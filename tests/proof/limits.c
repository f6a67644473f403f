// SPDX-License-Identifier: BSD-2-Clause
/* Each stated limit, reached and then passed by one. It needs 2 GiB. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rig.h"

#define MAX_LEASES (1U << 24)
#define MAX_STRUCT_SIZE 4096
#define MAX_STATE_SIZE 4096
#define GENERATIONS 512

/* Quick means that it asked nothing of the device and kept no memory. */
#define require_quick_refusal(call, error)            \
	do {                                          \
		uint64_t regs = spy.calls[SPY_REG];   \
		long pages = mapped_pages;            \
                                                      \
		require_eq(call, error);              \
		require_eq(spy.calls[SPY_REG], regs); \
		require_eq(mapped_pages, pages);      \
	} while (0)

#define create_qp(qp, ...) \
	dca_qp_create(rig.pool, &SIZED(dca_qp_attr, __VA_ARGS__), qp)
#define open_pool(...) rig_open_pool(&SIZED(dca_pool_attr, __VA_ARGS__))

static void *allocate(size_t count, size_t size)
{
	void *array = calloc(count, size);

	require(array);
	return array;
}

static void depth(void)
{
	struct dca_slot *slots = allocate(DCA_MAX_DEPTH + 1, sizeof(*slots));
	struct dca_qp *qp;

	require_ok(open_pool());
	require_quick_refusal(create_qp(&qp, .send = { DCA_MAX_DEPTH + 1, 3 }),
			      -E2BIG);
	require_ok(create_qp(&qp, .send = { DCA_MAX_DEPTH, 3 }));
	require_quick_refusal(dca_qp_claim(qp, DCA_RING_SEND, DCA_MAX_DEPTH + 1,
					   slots),
			      -E2BIG);
	require_ok(dca_qp_claim(qp, DCA_RING_SEND, DCA_MAX_DEPTH, slots));
	require_quick_refusal(dca_qp_claim(qp, DCA_RING_SEND, 1, slots),
			      -ENOSPC);
	for (uint32_t i = 0; i < DCA_MAX_DEPTH; i++)
		require_eq((char *)slots[i].addr - (char *)slots[0].addr,
			   i / (PAGE / 3) * PAGE + i % (PAGE / 3) * 3);

	require_ok(dca_pool_complete(
		rig.pool, dca_qp_token(qp, DCA_RING_SEND, DCA_MAX_DEPTH - 1),
		NULL));
	require_eq(rig_stats().attached_bytes, 0);
	require_ok(dca_qp_destroy(qp));
	free(slots);
}

static void buffer_size(void)
{
	const struct dca_ring_attr full = { 1024, DCA_MAX_BUFFER_SIZE / 1024 };
	struct dca_qp *qp;

	require_ok(open_pool());
	require_quick_refusal(create_qp(&qp, .send = full, .recv = { 1, 1 }),
			      -E2BIG);
	require_ok(create_qp(&qp, .send = full, .recv = { 1, 1 },
			     .flags = DCA_QP_SPARSE));
	require_quick_refusal(dca_qp_attach(qp), -E2BIG);
	require_ok(dca_qp_destroy(qp));

	require_ok(create_qp(&qp, .send = full, .flags = DCA_QP_DIRECT));
	require_ok(dca_qp_attach(qp));
	require_eq(rig_stats().attached_bytes, DCA_MAX_BUFFER_SIZE);
	require_ok(dca_qp_destroy(qp));
}

static void unit_size(void)
{
	require_quick_refusal(open_pool(.unit_size = DCA_MAX_MEM_SIZE + 1),
			      -E2BIG);
	require_ok(open_pool(.unit_size = DCA_MAX_MEM_SIZE, .min_size = 1));
	require_eq(spy.registered, DCA_MAX_MEM_SIZE);
}

static void mem_size(void)
{
	struct dca_lease lease;
	struct dca_slot slot;
	struct dca_qp *qp;

	require_ok(open_pool());
	require_quick_refusal(dca_pool_grow(rig.pool, DCA_MAX_MEM_SIZE + 1),
			      -E2BIG);
	require_ok(dca_pool_grow(rig.pool, DCA_MAX_MEM_SIZE));

	require_quick_refusal(
		dca_lease_get(rig.pool, DCA_MAX_MEM_SIZE + 1, &lease), -E2BIG);
	require_ok(dca_lease_get(rig.pool, DCA_MAX_MEM_SIZE, &lease));
	((char *)lease.addr)[lease.length - 1] = 1;
	require_ok(dca_lease_put(rig.pool, lease.id));

	require_quick_refusal(create_qp(&qp,
					.send = { 2, DCA_MAX_MEM_SIZE + 1 },
					.flags = DCA_QP_SPARSE),
			      -E2BIG);
	require_ok(create_qp(&qp, .send = { 2, DCA_MAX_MEM_SIZE },
			     .flags = DCA_QP_SPARSE));
	require_ok(dca_qp_claim(qp, DCA_RING_SEND, 1, &slot));
	require(slot.addr == lease.addr && spy.growths == 1);
	require_ok(dca_qp_destroy(qp));
}

/* Nothing touches the memory, and the mock pins none. */
static void memory_of_the_machine(void)
{
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	uint64_t all = (uint64_t)sysconf(_SC_PHYS_PAGES) * page;
	uint32_t too_many = (uint32_t)(all / DCA_MAX_MEM_SIZE + 1);
	struct dca_slot *slots = allocate(too_many, sizeof(*slots));
	struct dca_qp *qp;

	require_quick_refusal(open_pool(.unit_size = page, .min_size = all + 1),
			      -E2BIG);
	require_quick_refusal(
		open_pool(.unit_size = page, .headroom_size = all + 1), -E2BIG);
	require_ok(open_pool(.unit_size = page, .min_size = all,
			     .headroom_size = all));
	require_eq(spy.registered, all);

	require_ok(create_qp(&qp, .send = { too_many, DCA_MAX_MEM_SIZE },
			     .flags = DCA_QP_SPARSE));
	require_quick_refusal(dca_qp_claim(qp, DCA_RING_SEND, too_many, slots),
			      -E2BIG);
	require_ok(dca_qp_claim(qp, DCA_RING_SEND, too_many - 1, slots));
	require_ok(dca_qp_destroy(qp));
	free(slots);
}

static void qps_in_a_pool(void)
{
	struct dca_qp **qps = allocate(DCA_MAX_QPS, sizeof(struct dca_qp *));
	struct dca_qp *qp;
	struct dca_slot slot;
	uint64_t user_data;

	require_ok(open_pool(.flags = DCA_POOL_SINGLE_THREADED));
	for (uint32_t i = 0; i < DCA_MAX_QPS; i++)
		require_ok(create_qp(&qps[i], .send = { 1, 1 }, .qp_num = i,
				     .user_data = i));
	require_quick_refusal(create_qp(&qp, .send = { 1, 1 }), -E2BIG);

	require_ok(dca_pool_find_qp(rig.pool, DCA_MAX_QP_NUM, &qp));
	require_ok(dca_qp_claim(qp, DCA_RING_SEND, 1, &slot));
	require_ok(dca_pool_complete(rig.pool,
				     dca_qp_token(qp, DCA_RING_SEND, slot.seq),
				     &user_data));
	require_eq(user_data, DCA_MAX_QPS - 1);

	require_ok(dca_qp_destroy(qps[0]));
	require_quick_refusal(create_qp(&qp, .send = { 1, 1 },
					.qp_num = DCA_MAX_QP_NUM + 1),
			      -EINVAL);
	require_ok(create_qp(&qps[0], .send = { 1, 1 }));
	for (uint32_t i = 0; i < DCA_MAX_QPS; i++)
		require_ok(dca_qp_destroy(qps[i]));
	free(qps);
}

static void leases_in_a_pool(void)
{
	uint64_t *ids = allocate(MAX_LEASES, sizeof(*ids));
	struct dca_lease lease;

	require_ok(open_pool(.unit_size = 256 * MIB,
			     .flags = DCA_POOL_SINGLE_THREADED));
	for (uint32_t i = 0; i < MAX_LEASES; i++) {
		require_ok(dca_lease_get(rig.pool, 1, &lease));
		ids[i] = lease.id;
	}
	require_quick_refusal(dca_lease_get(rig.pool, 1, &lease), -ENOMEM);
	require_quick_refusal(dca_lease_share(rig.pool, ids[0], &lease, NULL),
			      -ENOMEM);
	for (uint32_t i = 0; i < MAX_LEASES; i++)
		require_ok(dca_lease_put(rig.pool, ids[i]));
	free(ids);
}

static void resets_that_a_token_outlives(void)
{
	struct dca_qp *qp;
	uint64_t token;

	require_ok(open_pool());
	require_ok(create_qp(&qp, .send = { 1, 1 }));
	token = dca_qp_token(qp, DCA_RING_SEND, UINT32_MAX);
	for (uint32_t resets = 1; resets <= GENERATIONS; resets++) {
		require_ok(dca_qp_reset(qp));
		require_eq(dca_pool_complete(rig.pool, token, NULL),
			   resets < GENERATIONS ? -ESTALE : 0);
	}
	require_ok(dca_qp_destroy(qp));
}

static void struct_size(void)
{
	static const uint64_t sizes[] = { 7, 8, MAX_STRUCT_SIZE,
					  MAX_STRUCT_SIZE + 1 };
	static uint64_t any[MAX_STRUCT_SIZE / sizeof(uint64_t) + 1];

	for (size_t i = 0; i < LENGTH(sizes); i++) {
		int expected = sizes[i] % 8 ? -EINVAL : 0;

		memset(any, 0, sizeof(any));
		any[0] = sizes[i];
		require_eq(dca_pool_create(rig.backend, (void *)any, &rig.pool),
			   expected);
		if (expected)
			require_ok(open_pool());
		require_eq(dca_pool_query(rig.pool, (void *)any), expected);
		require_ok(dca_pool_destroy(rig.pool));
		rig.pool = NULL;
	}
}

static int create_placed_qp(uint32_t slot_size, size_t state_size)
{
	struct dca_qp_attr attr = SIZED(dca_qp_attr, .send = { 1, slot_size });
	char state[MAX_STATE_SIZE + 1];
	struct dca_qp *qp;
	int ret;

	/* To the hns backend, all ones is a QP that has no status bits. */
	memset(state, 0xff, sizeof(state));
	ret = dca_placed_qp_create(rig.pool, &attr, state, state_size, &qp);
	return ret ? ret : dca_qp_destroy(qp);
}

static void placed_sizes(void)
{
	require_ok(open_pool());
	require_quick_refusal(create_placed_qp(1, MAX_STATE_SIZE + 1), -EINVAL);
	require_quick_refusal(create_placed_qp(PAGE + 1, 0), -EINVAL);
	require_ok(create_placed_qp(PAGE, MAX_STATE_SIZE));
}

static void hns_rings(void)
{
	const uint32_t most = DCA_MAX_DEPTH, sges = PAGE / 16;
	struct dca_qp_attr attr = SIZED(dca_qp_attr);

	require_ok(dca_hns_fill_qp_rings(most, most, most, sges, &attr));
	require_eq(dca_hns_fill_qp_rings(most + 1, 0, 0, 0, &attr), -E2BIG);
	require_eq(dca_hns_fill_qp_rings(1, most + 1, 0, 0, &attr), -E2BIG);
	require_eq(dca_hns_fill_qp_rings(1, 0, most + 1, 1, &attr), -E2BIG);
	require_eq(dca_hns_fill_qp_rings(1, 0, 1, sges + 1, &attr), -E2BIG);
}

static void hns_status_qps(void)
{
	struct dca_hns_attr attr = hns_model_backend_attr(rig.kernel);
	struct dca_backend *backend;
	int fd = hns_model_fd(rig.kernel);

	attr.status_size = DCA_MAX_QPS / 4 + 16;
	attr.status = allocate(1, attr.status_size);
	attr.status_qps = DCA_MAX_QPS + 1;
	require_quick_refusal(dca_hns_backend_create_fd(fd, &attr, &backend),
			      -EINVAL);
	attr.status_qps--;
	require_ok(dca_hns_backend_create_fd(fd, &attr, &backend));
	require_ok(dca_backend_destroy(backend));
	free(attr.status);
}

int main(void)
{
	static const struct {
		void (*run)(void);
		enum rig_kind kind;
	} limits[] = {
		{ depth, RIG_MOCK },
		{ buffer_size, RIG_MOCK },
		{ unit_size, RIG_MOCK },
		{ mem_size, RIG_MOCK },
		{ memory_of_the_machine, RIG_MOCK },
		{ qps_in_a_pool, RIG_MOCK },
		{ leases_in_a_pool, RIG_MOCK },
		{ resets_that_a_token_outlives, RIG_MOCK },
		{ struct_size, RIG_MOCK },
		{ placed_sizes, RIG_HNS },
		{ hns_rings, RIG_HNS },
		{ hns_status_qps, RIG_HNS },
	};

	for (size_t i = 0; i < LENGTH(limits); i++) {
		require_ok(rig_open_device(limits[i].kind, 0));
		limits[i].run();
		rig_close();
	}
	return 0;
}
