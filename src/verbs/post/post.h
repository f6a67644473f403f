/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Wrapped CQs and QPs. Every request that the caller posts goes this way:
 *
 *   send.c --> submit.h --> the device --> complete.h --> poll.c --> the caller
 *     |           ^                            |            ^
 *     +--> backlog.c                           +--> harvest.c (kept)
 *
 * A request is *in flight* while the device has it, and in the *backlog* while it
 * waits for room there; either way it is *outstanding*. When the library polls in
 * the caller's stead, that is a *harvest*, and the caller's completions are *kept*.
 * A *tail* is the requests in flight that no signaled one follows.
 *
 * A CQ's lock guards it and the QPs that send to it. Every function in this
 * folder expects that lock, unless it is public or says otherwise.
 */
#ifndef DCA_VERBS_POST_H
#define DCA_VERBS_POST_H

#include "../../core/qp/borrower.h"
#include "../cq/feeds.h"
#include "../cq/ghosts.h"
#include "../cq/kept.h"

/* A QP that has had no completion for this long counts as stalled. */
#define STALL_NS (250 * NS_PER_MS)

#define LIKELY_SENDERS 32
/* So many records come from the heap, and stay. Later ones have pages that can go. */
#define HEAP_RECORDS 16U

enum record_flags {
	HAS_LOAN = 1 << 0,
	ASKED = IBV_SEND_SIGNALED, /* the caller wants its completion */
	MAY_LAG = 1 << 2, /* a later completion says nothing of it */
	HIDDEN = 1 << 3, /* the library's own; it uses none of the depth */
	PROBE = 1 << 4, /* left unsignaled, to find out about sq_sig_all */
	REFUSED = 1 << 5, /* by the provider, which made its QP fail */
	DOOMED = 1 << 6, /* posted in ERR, so the device will never read it */
	COLD = 1 << 7, /* a spare record that the last trim saw too */
	PROVES_WRITE = 1 << 8, /* a success shows that the peer takes writes */
	UNPROBED = 1 << 9, /* signaled, as PROBEs hold too much of the pool */
	EMPTY_WRITE = 1 << 10, /* one kind of HIDDEN */
	RARE_FLAGS = UNPROBED | HIDDEN | PROBE | REFUSED | PROVES_WRITE,
};

/*
 * The record of a request, or of a reserve. @wr is what the device gets: its wr_id
 * is the next of the CQ's count, and its next links the records of a queue. Once it
 * is posted, its sg_list may point to what the caller has reused.
 */
struct record {
	struct ibv_send_wr wr;
	uint64_t wr_id; /* the caller's */
	uint32_t flags;
	/* With HAS_LOAN, whose memory is the first of @entries. */
	struct block *loan;
	_Alignas(8) struct ibv_sge entries[3];
	/* For more entries, or what a held request points to. It stays for reuse. */
	void *extra;
	size_t extra_size;
	struct chunk *chunk;
};

/* Records, oldest first. @end points to the NULL after the last. */
struct fifo {
	struct ibv_send_wr *first, **end;
};

/* What a QP waits for. Each is a bit of dca_verbs_qp::awaited. */
enum awaited {
	AWAITS_COMPLETION = 1 << 0, /* these two end in DCA_EVENT_TURN */
	AWAITS_MEMORY = 1 << 1,
	AWAITS_DRAIN = 1 << 2,
};

/* A QP's sq_sig_all, which not every provider can be asked for. */
enum sig_all {
	SIG_ALL_KNOWN,
	SIG_ALL_UNKNOWN,
	SIG_ALL_PROBING,
};

/*
 * The first @in_flight of @requests are on the device, and @backlog is the next.
 * Their ids rise. The newest @unsignaled in flight are its tail.
 */
struct dca_verbs_qp {
	/* What every send needs comes first. */
	_Alignas(64) struct dca_verbs_cq *cq;
	struct ibv_qp *real;
	struct fifo requests;
	uint64_t progress_ns; /* of its last completion, or first post since */
	uint32_t in_flight;
	/*
	 * Below this, a request needs only room on the CQ, a batch only a signal on
	 * its last, and a completion nothing more. Else it is 0: see allow_fast_path().
	 */
	uint32_t fast_depth;
	uint32_t opcodes; /* a bit for each that needs no care */
	uint32_t max_entries, max_inline;
	uint8_t forced_signal; /* IBV_SEND_SIGNALED if it has sq_sig_all */
	bool has_spent; /* reserves */

	struct borrower borrower; /* of its copies and reserves */
	struct fifo spent, reserves; /* see reserve.h */
	uint8_t pd_index;
	uint8_t awaited;
	bool failed; /* it posts nothing until all that is outstanding ends */
	bool may_copy; /* it uses the pool, and the CPU may touch that */
	uint64_t name; /* its device above its number; every map's key */
	struct recv_queue *receives; /* NULL if the caller posts them */
	uint64_t user_data;

	struct ibv_send_wr *backlog;
	uint32_t backlogged; /* the public statistics call these held */
	bool has_rare_backlog; /* one of its opcodes may need care */
	uint32_t depth; /* the caller's, and one for each that is HIDDEN */
	/* Lowered if the provider turns out to have less. */
	uint32_t real_depth, stated_depth;
	uint32_t proven_depth; /* up to this many, the real queue is not full */
	uint32_t signal_every, unsignaled;
	uint8_t sig_all;
	bool has_failed; /* ever */
	bool may_write; /* an empty RDMA write does no harm */

	struct list active_node;
	struct receiver receiver; /* if @receives is an SRQ */
	struct list ready_node;
	bool wants_write; /* a success would set @may_write */
	bool has_empty_write; /* outstanding */
	bool is_unordered;
	bool reads_lag; /* iWARP may complete a send before an earlier read */
	bool depth_is_trusted;
	bool checks_rnr_timer; /* once it is connected */
	bool has_elastic_receives;
	bool closing;
	bool may_flush_late; /* receives, after its close: see ghosts.h */
	bool hidden_failed; /* a request of the library's own has */
	bool bind_failed; /* and the device blamed a window */
	uint32_t sleepers; /* calls that have dropped the lock to wait */
	uint32_t own_receives; /* the depth of a queue that the caller fills */
	uint64_t failures;
	uint64_t tail_id; /* its newest request's, at the last review */
	uint64_t checked_ns; /* when the device was last asked for its state */
	uint64_t flushed_below; /* ids that it has been told again to flush */
	struct dca_verbs_cq *recv_cq; /* or NULL; under hub::upkeep_lock */
	struct dca_verbs_qp_attr attr;

	struct list node; /* in hub::qps */
	uint32_t index; /* in hub::wrappers */

	/* Under exposures::lock; see expose/exposure.h */
	struct exposed *exposed; /* NULL until its first exposure */
	_Alignas(8) uint64_t exposed_bytes; /* it is also read with no lock */

	/* Under hub::lock */
	struct list event_node;
	bool turn_is_due, drained_is_due;
};

/* Kept completions are older than all on the real CQ. */
struct dca_verbs_cq {
	/* What every post or poll needs comes first. */
	struct ibv_cq *real;
	const struct ibv_context_ops *ops; /* the provider's */
	uint64_t next_id;
	uint64_t post_id; /* that, as the present post began */
	struct ibv_send_wr *spare; /* records */
	struct dca_pool *pool; /* the hub's */
	/* A guess at the next receive's; or NULL. */
	struct dca_verbs_srq *likely_srq;
	struct list ready; /* QPs whose backlog may be able to move */
	uint32_t empty_polls; /* in a row */
	bool has_reserves; /* the hub's, as of the last tick */
	/* watch.h. Upkeep clears the first three with no lock. */
	bool posts_fast;
	bool polls_fast; /* also: nothing is kept, and no QP is ready */
	bool polled;
	uint64_t now_ns; /* coarse_ns(), as of the last tick or slow call */
	struct lock lock;
	struct room room;
	/* By id: a guess that spares most completions the map. */
	struct dca_verbs_qp *likely_senders[LIKELY_SENDERS];

	struct hub *hub;
	bool may_poll_fast, review_is_due;
	struct map qps; /* that send or receive here */
	uint64_t name_base; /* plus a qp_num is that QP's name */
	struct kept kept;
	struct visitor visitor;
	/* But for qps, in_flight, kept and requests. */
	struct dca_verbs_cq_stats stats;
	/* All below @next_id that were of no request taken. */
	uint64_t ids_unused;

	uint32_t probes; /* in flight, but not counted against the room */

	/* watch.c and review.c */
	/* QPs that a review must look at; some are idle by now. */
	struct list active;
	enum watch watch; /* to change it takes hub::lock too */
	struct list watch_node;
	bool has_ticks; /* a thread keeps @now_ns fresh */
	bool posts_by_system_call;
	bool may_have_tails;
	bool has_had_sig_all; /* a probe has completed */
	uint64_t review_ns, trim_ns, tend_ns; /* when each is next due */
	uint64_t activity, active_ns; /* see review.c */
	uint64_t visit_ns, visit_pause_ns; /* upkeep's own */
	struct chunk *chunks;
	uint32_t records;
	bool may_trim; /* some of those */

	uint64_t key; /* @real, in verbs_wrappers::cqs */
	struct verbs_domain *domain; /* of its device; or NULL */
	struct list node; /* in hub::cqs */
	uint32_t private_queues; /* under hub::upkeep_lock */
	struct ghosts ghosts;
};

static always_inline struct record *record_of(const struct ibv_send_wr *wr)
{
	return container_of(wr, struct record, wr);
}

static inline void fifo_init(struct fifo *fifo)
{
	*fifo = (struct fifo){ .end = &fifo->first };
}

static always_inline void fifo_push(struct fifo *fifo, struct ibv_send_wr *wr)
{
	wr->next = NULL;
	*fifo->end = wr;
	fifo->end = &wr->next;
}

/* Takes out the record that @link points to. */
static always_inline struct record *fifo_remove(struct fifo *fifo,
						struct ibv_send_wr **link)
{
	struct ibv_send_wr *wr = *link;

	*link = wr->next;
	if (likely(!wr->next))
		fifo->end = link;
	return record_of(wr);
}

static always_inline struct dca_verbs_qp *qp_of_name(const uint64_t *name)
{
	return name ? container_of(name, struct dca_verbs_qp, name) : NULL;
}

static always_inline struct ibv_send_wr *
newest_request(const struct dca_verbs_qp *qp)
{
	return container_of(qp->requests.end, struct ibv_send_wr, next);
}

static always_inline bool uses_pool(const struct dca_verbs_qp *qp)
{
	return !(qp->attr.flags & DCA_VERBS_QP_NO_POOL);
}

static always_inline uint32_t outstanding(const struct dca_verbs_qp *qp)
{
	return qp->in_flight + qp->backlogged;
}

/* As far as can be told without asking the device. */
static inline bool is_in_error(const struct dca_verbs_qp *qp)
{
	return qp->has_failed || last_state(qp->real) == IBV_QPS_ERR;
}

/* QPs are taken to be like the others of their CQ, or if alone there, of their pool. */
static inline bool has_had_sig_all(const struct dca_verbs_cq *cq)
{
	return cq->has_had_sig_all ||
	       (cq->room.senders == 1 && READ_ONCE(cq->hub->has_had_sig_all));
}

/* Whether the device owes it a completion. */
static always_inline bool awaits_signal(const struct dca_verbs_qp *qp)
{
	return qp->in_flight > qp->unsignaled;
}

/* Whether one more of its requests may go to the device. */
static always_inline bool has_room(struct dca_verbs_cq *cq,
				   const struct dca_verbs_qp *qp, bool is_asked)
{
	return qp->in_flight < qp->real_depth &&
	       (likely(is_within_share(&cq->room, qp->in_flight)) ||
		dca__room_find(&cq->room, qp->in_flight, !awaits_signal(qp),
			       is_asked));
}

/* Whether it has more outstanding than a tail. */
static always_inline bool will_complete(const struct dca_verbs_qp *qp)
{
	return outstanding(qp) > qp->unsignaled;
}

#endif
