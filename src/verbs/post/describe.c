// SPDX-License-Identifier: BSD-2-Clause
/* Making a record stand for a request that the device cannot take as it is. */
#include "take.h"

/* IBV_WR_ATOMIC_WRITE, which older headers lack. */
#define LAST_OPCODE 15

/* Copies what a request points to, behind where dca__copy_entries() may put those. */
static void *keep(const struct dca_verbs_qp *qp, struct record *request,
		  const void *bytes, size_t size)
{
	size_t entry_bytes = qp->max_entries * sizeof(struct ibv_sge);
	char *extra = dca__record_extra(request, entry_bytes + size);

	return extra ? memcpy(extra + entry_bytes, bytes, size) : NULL;
}

int dca__describe_rare(struct dca_verbs_qp *qp, struct record *request,
		       const struct ibv_send_wr *callers, bool now)
{
	struct ibv_send_wr *wr = &request->wr;

	if (fetches(wr->opcode) && wr->send_flags & IBV_SEND_INLINE)
		return -EINVAL;
	if (wr->opcode == IBV_WR_RDMA_READ && qp->reads_lag) {
		request->flags |= MAY_LAG;
		add_signal(qp->cq, wr);
	}
	/* An exposure waits for the completion of its bind or invalidation. */
	if (request->flags & HIDDEN)
		add_signal(qp->cq, wr);
	if (wr->opcode >= IBV_WR_BIND_MW)
		memcpy(&wr->bind_mw, &callers->bind_mw,
		       sizeof(*wr) - USUAL_WR_SIZE);
	if (now)
		return 0;
	/* The provider would refuse it only once that fails the QP. */
	if (!uses_pool(qp) && qp->real->qp_type == IBV_QPT_RC &&
	    (wr->opcode == IBV_WR_TSO || wr->opcode > LAST_OPCODE))
		return -EINVAL;
	if (wr->opcode == IBV_WR_TSO && wr->tso.hdr_sz &&
	    !(wr->tso.hdr = keep(qp, request, wr->tso.hdr, wr->tso.hdr_sz)))
		return -ENOMEM;
	/* A provider reads the window's old key, which the caller now replaces. */
	if (wr->opcode == IBV_WR_BIND_MW && wr->bind_mw.mw &&
	    !(wr->bind_mw.mw =
		      keep(qp, request, wr->bind_mw.mw, sizeof(struct ibv_mw))))
		return -ENOMEM;
	return 0;
}

static int keep_inline(struct dca_verbs_qp *qp, struct record *request,
		       uint64_t length)
{
	struct ibv_send_wr *wr = &request->wr;
	char *to;

	if (length > qp->max_inline ||
	    (uint32_t)wr->num_sge > qp->max_entries ||
	    wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_TSO)
		return -EINVAL;
	to = dca__record_extra(request, (size_t)length);
	if (!to)
		return -ENOMEM;
	request->entries[0] =
		(struct ibv_sge){ (uintptr_t)to, (uint32_t)length, 0 };
	gather(to, wr);
	wr->sg_list = request->entries;
	wr->num_sge = 1;
	return NO_COPY;
}

int dca__prepare_copy(struct dca_verbs_qp *qp, struct record *request,
		      uint64_t length)
{
	if (!length) {
		request->wr.send_flags &= ~(unsigned int)IBV_SEND_INLINE;
		request->wr.num_sge = 0;
		return NO_COPY;
	}
	if (!uses_pool(qp))
		return keep_inline(qp, request, length);
	if (!qp->may_copy)
		return -EOPNOTSUPP;
	return length > DCA_MAX_MEM_SIZE ?
		       -E2BIG :
		       dca__record_borrow(qp, request, (uint32_t)length);
}

int dca__copy_entries(struct record *request)
{
	struct ibv_send_wr *wr = &request->wr;
	struct ibv_sge *entries = request->entries;

	if ((size_t)wr->num_sge > ARRAY_SIZE(request->entries))
		entries = dca__record_extra(request, (size_t)wr->num_sge *
							     sizeof(*entries));
	if (!entries)
		return -ENOMEM;
	for (int i = 0; i < wr->num_sge; i++)
		entries[i] = wr->sg_list[i];
	wr->sg_list = entries;
	return 0;
}
