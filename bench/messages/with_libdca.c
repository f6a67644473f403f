// SPDX-License-Identifier: BSD-2-Clause
/* A default pool, which is thread-safe, over shallow real queues. */
#include <libdca/dca.h>
#include <libdca/verbs.h>

#include "../../examples/verbs/port/pairs.h"
#include "workload.h"

#define REAL_DEPTH 8
#define DEPTH 64

struct ours {
	struct session session;
	struct dca_backend *backend;
	struct dca_pool *pool;
	struct dca_verbs_srq *srq;
	/* The second is NULL unless receives have a CQ of their own. */
	struct dca_verbs_cq *cqs[2];
	struct dca_verbs_qp *qps[ENDPOINTS];
	struct ibv_send_wr wrs[LONGEST_BURST];
	struct ibv_sge sges[LONGEST_BURST][2];
	struct ibv_cq *real_cqs[2];
	struct ibv_qp *real_qps[ENDPOINTS];
};

/* As a program would, it fills in once what is the same for each request. */
static void prepare_requests(struct ours *ours)
{
	static const unsigned int flags[] = {
		[UNREGISTERED] = IBV_SEND_INLINE,
		[REGISTERED] = IBV_SEND_SIGNALED,
		[IN_PLACE] = 0,
	};
	const struct kind *kind = &ours->session.kind;
	const struct ibv_mr *text = ours->session.text;

	for (uint32_t i = 0; i < kind->burst; i++) {
		ours->sges[i][0] = (struct ibv_sge){
			(uintptr_t)text->addr + i * kind->length,
			kind->has_header ? HEADER_SIZE : kind->length,
			text->lkey
		};
		ours->sges[i][1] =
			(struct ibv_sge){ (uintptr_t)text->addr + BUFFER_SIZE,
					  kind->length - HEADER_SIZE,
					  text->lkey };
		ours->wrs[i] = (struct ibv_send_wr){
			.sg_list = ours->sges[i],
			.num_sge = 1 + kind->has_header,
			.opcode = IBV_WR_SEND,
			.send_flags = flags[kind->source],
		};
		if (kind->chains && i)
			ours->wrs[i - 1].next = &ours->wrs[i];
	}
}

static struct session *open_ours(struct ibv_pd *pd, const struct kind *kind)
{
	struct ours *ours = session_open(sizeof(*ours), pd, kind);
	const struct dca_verbs_srq_attr srq_attr = {
		.struct_size = sizeof(srq_attr),
		.buffer_size = kind->buffer_size,
		.min_posted = SHARED_RECEIVES,
		.max_posted = SHARED_RECEIVES,
	};
	struct dca_verbs_qp_attr attr = { .struct_size = sizeof(attr),
					  .depth = DEPTH };
	struct ibv_qp_init_attr init = {
		.cap = { .max_send_wr = REAL_DEPTH,
			 .max_send_sge = 2,
			 .max_inline_data = kind->inline_size },
	};

	must(dca_verbs_backend_create(pd, NULL, &ours->backend), "backend");
	must(dca_pool_create(ours->backend, NULL, &ours->pool), "pool");
	for (int i = 0; i <= kind->has_two_cqs; i++) {
		init.recv_cq = ours->real_cqs[i] = create_cq(pd, CQ_SIZE);
		must(dca_verbs_cq_create(ours->pool, init.recv_cq, NULL,
					 &ours->cqs[i]),
		     "CQ");
	}
	init.send_cq = ours->real_cqs[0];
	if (kind->has_private_receives) {
		init.cap.max_recv_wr = PRIVATE_RECEIVES;
		init.cap.max_recv_sge = 1;
		attr.receive_size = kind->buffer_size;
	} else {
		must(dca_verbs_srq_create(ours->pool, &srq_attr, &ours->srq),
		     "SRQ");
		init.srq = dca_verbs_srq_handle(ours->srq);
	}
	create_endpoints(pd, &init, ours->real_qps);
	for (uint32_t i = 0; i < ENDPOINTS; i++) {
		attr.user_data = i;
		must(dca_verbs_qp_create(ours->cqs[0], ours->real_qps[i], &attr,
					 &ours->qps[i]),
		     "QP");
	}
	prepare_requests(ours);
	return &ours->session;
}

static always_inline void send_burst(struct session *session, uint32_t endpoint)
{
	struct ours *ours = (struct ours *)session;
	struct dca_verbs_qp *qp = ours->qps[endpoint];
	struct ibv_send_wr *bad;

	for (uint32_t i = 0; i < session->kind.burst; i++) {
		const uint32_t length = next_length(session);
		struct ibv_sge *sge = ours->sges[i];

		if (session->kind.source == IN_PLACE) {
			require(!dca_verbs_reserve(qp, length, sge), "reserve");
			compose(session, (void *)(uintptr_t)sge->addr, length);
		} else {
			if (!session->kind.has_header)
				sge->length = length;
			stamp(session, (void *)(uintptr_t)sge->addr, length);
		}
		if (!session->kind.chains)
			require(!dca_verbs_post_send(qp, &ours->wrs[i], &bad),
				"a post");
	}
	if (session->kind.chains)
		require(!dca_verbs_post_send(qp, ours->wrs, &bad), "a chain");
}

static always_inline void poll_one(struct ours *ours, struct dca_verbs_cq *cq)
{
	struct ibv_wc batch[POLL_BATCH];
	const int count = dca_verbs_poll_cq(cq, POLL_BATCH, batch);

	require(count >= 0, "a poll");
	for (const struct ibv_wc *wc = batch; wc < batch + count; wc++) {
		struct dca_lease lease;

		require(!wc->status, "a completion");
		if (!(wc->opcode & IBV_WC_RECV))
			continue;
		require(!dca_lease_find(ours->pool, wc->wr_id, &lease), "find");
		consume(&ours->session, lease.addr, wc->byte_len);
		require(!dca_lease_put(ours->pool, lease.id), "put");
	}
}

static always_inline void progress(struct session *session)
{
	struct ours *ours = (struct ours *)session;

	poll_one(ours, ours->cqs[0]);
	if (ours->cqs[1])
		poll_one(ours, ours->cqs[1]);
}

static void exchange(struct session *session, uint32_t messages)
{
	exchange_with(session, messages, send_burst, progress);
}

static void close_ours(struct session *session)
{
	struct ours *ours = (struct ours *)session;

	for (uint32_t i = 0; i < ENDPOINTS; i++) {
		must(dca_verbs_qp_destroy(ours->qps[i]), "QP");
		must(ibv_destroy_qp(ours->real_qps[i]), "real QP");
	}
	if (ours->srq)
		must(dca_verbs_srq_destroy(ours->srq), "SRQ");
	for (int i = 0; i <= session->kind.has_two_cqs; i++) {
		must(dca_verbs_cq_destroy(ours->cqs[i]), "CQ");
		must(ibv_destroy_cq(ours->real_cqs[i]), "real CQ");
	}
	must(dca_pool_destroy(ours->pool), "pool");
	must(dca_backend_destroy(ours->backend), "backend");
	session_close(session);
}

const struct transport with_libdca = { "libdca", open_ours, exchange, progress,
				       close_ours };
