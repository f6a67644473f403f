// SPDX-License-Identifier: BSD-2-Clause
/* Posting: a run of requests shares one slot and one call to the provider. */
#include "../srq/srq.h"
#include "post.h"

/* Most bytes that requests share a slot for, and how each is aligned in it. */
#define SHARED_SLOT_SIZE 65536U
#define COPY_ALIGNMENT 64U

static uint64_t aligned(uint64_t offset)
{
	return (offset + COPY_ALIGNMENT - 1) & ~(uint64_t)(COPY_ALIGNMENT - 1);
}

/* The bytes of @wr to be copied, or why it cannot be taken. */
static always_inline int64_t measure(const struct dca_verbs_qp *qp,
				     const struct ibv_send_wr *wr)
{
	uint64_t length = 0;

	if (!(wr->send_flags & IBV_SEND_INLINE))
		return (uint32_t)wr->num_sge > qp->max_entries ? -EINVAL : 0;
	if (unlikely(wr->num_sge < 0 ||
		     (wr->opcode >= IBV_WR_RDMA_READ &&
		      wr->opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD)))
		return -EINVAL;
	if (wr->num_sge == 1) {
		length = wr->sg_list->length;
	} else {
		for (int i = 0; i < wr->num_sge; i++)
			length += wr->sg_list[i].length;
	}
	if (unlikely(length > qp->longest_copy))
		return qp->longest_copy ? -E2BIG : -EOPNOTSUPP;
	return (int64_t)length;
}

/*
 * Whether the newest request may stay unsignaled. There must be room for the
 * empty write that would end it, and nobody may need what it holds.
 */
static bool stays_quiet(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq = qp->cq;

	if (qp->in_flight >= qp->real_depth || !room_in_depth(qp) ||
	    cq->in_flight > cq->max_sends / 2 ||
	    dca_qp_should_signal(qp->slots))
		return false;
	qp->stirred = true;
	if (list_empty(&qp->quiet_node))
		list_add_tail(&cq->quiet, &qp->quiet_node);
	return true;
}

/*
 * Finishes a run that was refused or may name reservations, and moves *next past
 * what was taken of it.
 */
static int settle(struct dca_verbs_qp *qp, struct ibv_send_wr **next,
		  const struct ibv_send_wr *wrs, uint32_t count,
		  const struct ibv_send_wr *bad, int error)
{
	struct dca_verbs_cq *cq = qp->cq;
	const struct flight last = *flight_of(cq, wrs[count - 1].wr_id);
	uint32_t taken = error ? dca__unpost(qp, wrs, count, bad, &error) :
				 count;
	struct ibv_send_wr *wr = *next;

	for (uint32_t i = 0; i < count; i++, wr = wr->next) {
		struct flight *flight = flight_of(cq, wrs[i].wr_id);

		if (i < taken) {
			flight->flags |= dca__reservations_name(qp, wr, flight);
			*next = wr->next;
		} else if (wr->send_flags & IBV_SEND_INLINE && wrs[i].num_sge) {
			cq->stats.copies--;
			cq->stats.copied_bytes -= wrs[i].sg_list->length;
		}
	}
	cq->stats.requests -= count - taken;
	if (last.flags & HAS_SLOT && taken) {
		flight_of(cq, wrs[taken - 1].wr_id)->flags |= HAS_SLOT;
		flight_of(cq, wrs[taken - 1].wr_id)->seq = last.seq;
	} else if (last.flags & HAS_SLOT) {
		dca_qp_cancel(qp->slots, DCA_RING_SEND, 1);
	}
	return error;
}

/*
 * Posts @count measured requests, whose copies need @bytes, and moves *next past
 * those taken. The caller gives room for them in @wrs and @entries.
 */
static always_inline int post_run(struct dca_verbs_qp *qp,
				  struct ibv_send_wr **next, uint32_t count,
				  uint32_t bytes, struct ibv_send_wr *wrs,
				  struct ibv_sge *entries)
{
	struct dca_verbs_cq *cq = qp->cq;
	struct ibv_send_wr *from = *next, *wr = wrs, *bad = NULL;
	struct flight *flight;
	struct dca_slot slot;
	uint64_t offset = 0;
	int ret;

	if (bytes) {
		ret = claim(qp->slots, bytes, &slot);
		if (unlikely(ret))
			return ret;
		slot.lkey = lkey_on_pd(qp, slot.lkey);
	}
	for (;; wr++, entries++) {
		*wr = *from;
		if (from->send_flags & IBV_SEND_INLINE) {
			char *to = bytes ? (char *)slot.addr + offset : NULL;
			uint32_t length = bytes ? gather(to, from) : 0;

			*entries = (struct ibv_sge){ (uintptr_t)to, length,
						     bytes ? slot.lkey : 0 };
			wr->send_flags &= ~(unsigned int)IBV_SEND_INLINE;
			wr->sg_list = entries;
			wr->num_sge = length != 0;
			offset = aligned(offset + length);
			cq->stats.copies += length != 0;
			cq->stats.copied_bytes += length;
		}
		flight = board(qp, wr, 0);
		pace_signals(qp, wr, flight, qp->signal_every);
		from = from->next;
		if (wr == wrs + count - 1)
			break;
		wr->next = wr + 1;
	}
	wr->next = NULL;
	if (bytes) {
		flight->flags |= HAS_SLOT;
		flight->seq = slot.seq;
	}
	qp->in_flight += count;
	cq->in_flight += count;
	cq->stats.requests += count;
	if (qp->unsignaled && !(qp->may_be_quiet && stays_quiet(qp)))
		add_signal(qp, wr, flight);

	ret = ibv_post_send(qp->real, wrs, &bad);
	if (unlikely(ret || !list_empty(&qp->unnamed)))
		return settle(qp, next, wrs, count, bad, ret);
	*next = from;
	return 0;
}

static always_inline int post_one(struct dca_verbs_qp *qp,
				  struct ibv_send_wr **next)
{
	int64_t length = measure(qp, *next);
	struct ibv_send_wr wr;
	struct ibv_sge entry;

	if (unlikely(length < 0))
		return (int)length;
	if (unlikely(!room_in_depth(qp)))
		return -ENOSPC;
	if (unlikely(qp->held || qp->failed || !room_on_device(qp))) {
		int ret = dca__hold(qp, *next, (uint32_t)length);

		if (!ret)
			*next = (*next)->next;
		return ret;
	}
	return post_run(qp, next, 1, (uint32_t)length, &wr, &entry);
}

/* Posts the longest run that can go to the device at once, if that is several. */
static int post_several(struct dca_verbs_qp *qp, struct ibv_send_wr **next)
{
	uint64_t room = smaller(room_on_device(qp), room_in_depth(qp));
	uint64_t most_bytes = smaller(SHARED_SLOT_SIZE, qp->longest_copy);
	const struct ibv_send_wr *first = *next;
	struct ibv_send_wr wrs[RUN];
	struct ibv_sge entries[RUN];
	uint32_t count = 0;
	uint64_t bytes = 0;
	int ret;

	if (qp->held || qp->failed || qp->unordered)
		return 0;
	room = smaller(room, RUN);
	for (const struct ibv_send_wr *wr = first; wr && count < room;
	     wr = wr->next, count++) {
		int64_t length = measure(qp, wr);
		uint64_t more = aligned(bytes) + (uint64_t)length;

		if (length < 0 || more > most_bytes)
			break;
		bytes = more;
	}
	if (count < 2)
		return 0;
	ret = post_run(qp, next, count, (uint32_t)bytes, wrs, entries);
	/* A pool that is too short for the run may serve its first request. */
	return ret == -EAGAIN && *next == first ? 0 : ret;
}

static bool is_usual(const struct dca_verbs_qp *qp)
{
	enum ibv_qp_type type = qp->real->qp_type;

	return !qp->held && !qp->failed && !qp->closing && !qp->turn &&
	       !qp->unsignaled && list_empty(&qp->unnamed) && !qp->pd_index &&
	       qp->longest_copy && qp->attr.signal_every <= 1 &&
	       (type == IBV_QPT_RC || type == IBV_QPT_UC || type == IBV_QPT_UD);
}

/* Every slow call ends here, and drops the lock. */
static int end_call(struct dca_verbs_qp *qp, int result)
{
	struct dca_verbs_cq *cq = qp->cq;

	/* A claim that succeeds ends the wait that was to bring the turn. */
	if (qp->turn == TURN_FOR_MEMORY && result != -EAGAIN)
		dca__turn_give(qp);
	if (!cq->watched)
		dca__cq_watch(cq);
	qp->fast_depth =
		is_usual(qp) ? (uint32_t)smaller(qp->depth, qp->real_depth) : 0;
	lock_drop(&cq->lock);
	return result;
}

/* Posts any chain, until all is taken or it must stop. */
static __attribute__((noinline)) int post_fully(struct dca_verbs_qp *qp,
						struct ibv_send_wr *wr,
						struct ibv_send_wr **bad_wr)
{
	struct patience patience = { 0 };
	int ret = 0;

	/* A lease that has come goes to its SRQ before a send invites a message. */
	feed_srqs(qp->cq->queues, qp->cq->pool);
	while (wr && (!ret || dca__await(qp, qp->slots, &ret, &patience))) {
		const struct ibv_send_wr *first = wr;

		ret = first->next ? post_several(qp, &wr) : 0;
		if (!ret && wr == first)
			ret = post_one(qp, &wr);
	}
	if (ret && bad_wr)
		*bad_wr = wr;
	return end_call(qp, ret);
}

static __attribute__((noinline)) int lock_and_post(struct dca_verbs_qp *qp,
						   struct ibv_send_wr *wr,
						   struct ibv_send_wr **bad_wr)
{
	if (!qp) {
		if (bad_wr)
			*bad_wr = wr;
		return -EINVAL;
	}
	lock_take(&qp->cq->lock);
	return post_fully(qp, wr, bad_wr);
}

static __attribute__((cold, noinline)) int
end_refused(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
	    struct ibv_send_wr **bad_wr, int error)
{
	if (bad_wr)
		*bad_wr = wr;
	return end_call(qp, settle(qp, &wr, &qp->cq->fast_wr, 1, NULL, error));
}

/* A send or a write on RC, UC or UD uses no field beyond these. */
#define FAST_FIELDS_START offsetof(struct ibv_send_wr, num_sge)
#define FAST_FIELDS_END \
	(offsetof(struct ibv_send_wr, wr.ud.remote_qkey) + sizeof(uint32_t))

/* The fast path takes one send or write, of one inline entry, that has room. */
int dca_verbs_post_send(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
			struct ibv_send_wr **bad_wr)
{
	struct dca_verbs_cq *cq;
	struct flight *flight;
	uint32_t flags;
	int ret;

	if (unlikely(!qp || !wr || wr->next || wr->num_sge != 1 ||
		     wr->opcode >= IBV_WR_RDMA_READ ||
		     !(wr->send_flags & IBV_SEND_INLINE)))
		return lock_and_post(qp, wr, bad_wr);
	cq = qp->cq;
	if (unlikely(!lock_try(&cq->lock)))
		return lock_and_post(qp, wr, bad_wr);
	/* A spare flight is room on the CQ. */
	if (unlikely(qp->in_flight >= qp->fast_depth || !cq->spare ||
		     !cq->watched || has_hungry_srqs(cq->queues) ||
		     !wr->sg_list->length ||
		     dca_qp_claim_bytes(qp->slots, DCA_RING_SEND,
					wr->sg_list->length, &cq->fast_slot)))
		return post_fully(qp, wr, bad_wr);

	flags = qp->all_flags | HAS_SLOT | (wr->send_flags & ASKED);
	if (unlikely(!(flags & ASKED))) {
		flags |= UNASKED_SIGNAL;
		cq->stats.own_signals++;
	}
	flight = cq->spare;
	flight->flags = flags;
	flight->wr_id = wr->wr_id;
	cq->fast_wr.wr_id = append_spare(cq, qp, flight);
	flight->seq = cq->fast_slot.seq;
	qp->in_flight++;
	cq->in_flight++;
	memcpy((char *)&cq->fast_wr + FAST_FIELDS_START,
	       (char *)wr + FAST_FIELDS_START,
	       FAST_FIELDS_END - FAST_FIELDS_START);
	cq->fast_wr.send_flags = (wr->send_flags ^ IBV_SEND_INLINE) |
				 IBV_SEND_SIGNALED;
	cq->fast_entry.addr = (uintptr_t)cq->fast_slot.addr;
	cq->fast_entry.lkey = cq->fast_slot.lkey;
	cq->stats.requests++;
	cq->fast_entry.length = wr->sg_list->length;
	cq->stats.copied_bytes += cq->fast_entry.length;
	memcpy(cq->fast_slot.addr, (void *)(uintptr_t)wr->sg_list->addr,
	       cq->fast_entry.length);
	cq->stats.copies++;

	ret = ibv_post_send(qp->real, &cq->fast_wr, &cq->fast_bad);
	if (unlikely(ret))
		return end_refused(qp, wr, bad_wr, ret);
	lock_drop(&cq->lock);
	return 0;
}

int dca_verbs_reserve(struct dca_verbs_qp *qp, uint32_t length,
		      struct ibv_sge *sge)
{
	struct patience patience = { 0 };
	int ret = 0;

	if (!qp || !sge)
		return -EINVAL;
	lock_take(&qp->cq->lock);
	feed_srqs(qp->cq->queues, qp->cq->pool);
	if (!qp->reserves)
		ret = dca__qp_create_ring(qp, DCA_MAX_DEPTH, DCA_QP_UNORDERED,
					  &qp->reserves);
	if (ret < 0)
		return end_call(qp, ret);
	do
		ret = dca__reserve(qp, length, sge);
	while (ret && dca__await(qp, qp->reserves, &ret, &patience));
	return end_call(qp, ret);
}
