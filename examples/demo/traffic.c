// SPDX-License-Identifier: BSD-2-Clause
#include <libdca/mock_nic.h>
#include <libdca/verbs.h>

#include "../verbs/must.h"
#include "traffic.h"

#define REAL_DEPTH 7
#define RECEIVES 256
#define POLL_BATCH 256

/* One end of a connection. An even one asks, and the next one answers. */
static struct end {
	struct ibv_qp *real;
	struct dca_verbs_qp *qp;
	uint32_t sent, received;
} * ends;

static const struct options *settings;
static struct ibv_pd *pd;
static struct ibv_cq *real_cq;
static struct dca_backend *backend;
static struct dca_pool *pool;
static struct dca_verbs_cq *cq;
static struct dca_verbs_srq *srq;
static struct traffic_totals totals;
static uint32_t next_connection;
static uint64_t awaited; /* Completions, of sends and of receives. */

/* Both ends derive a message from its sender and its number alone. */
static uint32_t write_message(uint64_t sender, uint32_t number, uint8_t *bytes)
{
	uint64_t seed = ((sender << 32 | number) + 1) * 0x9e3779b97f4a7c15ULL;
	uint32_t length = (uint32_t)(seed >> 32) % settings->size + 1;

	for (uint32_t i = 0; i < length; i++)
		bytes[i] = (uint8_t)((seed + i * (seed | 1)) >> 56);
	return length;
}

/* The bytes lie on the stack: nothing is registered for them here. */
static void send_from(uint64_t sender)
{
	uint8_t bytes[LONGEST_MESSAGE];
	struct end *end = &ends[sender];
	struct ibv_sge sge = { (uintptr_t)bytes,
			       write_message(sender, end->sent++, bytes), 0 };
	struct ibv_send_wr *bad,
		wr = { .sg_list = &sge,
		       .num_sge = 1,
		       .opcode = IBV_WR_SEND,
		       .send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED };

	must(dca_verbs_post_send(end->qp, &wr, &bad), "post");
	awaited += 2;
}

static void take_message(const struct ibv_wc *wc)
{
	uint8_t expected[LONGEST_MESSAGE];
	struct dca_lease lease;
	uint64_t receiver;
	uint32_t length;

	must(dca_verbs_cq_find_qp(cq, wc->qp_num, &receiver), "find the QP");
	must(dca_lease_find(pool, wc->wr_id, &lease), "find the lease");
	length = write_message(receiver ^ 1, ends[receiver].received++,
			       expected);
	if (wc->byte_len != length || memcmp(lease.addr, expected, length) != 0)
		errx(EXIT_FAILURE, "QP %u got a wrong message", wc->qp_num);
	must(dca_lease_put(pool, lease.id), "put");
	totals.messages++;
	totals.bytes += length;
	if (receiver % 2)
		send_from(receiver);
}

void traffic_send(uint32_t count)
{
	while (count--) {
		uint32_t more =
			next_connection % LONGEST_CHAIN % settings->depth;

		do
			send_from(2 * (uint64_t)next_connection);
		while (more--);
		next_connection = (next_connection + 1) % settings->connections;
	}
}

bool traffic_poll(void)
{
	struct ibv_wc wcs[POLL_BATCH];
	int count = dca_verbs_poll_cq(cq, POLL_BATCH, wcs);

	must(count < 0 ? count : 0, "poll");
	for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++, awaited--) {
		if (wc->status)
			errx(EXIT_FAILURE, "%s", ibv_wc_status_str(wc->status));
		if (wc->opcode == IBV_WC_RECV)
			take_message(wc);
	}
	return awaited;
}

static void open_end(uint64_t index)
{
	struct ibv_qp_init_attr init = { .send_cq = real_cq,
					 .recv_cq = real_cq,
					 .srq = dca_verbs_srq_handle(srq),
					 .cap = { REAL_DEPTH, 0, 1, 0, 0 },
					 .qp_type = IBV_QPT_RC };
	const struct dca_verbs_qp_attr attr = { .struct_size = sizeof(attr),
						.user_data = index,
						.depth = settings->depth };
	struct end *end = &ends[index];

	end->real = must_get(ibv_create_qp(pd, &init), "ibv_create_qp");
	must(dca_verbs_qp_create(cq, end->real, &attr, &end->qp), "wrap a QP");
}

struct dca_pool *traffic_open(const struct options *options)
{
	/* Each line of the chart is long enough for idle memory to be noticed. */
	const struct dca_pool_attr pool_attr = {
		.struct_size = sizeof(pool_attr),
		.idle_ns = options->step_ms * UINT64_C(1000000)
	};
	const struct dca_verbs_srq_attr srq_attr = {
		.struct_size = sizeof(srq_attr),
		.buffer_size = options->size,
		.max_posted = RECEIVES
	};
	struct ibv_device **list = must_get(ibv_get_device_list(NULL), "list");
	struct ibv_context *context = must_get(ibv_open_device(*list), "open");
	uint32_t count = 2 * options->connections;
	/* Room for every send that is signaled, and as much again for libdca. */
	int cq_size = (int)(2 * (count * LONGEST_CHAIN + RECEIVES));

	ibv_free_device_list(list);
	settings = options;
	ends = must_get(calloc(count, sizeof(*ends)), "calloc");
	pd = must_get(ibv_alloc_pd(context), "ibv_alloc_pd");
	real_cq =
		must_get(ibv_create_cq(context, cq_size, NULL, NULL, 0), "CQ");
	must(dca_verbs_backend_create(pd, NULL, &backend), "create a backend");
	must(dca_pool_create(backend, &pool_attr, &pool), "create a pool");
	must(dca_verbs_cq_create(pool, real_cq, NULL, &cq), "wrap the CQ");
	must(dca_verbs_srq_create(pool, &srq_attr, &srq), "create an SRQ");
	for (uint32_t i = 0; i < count; i += 2) {
		open_end(i);
		open_end(i + 1);
		must(dca_nic_connect(ends[i].real, ends[i + 1].real),
		     "connect");
	}
	return pool;
}

struct traffic_totals traffic_close(void)
{
	struct ibv_context *context = pd->context;

	for (uint32_t i = 0; i < 2 * settings->connections; i++) {
		must(dca_verbs_qp_destroy(ends[i].qp), "unwrap a QP");
		must(ibv_destroy_qp(ends[i].real), "ibv_destroy_qp");
	}
	free(ends);
	must(dca_verbs_srq_destroy(srq), "destroy the SRQ");
	must(dca_verbs_cq_destroy(cq), "unwrap the CQ");
	must(dca_pool_destroy(pool), "destroy the pool");
	must(dca_backend_destroy(backend), "destroy the backend");
	must(ibv_close_device(context), "ibv_close_device");
	return totals;
}
