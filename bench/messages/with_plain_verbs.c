// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each endpoint has a registered ring to send from, and receives are fixed
 * buffers. Nothing is accounted for, so this is the least that a message costs.
 */
#include "../../examples/verbs/port/pairs.h"
#include "workload.h"

#define DEPTH LONGEST_BURST

struct plain {
	struct session session;
	struct ibv_srq *srq; /* NULL if receives are private */
	struct ibv_cq *cqs[2];
	struct ibv_mr *rings, *buffers;
	uint32_t slot_size;
	struct ibv_qp *qps[ENDPOINTS];
	uint8_t heads[ENDPOINTS];
	struct ibv_send_wr wrs[LONGEST_BURST];
	struct ibv_sge sges[LONGEST_BURST];
};

static always_inline uint8_t *buffer_at(const struct plain *plain,
					uint64_t index)
{
	return (uint8_t *)plain->buffers->addr +
	       index * plain->session.kind.buffer_size;
}

static always_inline void post_buffer(struct plain *plain, uint64_t index)
{
	struct ibv_sge sge = { (uintptr_t)buffer_at(plain, index),
			       plain->session.kind.buffer_size,
			       plain->buffers->lkey };
	struct ibv_recv_wr *bad, wr = { index, NULL, &sge, 1 };

	require(!(plain->srq ?
			  ibv_post_srq_recv(plain->srq, &wr, &bad) :
			  ibv_post_recv(plain->qps[index / PRIVATE_RECEIVES],
					&wr, &bad)),
		"posting a receive");
}

static struct session *open_plain(struct ibv_pd *pd, const struct kind *kind)
{
	struct plain *plain = session_open(sizeof(*plain), pd, kind);
	const uint32_t receives = kind->has_private_receives ?
					  ENDPOINTS * PRIVATE_RECEIVES :
					  SHARED_RECEIVES;
	struct ibv_srq_init_attr shared = { .attr = { receives, 1, 0 } };
	struct ibv_qp_init_attr init = { .cap = { DEPTH, PRIVATE_RECEIVES, 1, 1,
						  kind->inline_size } };

	plain->slot_size = kind->length ? kind->length : BUFFER_SIZE;
	plain->rings = create_region(pd, ENDPOINTS * DEPTH * plain->slot_size);
	plain->buffers = create_region(pd, receives * kind->buffer_size);
	if (!kind->has_private_receives)
		plain->srq = must_get(ibv_create_srq(pd, &shared), "SRQ");
	for (int i = 0; i <= kind->has_two_cqs; i++)
		init.recv_cq = plain->cqs[i] = create_cq(pd, CQ_SIZE);
	init.send_cq = plain->cqs[0];
	init.srq = plain->srq;
	create_endpoints(pd, &init, plain->qps);
	for (uint32_t i = 0; i < receives; i++)
		post_buffer(plain, i);
	for (uint32_t i = 0; i < kind->burst; i++) {
		const bool ends_post = !kind->chains || i == kind->burst - 1;

		plain->sges[i].lkey = kind->source == REGISTERED ?
					      plain->session.text->lkey :
					      plain->rings->lkey;
		plain->wrs[i] = (struct ibv_send_wr){
			.next = ends_post ? NULL : &plain->wrs[i + 1],
			.sg_list = &plain->sges[i],
			.num_sge = 1,
			.opcode = IBV_WR_SEND,
			.send_flags = ends_post ? IBV_SEND_SIGNALED : 0,
		};
	}
	return &plain->session;
}

static always_inline void send_burst(struct session *session, uint32_t endpoint)
{
	struct plain *plain = (struct plain *)session;
	struct ibv_qp *qp = plain->qps[endpoint];
	struct ibv_send_wr *bad;

	for (uint32_t i = 0; i < session->kind.burst; i++) {
		const uint32_t length = next_length(session);
		const bool fits = length <= session->kind.inline_size;
		struct ibv_send_wr *wr = &plain->wrs[i];
		uint8_t *bytes = session->text->addr;

		if (fits || session->kind.source == REGISTERED) {
			stamp(session, bytes, length);
		} else {
			const size_t slot = endpoint * DEPTH +
					    plain->heads[endpoint]++ % DEPTH;

			bytes = (uint8_t *)plain->rings->addr +
				slot * plain->slot_size;
			compose(session, bytes, length);
		}
		wr->sg_list->addr = (uintptr_t)bytes;
		wr->sg_list->length = length;
		wr->send_flags = (wr->send_flags & IBV_SEND_SIGNALED) |
				 (fits ? IBV_SEND_INLINE : 0);
		if (!session->kind.chains)
			require(!ibv_post_send(qp, wr, &bad), "a post");
	}
	if (session->kind.chains)
		require(!ibv_post_send(qp, plain->wrs, &bad), "a chain");
}

static always_inline void poll_one(struct plain *plain, struct ibv_cq *cq)
{
	struct ibv_wc batch[2 * POLL_BATCH];
	const int count = ibv_poll_cq(cq, (int)ARRAY_SIZE(batch), batch);

	for (const struct ibv_wc *wc = batch; wc < batch + count; wc++) {
		require(!wc->status, "a completion");
		if (!(wc->opcode & IBV_WC_RECV))
			continue;
		consume(&plain->session, buffer_at(plain, wc->wr_id),
			wc->byte_len);
		post_buffer(plain, wc->wr_id);
	}
}

static always_inline void progress(struct session *session)
{
	struct plain *plain = (struct plain *)session;

	poll_one(plain, plain->cqs[0]);
	if (plain->cqs[1])
		poll_one(plain, plain->cqs[1]);
}

static void exchange(struct session *session, uint32_t messages)
{
	exchange_with(session, messages, send_burst, progress);
}

static void close_plain(struct session *session)
{
	struct plain *plain = (struct plain *)session;

	for (uint32_t i = 0; i < ENDPOINTS; i++)
		must(ibv_destroy_qp(plain->qps[i]), "QP");
	if (plain->srq)
		must(ibv_destroy_srq(plain->srq), "SRQ");
	for (int i = 0; i <= session->kind.has_two_cqs; i++)
		must(ibv_destroy_cq(plain->cqs[i]), "CQ");
	free_region(plain->rings);
	free_region(plain->buffers);
	session_close(session);
}

const struct transport with_plain_verbs = { "plain verbs", open_plain, exchange,
					    progress, close_plain };
