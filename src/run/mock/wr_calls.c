// SPDX-License-Identifier: BSD-2-Clause
/* The ibv_wr_*() calls. They build an ordinary chain, which completing posts. */
#include <stdlib.h>
#include <string.h>

#include "verbs.h"

struct draft {
	struct list node;
	struct ibv_send_wr wr;
	struct ibv_sge sges[NIC_MAX_SGE];
	uint8_t bytes[NIC_MAX_INLINE];
};

static struct nic_qp *from_ex(struct ibv_qp_ex *ex)
{
	return container_of(ex, struct nic_qp, ex);
}

/* The one that the setters apply to. NULL once the batch has failed. */
static struct draft *newest(struct nic_qp *qp)
{
	if (!qp->draft_error && list_empty(&qp->drafts))
		qp->draft_error = EINVAL;
	return qp->draft_error ?
		       NULL :
		       container_of(qp->drafts.prev, struct draft, node);
}

static void add(struct ibv_qp_ex *ex, struct ibv_send_wr wr)
{
	struct draft *draft = malloc(sizeof(*draft));
	struct nic_qp *qp = from_ex(ex);

	if (!draft) {
		qp->draft_error = ENOMEM;
		return;
	}
	draft->wr = wr;
	draft->wr.wr_id = ex->wr_id;
	draft->wr.send_flags = ex->wr_flags & ~(unsigned int)IBV_SEND_INLINE;
	draft->wr.sg_list = draft->sges;
	if (!list_empty(&qp->drafts))
		container_of(qp->drafts.prev, struct draft, node)->wr.next =
			&draft->wr;
	list_add_tail(&qp->drafts, &draft->node);
}

static void compare_and_swap(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr,
			     uint64_t compare, uint64_t swap)
{
	add(qp,
	    (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
				  .wr.atomic = { addr, compare, swap, rkey } });
}

static void fetch_and_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr,
			  uint64_t value)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
				      .wr.atomic = { addr, value, 0, rkey } });
}

static void bind_window(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey,
			const struct ibv_mw_bind_info *info)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_BIND_MW,
				      .bind_mw = { mw, rkey, *info } });
}

static void invalidate(struct ibv_qp_ex *qp, uint32_t rkey)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_LOCAL_INV,
				      .invalidate_rkey = rkey });
}

static void rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_READ,
				      .wr.rdma = { addr, rkey } });
}

static void rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE,
				      .wr.rdma = { addr, rkey } });
}

static void rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr,
			   __be32 imm_data)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
				      .imm_data = imm_data,
				      .wr.rdma = { addr, rkey } });
}

static void send_plain(struct ibv_qp_ex *qp)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
}

static void send_imm(struct ibv_qp_ex *qp, __be32 imm_data)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_IMM,
				      .imm_data = imm_data });
}

static void send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	add(qp, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_INV,
				      .invalidate_rkey = rkey });
}

static void set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah,
			uint32_t qp_num, uint32_t qkey)
{
	struct draft *draft = newest(from_ex(qp));

	if (!draft)
		return;
	draft->wr.wr.ud.ah = ah;
	draft->wr.wr.ud.remote_qpn = qp_num;
	draft->wr.wr.ud.remote_qkey = qkey;
}

static void set_inline_list(struct ibv_qp_ex *qp, size_t count,
			    const struct ibv_data_buf *buffers)
{
	struct draft *draft = newest(from_ex(qp));
	uint32_t length = 0;

	if (!draft)
		return;
	for (size_t i = 0; i < count; i++) {
		if (buffers[i].length > sizeof(draft->bytes) - length) {
			from_ex(qp)->draft_error = EINVAL;
			return;
		}
		if (buffers[i].length)
			memcpy(draft->bytes + length, buffers[i].addr,
			       buffers[i].length);
		length += (uint32_t)buffers[i].length;
	}
	draft->sges[0] = (struct ibv_sge){ (uintptr_t)draft->bytes, length, 0 };
	draft->wr.num_sge = 1;
	draft->wr.send_flags |= IBV_SEND_INLINE;
}

static void set_inline(struct ibv_qp_ex *qp, void *addr, size_t length)
{
	set_inline_list(qp, 1, &(struct ibv_data_buf){ addr, length });
}

static void set_sge_list(struct ibv_qp_ex *qp, size_t count,
			 const struct ibv_sge *sges)
{
	struct draft *draft = newest(from_ex(qp));

	if (!draft)
		return;
	if (count > NIC_MAX_SGE) {
		from_ex(qp)->draft_error = EINVAL;
		return;
	}
	for (size_t i = 0; i < count; i++)
		draft->sges[i] = sges[i];
	draft->wr.num_sge = (int)count;
}

static void set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr,
		    uint32_t length)
{
	set_sge_list(qp, 1, &(struct ibv_sge){ addr, length, lkey });
}

static void start_batch(struct ibv_qp_ex *qp)
{
	pthread_mutex_lock(&qp->qp_base.mutex);
}

static void end_batch(struct ibv_qp_ex *ex)
{
	struct nic_qp *qp = from_ex(ex);

	list_for_each_safe(node, &qp->drafts)
		free(container_of(node, struct draft, node));
	list_init(&qp->drafts);
	qp->draft_error = 0;
	pthread_mutex_unlock(&ex->qp_base.mutex);
}

static int post_batch(struct ibv_qp_ex *ex)
{
	struct nic_qp *qp = from_ex(ex);
	int ret = qp->draft_error;

	if (!ret && !list_empty(&qp->drafts))
		ret = dca__nic_post_all(
			qp, &list_first(&qp->drafts, struct draft, node)->wr);
	end_batch(ex);
	return ret;
}

void dca__nic_add_wr_calls(struct nic_qp *qp)
{
	struct ibv_qp_ex *ex = &qp->ex;

	qp->has_wr_calls = true;
	list_init(&qp->drafts);
	ex->wr_atomic_cmp_swp = compare_and_swap;
	ex->wr_atomic_fetch_add = fetch_and_add;
	ex->wr_bind_mw = bind_window;
	ex->wr_local_inv = invalidate;
	ex->wr_rdma_read = rdma_read;
	ex->wr_rdma_write = rdma_write;
	ex->wr_rdma_write_imm = rdma_write_imm;
	ex->wr_send = send_plain;
	ex->wr_send_imm = send_imm;
	ex->wr_send_inv = send_inv;
	ex->wr_set_ud_addr = set_ud_addr;
	ex->wr_set_inline_data = set_inline;
	ex->wr_set_inline_data_list = set_inline_list;
	ex->wr_set_sge = set_sge;
	ex->wr_set_sge_list = set_sge_list;
	ex->wr_start = start_batch;
	ex->wr_complete = post_batch;
	ex->wr_abort = end_batch;
}

void dca__nic_restore_wr_complete(struct nic_qp *qp)
{
	/* A needless store would race with a thread that is building. */
	if (qp->has_wr_calls && qp->ex.wr_complete != post_batch)
		qp->ex.wr_complete = post_batch;
}

VERB struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return to_qp(qp)->has_wr_calls ? &to_qp(qp)->ex : NULL;
}
