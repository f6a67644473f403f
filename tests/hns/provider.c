// SPDX-License-Identifier: BSD-2-Clause
#include <endian.h>
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "provider.h"

#define SGES_IN_WQE 2U
#define OWNER_BIT (1U << 7)
#define SIGNALED_BIT (1U << 8)
#define SGE_COUNT_SHIFT 24

struct wire_sge {
	uint32_t length;
	uint32_t lkey;
	uint64_t addr;
};

/* A send, in the little-endian words of docs/hns-datapath.md. */
struct wire_wqe {
	uint32_t header;
	uint32_t length;
	uint32_t immediate;
	uint32_t sge_count;
	uint32_t first_ext_sge;
	uint32_t remote[3];
	struct wire_sge sges[SGES_IN_WQE];
};

struct provider_request {
	uint64_t wr_id;
	uint32_t send_seq;
	uint32_t sge_seq; /* The newest extended SGE so far, its own or not. */
};

static uint32_t extended(uint32_t sges)
{
	return sges > SGES_IN_WQE ? sges - SGES_IN_WQE : 0;
}

int provider_create_qp(struct dca_pool *pool, uint32_t max_sends,
		       uint32_t max_sges, struct provider_qp *qp)
{
	struct dca_hns_qp_attr reply = { .struct_size = sizeof(reply) };
	struct dca_qp_attr attr = { .struct_size = sizeof(attr),
				    .user_data = (uintptr_t)qp };
	struct hns_model_qp created;
	int ret;

	ret = dca_hns_fill_qp_rings(max_sends, max_sends * extended(max_sges),
				    0, 0, &attr);
	if (!ret)
		ret = rig_create_qp(attr.send.depth, max_sges, &created);
	if (ret)
		return ret;
	attr.qp_num = created.qp_num;
	reply.handle = created.handle;
	reply.cap_flags = created.cap_flags;
	*qp = (struct provider_qp){
		.requests = calloc(attr.send.depth, sizeof(*qp->requests)),
		.handle = created.handle,
		.qp_num = created.qp_num,
		.depth = attr.send.depth,
		.sge_depth = attr.sge.depth,
		.max_sges = max_sges,
	};
	ret = qp->requests ?
		      dca_hns_qp_create(pool, &attr, &reply, &qp->rings) :
		      -ENOMEM;
	if (ret) {
		rig_destroy_qp(created.handle);
		free(qp->requests);
	}
	return ret;
}

int provider_modify_qp(struct provider_qp *qp, enum standin_state state)
{
	uint32_t dcan;
	int ret;

	/* The kernel is about to hand the QP's pages and bits to others. */
	if (state == STANDIN_ERR || state == STANDIN_RESET)
		dca_qp_quiesce(qp->rings);
	ret = rig_modify_qp(qp->handle, state, &dcan);
	if (ret)
		return ret;
	qp->state = state;

	if (state == STANDIN_RESET) {
		qp->head = 0;
		return dca_qp_reset(qp->rings);
	}
	if (state == STANDIN_RTR) {
		while ((ret = dca_hns_qp_set_dcan(qp->rings, dcan)) == -EAGAIN)
			sched_yield();
	}
	return ret;
}

int provider_destroy_qp(struct provider_qp *qp)
{
	int ret;

	dca_qp_quiesce(qp->rings);
	ret = rig_destroy_qp(qp->handle);
	/* EIO: the device has gone, and the kernel's QP with it. */
	if (ret && ret != -EIO)
		return ret;
	free(qp->requests);
	return dca_qp_destroy(qp->rings);
}

static void write_sge(struct wire_sge *to, const struct provider_sge *sge)
{
	to->length = htole32(sge->length);
	to->lkey = htole32(sge->lkey);
	to->addr = htole64((uintptr_t)sge->addr);
}

/* Pages come unzeroed from other QPs, so each WQE names its QP. */
static uint32_t header_of(const struct provider_qp *qp, uint32_t seq,
			  bool signaled)
{
	return (qp->qp_num & 3) << 5 | (qp->qp_num >> 2 & 0x3ffff) << 13 |
	       (seq & qp->depth ? 0 : OWNER_BIT) |
	       (signaled ? SIGNALED_BIT : 0);
}

static void write_wqe(const struct provider_qp *qp,
		      const struct provider_send *send,
		      const struct dca_slot *slot,
		      const struct dca_slot *sge_slots)
{
	const uint32_t count = send->sge_count;
	struct wire_wqe *wqe = slot->addr;
	uint32_t length = 0;

	/* Neighbouring SGEs may lie in different mems: use each one's slot. */
	for (uint32_t i = 0; i < count; i++) {
		write_sge(i < SGES_IN_WQE ? &wqe->sges[i] :
					    sge_slots[i - SGES_IN_WQE].addr,
			  &send->sges[i]);
		length += send->sges[i].length;
	}
	wqe->length = htole32(length);
	wqe->immediate = 0;
	wqe->sge_count = htole32(count << SGE_COUNT_SHIFT);
	wqe->first_ext_sge =
		htole32(extended(count) ? sge_slots->seq % qp->sge_depth : 0);
	memset(wqe->remote, 0, sizeof(wqe->remote));
	/* Last, as it hands the WQE over. */
	__atomic_store_n(&wqe->header,
			 htole32(header_of(qp, slot->seq, send->signaled)),
			 __ATOMIC_RELEASE);
}

/* ERR has taken the pages, so there is no WQE: only a longer way to flush. */
static int post_to_flush(struct provider_qp *qp, uint64_t wr_id)
{
	qp->requests[qp->head++ % qp->depth].wr_id = wr_id;
	rig_doorbell(qp->handle, qp->head);
	return provider_modify_qp(qp, STANDIN_ERR);
}

int provider_post_send(struct provider_qp *qp, const struct provider_send *send)
{
	struct dca_slot slot, sge_slots[PROVIDER_MAX_SGES];
	int ret;

	if (qp->state < STANDIN_RTS || send->sge_count > qp->max_sges)
		return -EINVAL;
	if (qp->state == STANDIN_ERR)
		return post_to_flush(qp, send->wr_id);
	ret = dca_qp_claim(qp->rings, DCA_RING_SEND, 1, &slot);
	if (ret)
		return ret;
	if (extended(send->sge_count)) {
		ret = dca_qp_claim(qp->rings, DCA_RING_SGE,
				   extended(send->sge_count), sge_slots);
		if (ret) {
			dca_qp_cancel(qp->rings, DCA_RING_SEND, 1);
			return ret;
		}
	}
	qp->requests[qp->head++ % qp->depth] = (struct provider_request){
		.wr_id = send->wr_id,
		.send_seq = slot.seq,
		.sge_seq = dca_qp_last_seq(qp->rings, DCA_RING_SGE),
	};
	write_wqe(qp, send, &slot, sge_slots);
	rig_doorbell(qp->handle, qp->head);
	return 0;
}

int provider_poll_cq(struct dca_pool *pool,
		     struct provider_completion *completion)
{
	const struct provider_request *request;
	struct standin_cqe cqe;
	struct provider_qp *qp;
	struct dca_qp *rings;
	int ret;

	ret = rig_poll(&cqe);
	if (!ret)
		ret = dca_pool_find_qp(pool, cqe.qp_num, &rings);
	if (ret)
		return ret;
	qp = (struct provider_qp *)(uintptr_t)dca_qp_user_data(rings);
	request = &qp->requests[cqe.wqe_index % qp->depth];
	*completion = (struct provider_completion){
		.qp = qp,
		.wr_id = request->wr_id,
		.status = cqe.status,
		.digest = cqe.digest,
	};

	if (qp->state == STANDIN_ERR)
		return 0;
	/* The device has only stopped. This frees the pages, and flushes. */
	if (cqe.status != STANDIN_CQE_OK && cqe.status != STANDIN_CQE_GENERAL)
		return provider_modify_qp(qp, STANDIN_ERR);
	/* These retire the unsignaled requests before it too. */
	if (qp->sge_depth)
		ret = dca_qp_complete(rings, DCA_RING_SGE, request->sge_seq);
	return ret ? ret :
		     dca_qp_complete(rings, DCA_RING_SEND, request->send_seq);
}
