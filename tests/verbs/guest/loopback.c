// SPDX-License-Identifier: BSD-2-Clause
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cases.h"
#include "loopback.h"
#include "runner.h"

/*
 * siw's provider in rdma-core 44 refuses a queue that is mapped at an offset of
 * exactly 576 KiB. A first queue that is larger covers that offset.
 */
#define CQ_SIZE 32767
#define NOBODY 65534

struct loopback net;

static struct ibv_mw *(*real_alloc_mw)(struct ibv_pd *pd,
				       enum ibv_mw_type type);

struct ibv_mr *__real_ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr,
				       size_t length, uint64_t iova,
				       unsigned int access);

struct ibv_mr *__wrap_ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr,
				       size_t length, uint64_t iova,
				       unsigned int access)
{
	net.reg_mr_calls++;
	return __real_ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

static struct ibv_mw *count_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	net.alloc_mw_calls++;
	return real_alloc_mw(pd, type);
}

uint64_t pinned_bytes(void)
{
	return proc_bytes("/proc/self/status", "VmPin:") - net.pinned_at_start;
}

uint64_t resident_bytes(void)
{
	return proc_bytes("/proc/self/smaps_rollup", "Rss:");
}

/* Root is exempt from RLIMIT_MEMLOCK, and users are not root. */
static void become_a_user(void)
{
	const struct rlimit memlock = { 64 * MIB, 64 * MIB };

	assert_ok(setrlimit(RLIMIT_MEMLOCK, &memlock));
	assert_ok(setuid(NOBODY));
}

static void setup(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;

	ck_assert_msg(devices && devices[0], "run this with scripts/vm");
	become_a_user();
	context = ibv_open_device(devices[0]);
	ibv_free_device_list(devices);
	ck_assert_ptr_nonnull(context);
	real_alloc_mw = context->ops.alloc_mw;
	context->ops.alloc_mw = count_alloc_mw;

	net = (struct loopback){
		.pd = ibv_alloc_pd(context),
		.cq = ibv_create_cq(context, CQ_SIZE, NULL, NULL, 0),
		.sink_bytes = mmap(NULL, SINK_SIZE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	};
	ck_assert(net.pd && net.cq && net.sink_bytes != MAP_FAILED);
	net.sink = ibv_reg_mr(net.pd, net.sink_bytes, SINK_SIZE,
			      IBV_ACCESS_LOCAL_WRITE | READ_WRITE);
	ck_assert_ptr_nonnull(net.sink);
	net.pinned_at_start = pinned_bytes();

	assert_ok(dca_verbs_backend_create(net.pd, NULL, &backend));
	net.reg_mr_calls = net.alloc_mw_calls = 0;
	pool = new_pool((struct dca_pool_attr){ 0 });
}

/* So every test shows that nothing stays pinned and the PD can be freed. */
static void teardown(void)
{
	struct ibv_context *context = net.pd->context;

	close_all();
	ck_assert_uint_eq(pinned_bytes(), 0);
	assert_ok(ibv_dereg_mr(net.sink));
	assert_ok(munmap(net.sink_bytes, SINK_SIZE));
	assert_ok(ibv_destroy_cq(net.cq));
	assert_ok(ibv_dealloc_pd(net.pd));
	assert_ok(ibv_close_device(context));
}

static struct ibv_qp *create_qp(struct ibv_pd *pd)
{
	struct ibv_qp_init_attr init = {
		.send_cq = net.cq,
		.recv_cq = net.cq,
		.cap = { .max_send_wr = QUEUE_DEPTH,
			 .max_recv_wr = 1,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	ck_assert_ptr_nonnull(qp);
	return qp;
}

struct pair connect_pair_on(struct ibv_pd *pd)
{
	struct pair pair = { create_qp(pd), create_qp(net.pd) };

	connect_qps(pair);
	return pair;
}

struct pair connect_pair(void)
{
	return connect_pair_on(net.pd);
}

void destroy_pair(struct pair pair)
{
	assert_ok(ibv_destroy_qp(pair.near));
	assert_ok(ibv_destroy_qp(pair.far));
}

void post(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *refused;

	assert_ok(ibv_post_send(qp, wr, &refused));
}

void post_rdma(struct ibv_qp *qp, struct ibv_send_wr wr, struct ibv_sge local,
	       const void *remote, uint32_t rkey)
{
	wr.sg_list = &local;
	wr.num_sge = 1;
	wr.wr.rdma.remote_addr = (uintptr_t)remote;
	wr.wr.rdma.rkey = rkey;
	post(qp, &wr);
}

void post_slot(struct ibv_qp *qp, const struct dca_slot *slot, uint32_t length)
{
	const struct ibv_send_wr wr = { .wr_id = slot->seq,
					.opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED };

	post_rdma(qp, wr,
		  (struct ibv_sge){ (uintptr_t)slot->addr, length, slot->lkey },
		  NULL, 0);
}

void post_receive(struct ibv_qp *qp)
{
	struct ibv_sge sge = { (uintptr_t)net.sink_bytes, SINK_SIZE,
			       net.sink->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *refused;

	assert_ok(ibv_post_recv(qp, &wr, &refused));
}

struct ibv_wc await(void)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(net.cq, 1, &wc)))
		sched_yield();
	assert_ok(count - 1);
	return wc;
}

struct ibv_wc await_success(void)
{
	struct ibv_wc wc = await();

	assert_ok(wc.status);
	return wc;
}

enum ibv_wc_status peer_access(struct ibv_qp *qp, enum ibv_wr_opcode opcode,
			       const void *remote, size_t length, uint32_t rkey)
{
	const struct ibv_send_wr wr = { .opcode = opcode,
					.send_flags = IBV_SEND_SIGNALED };
	const struct ibv_sge local = { (uintptr_t)net.sink_bytes,
				       (uint32_t)length, net.sink->lkey };

	post_rdma(qp, wr, local, remote, rkey);
	return await().status;
}

void complete_next(void)
{
	struct ibv_wc wc = await_success();

	assert_ok(dca_windows_complete(windows, wc.wr_id, wc.status));
}

struct ibv_send_wr expose(struct ibv_qp *qp, const struct dca_lease *lease,
			  uint32_t access)
{
	struct ibv_send_wr bind;

	assert_ok(dca_windows_expose(windows, qp, lease->id, access, &bind));
	post(qp, &bind);
	complete_next();
	return bind;
}

void peer_moves(struct pair pair, enum ibv_wr_opcode opcode,
		const struct dca_lease *lease, uint32_t rkey, uint32_t seed)
{
	bool reads = opcode == IBV_WR_RDMA_READ;

	fill(reads ? lease->addr : net.sink_bytes, lease->length, seed);
	ck_assert_int_eq(peer_access(pair.far, opcode, lease->addr,
				     lease->length, rkey),
			 IBV_WC_SUCCESS);
	assert_filled(reads ? net.sink_bytes : lease->addr, lease->length,
		      seed);
}

struct dca_qp *new_ring(struct dca_pool *from, struct dca_qp_attr attr)
{
	struct dca_qp *ring;

	attr.struct_size = sizeof(attr);
	assert_ok(dca_qp_create(from, &attr, &ring));
	return ring;
}

static uint8_t next_byte(uint32_t *state)
{
	*state = *state * 1664525 + 1013904223;
	return (uint8_t)(*state >> 24);
}

void fill(void *bytes, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)bytes)[i] = next_byte(&seed);
}

void assert_filled(const void *bytes, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++) {
		if (((const uint8_t *)bytes)[i] != next_byte(&seed))
			ck_abort_msg("byte %zu of %zu is wrong", i, length);
	}
}

Suite *test_suite(void)
{
	/* The tags are the kinds of guest that can run the case. */
	static const struct tagged_case cases[] = {
		{ "lifecycle", "rxe", add_lifecycle_tests },
		{ "traffic", "rxe", add_traffic_tests },
		{ "exposure", "rxe", add_exposure_tests },
		{ "memlock", "rxe", add_memlock_tests },
		{ "memfd", "rxe", add_memfd_tests },
		{ "two PDs", "rxe siw", add_two_pd_tests },
		{ "iwarp", "siw", add_iwarp_tests },
		{ "iwarp traffic", "siw", add_iwarp_traffic_tests },
		{ "load", "rxe siw", add_load_tests },
		{ "srq", "rxe", add_srq_tests },
		{ "heavy load", "rxe+once", add_heavy_load_tests },
		{ "rest", "rxe+once", add_rest_tests },
	};
	Suite *suite = suite_create("guest");

	/* The guest as a whole has a time limit. */
	add_cases(suite, cases, sizeof(cases) / sizeof(*cases), setup,
		  teardown);
	return suite;
}

bool is_iwarp(void)
{
	return net.pd->context->device->transport_type == IBV_TRANSPORT_IWARP;
}

void reopen(const struct dca_verbs_attr *attr)
{
	close_all();
	assert_ok(dca_verbs_backend_create(net.pd, attr, &backend));
	pool = new_pool((struct dca_pool_attr){ 0 });
}
