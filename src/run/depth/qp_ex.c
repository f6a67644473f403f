// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "post.h"
#include "qp_ex.h"

/* A QP at rest keeps no larger buffer than this. */
#define KEPT_BYTES 2048

/* A request, followed by its SGEs, and then by its inline bytes if it has any. */
struct draft {
	struct ibv_send_wr wr;
	size_t size; /* Up to the next draft. */
	struct ibv_sge sges[];
};

/*
 * The mutex is held from ibv_wr_start() until the batch is posted or aborted. It is
 * recursive, as that thread may change the QP's state meanwhile.
 */
struct batch {
	pthread_mutex_t mutex;
	char *drafts; /* It moves as it grows, so pointers are set at the end. */
	size_t room, used;
	size_t last; /* The offset of the newest draft. */
	uint32_t count;
	int error; /* The first, which fails the whole batch. */
	/* Written in place of a draft after it. */
	struct ibv_send_wr discarded;
};

#define EMPTY_BATCH \
	((struct batch){ .mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP })

struct batch *dca__depth_batch_new(void)
{
	struct batch *batch = malloc(sizeof(*batch));

	if (batch)
		*batch = EMPTY_BATCH;
	return batch;
}

void dca__depth_batch_free(struct batch *batch)
{
	if (batch)
		free(batch->drafts);
	free(batch);
}

static struct draft *draft_at(const struct batch *batch, size_t offset)
{
	return (void *)(batch->drafts + offset);
}

static void fail(struct batch *batch, int error)
{
	if (!batch->error)
		batch->error = error;
}

/* Gives the newest draft room for that much payload; or NULL, having failed. */
static struct draft *resize_last(struct batch *batch, size_t payload)
{
	const size_t size = (size_t)round_up(sizeof(struct draft) + payload,
					     _Alignof(struct draft));

	if (!batch->error && batch->last + size > batch->room) {
		const size_t room = 2 * (batch->last + size);
		char *drafts = realloc(batch->drafts, room);

		if (drafts) {
			batch->drafts = drafts;
			batch->room = room;
		} else {
			fail(batch, ENOMEM);
		}
	}
	if (batch->error)
		return NULL;
	batch->used = batch->last + size;
	draft_at(batch, batch->last)->size = size;
	return draft_at(batch, batch->last);
}

static struct ibv_send_wr *add(struct ibv_qp_ex *ibv, enum ibv_wr_opcode opcode)
{
	const struct depth_qp *qp = table_find(ibv);
	struct batch *batch = qp->batch;
	struct draft *draft;

	if (++batch->count > qp->depth)
		fail(batch, ENOMEM);
	batch->last = batch->used;
	draft = resize_last(batch, 0);
	if (!draft)
		return &batch->discarded;
	/* Here the call that gives the data says whether it is inline. */
	draft->wr = (struct ibv_send_wr){
		.wr_id = ibv->wr_id,
		.opcode = opcode,
		.send_flags = ibv->wr_flags & ~(unsigned int)IBV_SEND_INLINE,
	};
	return &draft->wr;
}

static void set_sge_list(struct ibv_qp_ex *ibv, size_t count,
			 const struct ibv_sge *sges)
{
	const struct depth_qp *qp = table_find(ibv);
	struct draft *draft;

	if (!qp->batch->count || count > qp->real.cap.max_send_sge)
		fail(qp->batch, EINVAL);
	draft = resize_last(qp->batch, count * sizeof(*sges));
	if (!draft)
		return;
	for (size_t i = 0; i < count; i++)
		draft->sges[i] = sges[i];
	draft->wr.num_sge = (int)count;
}

static void set_sge(struct ibv_qp_ex *ibv, uint32_t lkey, uint64_t addr,
		    uint32_t length)
{
	set_sge_list(ibv, !!length, &(struct ibv_sge){ addr, length, lkey });
}

/* The program may reuse its buffers as soon as this returns. */
static void set_inline_data_list(struct ibv_qp_ex *ibv, size_t count,
				 const struct ibv_data_buf *pieces)
{
	const struct depth_qp *qp = table_find(ibv);
	struct draft *draft;
	uint64_t length = 0;
	char *bytes;

	for (size_t i = 0; i < count; i++)
		length += min_u64(pieces[i].length, UINT32_MAX);
	if (!qp->batch->count || length > qp->real.cap.max_inline_data)
		fail(qp->batch, EINVAL);
	draft = resize_last(qp->batch, sizeof(struct ibv_sge) + (size_t)length);
	if (!draft || !length)
		return;
	draft->wr.send_flags |= IBV_SEND_INLINE;
	draft->wr.num_sge = 1;
	draft->sges[0] = (struct ibv_sge){ .length = (uint32_t)length };
	bytes = (char *)&draft->sges[1];
	for (size_t i = 0; i < count; i++) {
		if (pieces[i].length)
			bytes = mempcpy(bytes, pieces[i].addr,
					pieces[i].length);
	}
}

static void set_inline_data(struct ibv_qp_ex *ibv, void *addr, size_t length)
{
	set_inline_data_list(ibv, 1, &(struct ibv_data_buf){ addr, length });
}

static struct ibv_send_wr *add_rdma(struct ibv_qp_ex *ibv,
				    enum ibv_wr_opcode opcode, uint32_t rkey,
				    uint64_t addr)
{
	struct ibv_send_wr *wr = add(ibv, opcode);

	wr->wr.rdma.remote_addr = addr;
	wr->wr.rdma.rkey = rkey;
	return wr;
}

static void rdma_read(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr)
{
	add_rdma(ibv, IBV_WR_RDMA_READ, rkey, addr);
}

static void rdma_write(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr)
{
	add_rdma(ibv, IBV_WR_RDMA_WRITE, rkey, addr);
}

static void rdma_write_imm(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr,
			   __be32 immediate)
{
	add_rdma(ibv, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, addr)->imm_data =
		immediate;
}

static struct ibv_send_wr *add_atomic(struct ibv_qp_ex *ibv,
				      enum ibv_wr_opcode opcode, uint32_t rkey,
				      uint64_t addr, uint64_t operand)
{
	struct ibv_send_wr *wr = add(ibv, opcode);

	wr->wr.atomic.remote_addr = addr;
	wr->wr.atomic.rkey = rkey;
	wr->wr.atomic.compare_add = operand;
	return wr;
}

static void cmp_swp(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr,
		    uint64_t compare, uint64_t swap)
{
	add_atomic(ibv, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, addr, compare)
		->wr.atomic.swap = swap;
}

static void fetch_add(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr,
		      uint64_t addend)
{
	add_atomic(ibv, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, addr, addend);
}

static void send_plain(struct ibv_qp_ex *ibv)
{
	add(ibv, IBV_WR_SEND);
}

static void send_imm(struct ibv_qp_ex *ibv, __be32 immediate)
{
	add(ibv, IBV_WR_SEND_WITH_IMM)->imm_data = immediate;
}

static void send_inv(struct ibv_qp_ex *ibv, uint32_t rkey)
{
	add(ibv, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void local_inv(struct ibv_qp_ex *ibv, uint32_t rkey)
{
	add(ibv, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static void bind_mw(struct ibv_qp_ex *ibv, struct ibv_mw *mw, uint32_t rkey,
		    const struct ibv_mw_bind_info *info)
{
	struct ibv_send_wr *wr = add(ibv, IBV_WR_BIND_MW);

	wr->bind_mw.mw = mw;
	wr->bind_mw.rkey = rkey;
	wr->bind_mw.bind_info = *info;
}

static void start(struct ibv_qp_ex *ibv)
{
	const struct depth_qp *qp = table_find(ibv);
	struct batch *batch = qp->batch;

	/* A thread of the parent may have been building at the fork. */
	if (qp->cq->context->is_inherited)
		*batch = EMPTY_BATCH;
	pthread_mutex_lock(&batch->mutex);
	batch->used = batch->last = batch->count = 0;
	batch->error = qp->cq->context->is_inherited ? EACCES : 0;
}

static void end(struct ibv_qp_ex *ibv)
{
	const struct depth_qp *qp = table_find(ibv);
	struct batch *batch = qp->batch;

	if (batch->room > KEPT_BYTES) {
		free(batch->drafts);
		batch->drafts = NULL;
		batch->room = 0;
	}
	pthread_mutex_unlock(&batch->mutex);
}

static struct ibv_send_wr *link_drafts(const struct batch *batch)
{
	for (size_t at = 0; at < batch->used;) {
		struct draft *draft = draft_at(batch, at);

		at += draft->size;
		draft->wr.next = at < batch->used ? &draft_at(batch, at)->wr :
						    NULL;
		draft->wr.sg_list = draft->sges;
		if (draft->wr.send_flags & IBV_SEND_INLINE)
			draft->sges[0].addr = (uintptr_t)&draft->sges[1];
	}
	return &draft_at(batch, 0)->wr;
}

/* A batch is posted whole or not at all, but a post takes all that fits. */
static bool has_room(const struct depth_qp *qp, uint32_t count)
{
	const struct dca_verbs_qp_stats stats = qp_stats(qp);

	return stats.in_flight + stats.held + count <= qp->depth;
}

static int complete(struct ibv_qp_ex *ibv)
{
	const struct depth_qp *qp = table_find(ibv);
	const struct batch *batch = qp->batch;
	struct ibv_send_wr *bad_wr;
	int error = batch->error;

	if (!error && batch->count > 1 && !has_room(qp, batch->count))
		error = ENOMEM;
	if (!error && batch->count)
		error = depth_post(qp->wrapped, link_drafts(batch), &bad_wr);
	end(ibv);
	return error;
}

void dca__depth_pause_building(const struct depth_qp *qp)
{
	pthread_mutex_lock(&qp->batch->mutex);
}

void dca__depth_resume_building(const struct depth_qp *qp)
{
	((struct ibv_qp_ex *)qp->ibv)->wr_complete = complete;
	pthread_mutex_unlock(&qp->batch->mutex);
}

void dca__depth_replace_posting(struct ibv_qp_ex *ibv)
{
	ibv->wr_start = start;
	ibv->wr_complete = complete;
	ibv->wr_abort = end;
	ibv->wr_atomic_cmp_swp = cmp_swp;
	ibv->wr_atomic_fetch_add = fetch_add;
	ibv->wr_bind_mw = bind_mw;
	ibv->wr_local_inv = local_inv;
	ibv->wr_rdma_read = rdma_read;
	ibv->wr_rdma_write = rdma_write;
	ibv->wr_rdma_write_imm = rdma_write_imm;
	ibv->wr_send = send_plain;
	ibv->wr_send_imm = send_imm;
	ibv->wr_send_inv = send_inv;
	ibv->wr_set_inline_data = set_inline_data;
	ibv->wr_set_inline_data_list = set_inline_data_list;
	ibv->wr_set_sge = set_sge;
	ibv->wr_set_sge_list = set_sge_list;
}
