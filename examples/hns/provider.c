// SPDX-License-Identifier: BSD-2-Clause
#include <endian.h>
#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#include "provider.h"

#define SGES_IN_WQE 2U
#define OWNER_BIT (1U << 7)
#define SIGNALED_BIT (1U << 8)

struct wire_sge {
	uint32_t length;
	uint32_t lkey;
	uint64_t addr;
};

/*
 * Little-endian. The header's owner bit and QP number are where DCA needs them.
 * The rest is this example's own, where a provider would write its usual WQE.
 */
struct wire_wqe {
	uint32_t header;
	uint32_t sge_count;
	uint32_t unused[6];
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

int provider_create_qp(const struct provider *provider, uint32_t max_sends,
		       uint32_t max_sges, struct provider_qp *qp)
{
	struct dca_hns_qp_attr reply = { .struct_size = sizeof(reply) };
	struct dca_qp_attr attr = { .struct_size = sizeof(attr),
				    .user_data = (uintptr_t)qp };
	int ret;

	if (max_sges > PROVIDER_MAX_SGES || max_sends > DCA_MAX_DEPTH)
		return -E2BIG;
	ret = dca_hns_fill_qp_rings(max_sends, max_sends * extended(max_sges),
				    0, 0, &attr);
	if (ret)
		return ret;

	*qp = (struct provider_qp){ .provider = provider,
				    .depth = attr.send.depth,
				    .max_sges = max_sges };
	qp->requests = calloc(qp->depth, sizeof(*qp->requests));
	if (!qp->requests)
		return -ENOMEM;
	ret = provider->device->create_qp(provider->context, &attr, &reply);
	if (ret)
		goto err_free;
	ret = dca_hns_qp_create(provider->pool, &attr, &reply, &qp->rings);
	if (ret)
		goto err_destroy;
	qp->handle = reply.handle;
	qp->qp_num = attr.qp_num;
	return 0;

err_destroy:
	provider->device->destroy_qp(provider->context, reply.handle);
err_free:
	free(qp->requests);
	return ret;
}

int provider_modify_qp(struct provider_qp *qp, enum provider_state state)
{
	const struct provider *provider = qp->provider;
	uint32_t dcan;
	int ret;

	/* The kernel is about to hand the QP's pages and bits to others. */
	if (state == PROVIDER_ERR || state == PROVIDER_RESET)
		dca_qp_quiesce(qp->rings);
	ret = provider->device->modify_qp(provider->context, qp->handle, state,
					  &dcan);
	if (ret)
		return ret;
	qp->state = state;

	if (state == PROVIDER_RESET)
		return dca_qp_reset(qp->rings);
	if (state == PROVIDER_RTR) {
		while ((ret = dca_hns_qp_set_dcan(qp->rings, dcan)) == -EAGAIN)
			sched_yield();
	}
	return ret;
}

int provider_destroy_qp(struct provider_qp *qp)
{
	const struct provider *provider = qp->provider;
	int ret;

	dca_qp_quiesce(qp->rings);
	ret = provider->device->destroy_qp(provider->context, qp->handle);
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

int provider_post_send(struct provider_qp *qp, const struct provider_send *send)
{
	struct dca_slot slot, sge_slots[PROVIDER_MAX_SGES];
	struct wire_wqe *wqe;
	int ret;

	if (qp->state != PROVIDER_RTS || send->sge_count > qp->max_sges)
		return -EINVAL;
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
	qp->requests[slot.seq % qp->depth] = (struct provider_request){
		.wr_id = send->wr_id,
		.send_seq = slot.seq,
		.sge_seq = dca_qp_last_seq(qp->rings, DCA_RING_SGE),
	};

	/* Neighbouring SGEs may lie in different mems: use each one's slot. */
	wqe = slot.addr;
	for (uint32_t i = 0; i < send->sge_count; i++)
		write_sge(i < SGES_IN_WQE ? &wqe->sges[i] :
					    sge_slots[i - SGES_IN_WQE].addr,
			  &send->sges[i]);
	wqe->sge_count = htole32(send->sge_count);
	/* Last, as it hands the WQE over. Hardware needs a DMA barrier here. */
	__atomic_store_n(&wqe->header,
			 htole32(header_of(qp, slot.seq, send->signaled)),
			 __ATOMIC_RELEASE);
	qp->provider->device->ring_doorbell(qp->provider->context, qp->handle,
					    slot.seq + 1);
	return 0;
}

int provider_poll_cq(const struct provider *provider,
		     struct provider_completion *completion)
{
	const struct provider_request *request;
	struct provider_cqe cqe;
	struct provider_qp *qp;
	struct dca_qp *rings;
	int ret;

	ret = provider->device->next_cqe(provider->context, &cqe);
	if (!ret)
		ret = dca_pool_find_qp(provider->pool, cqe.qp_num, &rings);
	if (ret)
		return ret;
	qp = (struct provider_qp *)(uintptr_t)dca_qp_user_data(rings);
	request = &qp->requests[cqe.wqe_index % qp->depth];

	/* The QP has gone to ERR by itself, and lost its pages. */
	if (cqe.status && qp->state != PROVIDER_ERR) {
		dca_qp_quiesce(rings);
		qp->state = PROVIDER_ERR;
	}
	*completion = (struct provider_completion){
		.qp = qp,
		.wr_id = request->wr_id,
		.status = cqe.status,
		.vendor_data = cqe.vendor_data,
	};
	/* These retire the unsignaled requests before it too. */
	if (extended(qp->max_sges))
		ret = dca_qp_complete(rings, DCA_RING_SGE, request->sge_seq);
	return ret ? ret :
		     dca_qp_complete(rings, DCA_RING_SEND, request->send_seq);
}
