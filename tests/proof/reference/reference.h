/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the headers promise, written the plain way. It knows nothing of the
 * core's structures, and where they leave the core a choice it accepts any.
 */
#ifndef PROOF_REFERENCE_H
#define PROOF_REFERENCE_H

#include "dice.h"
#include "rig.h"

#define RINGS 3
#define MAX_DEPTH 256
#define QPS 16
#define LEASES 24
#define DESTS 3
/* The owner that leases have, beside the index of each QP. */
#define LEASE_OWNER QPS

/* Memory that the test owns, and has filled with its tag. */
struct range {
	char *addr; /* NULL if it has gone */
	uint32_t length;
	uint32_t room; /* of a lease: its length, rounded up for alignment */
	uint32_t lkey;
	uint32_t place; /* among the live ones */
	uint8_t tag;
	bool control; /* of a lease */
	bool retired; /* early, on an unordered QP */
};

struct moment {
	uint64_t ns;
	bool has_been;
};

/* What a claim or a lease needs. */
struct want {
	uint64_t bytes; /* as its destination is charged */
	uint64_t page_bytes; /* free pages that are enough for it */
	uint64_t footprint; /* the most that it may take, if there is more */
	bool needs_runs;
	enum dca_ring ring;
	uint32_t count, length; /* of its blocks; 0 for a whole buffer */
};

/* A QP or a lease, as the caps and the queue see it. */
struct asker {
	struct ref_qp *qp; /* NULL for a lease */
	uint32_t number; /* the QPs come first */
	uint32_t dest; /* 0 is none */
	bool control;
	struct want want; /* that it would wait for */

	uint64_t ticket; /* its place in the queue */
	uint64_t told_ns, changes_at_turn;
	struct moment turn_failed;
	/* Since when only a registration has been missing. */
	struct moment can_grow;
	bool waiting, told, lapsed;
	bool forfeit; /* lapsed, and a claim has failed in another way since */
	bool is_served; /* in this step */
	bool turn_is_empty; /* it may have come with no memory */
	bool may_be_aside;
	bool only_over_dest; /* ever since it joined */
};

struct ref_ring {
	uint32_t head, tail;
	uint32_t moved_at; /* the first seq in the newer of two buffers */
	struct range slots[MAX_DEPTH];
};

struct ref_qp {
	struct rig_qp rig; /* rig.qp is NULL if there is none */
	uint32_t index;
	uint32_t sends_since_drained;
	uint64_t buffer_size;
	uint64_t bytes; /* charged */
	bool whole, moving, held, quiesced, dropped;
	struct asker asker;
	struct ref_ring rings[RINGS];
};

struct ref_lease {
	struct dca_lease lease; /* id is 0 if there is none */
	/* Several may share it; NULL while it has none. */
	struct range *range;
	uint32_t alignment;
	int error; /* with which its wait ended */
	bool awaits_event;
	struct asker asker;
};

extern struct reference {
	struct dice *dice;
	struct dca_pool_attr attr;
	uint64_t unit, floor, cap, idle_ns;
	struct dca_pool_stats before; /* as the last step left them */
	uint64_t refusals_at_start, refusals_before;
	uint64_t regs_refused_before;
	struct moment plan_refused, growth_refused;
	/* Steps after which other memory was in use, or there. */
	uint64_t changes;
	uint64_t charged; /* to all QPs, as the last step left it */
	uint64_t next_ns; /* that maintain gave; 0 once the wake hook has run */
	uint64_t late_ns; /* when maintain was last overdue */
	uint64_t wakes, wakes_before;
	uint64_t tickets;
	uint64_t queue_changed_ns;
	/* The pool's line, and each of theirs. */
	struct moment held_again[1 + DESTS];
	uint64_t queued_since_ns; /* somebody has waited all the time since */
	bool attentive; /* every turn is taken at once, so it is known who has one */
	bool pinning_is_limited; /* at times */
	bool a_turn_has_failed;
	bool maintaining, loss_told, saw_lasting_error, lease_has_waited;
	bool mail_was_put; /* or taken, in this step: a lease's event has gone */
	bool awaits_wake; /* next_ready found nothing, and no wake has come */
	uint32_t qp_count; /* of the places that steps use */
	uint32_t dead_count;
	uint64_t dead_tokens[8];
	uint64_t dead_lease;
	struct ref_lease leases[LEASES];
	struct range lease_ranges[LEASES];
} ref;

extern struct ref_qp ref_qps[QPS];

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the name. */
#define for_each_qp(each)                                                   \
	for (struct ref_qp *each = ref_qps; (each) < ref_qps + QPS; each++) \
		if ((each)->rig.qp)
#define for_each_lease_range(each)                         \
	for (const struct range *each = ref.lease_ranges;  \
	     (each) < ref.lease_ranges + LEASES; (each)++) \
		if ((each)->addr)
#define for_each_waiter(each)                              \
	for (struct asker *each = next_waiter(NULL); each; \
	     each = next_waiter(each))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool pool_is(uint64_t flag)
{
	return ref.attr.flags & flag;
}

static inline bool qp_is(const struct ref_qp *qp, uint32_t flag)
{
	return qp->rig.attr.flags & flag;
}

static inline bool is_lost(void)
{
	return spy.lost;
}

static inline bool refused_by_plan(void)
{
	return refusals_made != ref.refusals_before;
}

static inline bool refused_now(void)
{
	return refused_by_plan() || spy.regs_refused != ref.regs_refused_before;
}

static inline bool refused_ever(void)
{
	return refusals_made != ref.refusals_at_start || spy.regs_refused;
}

static inline struct moment this_moment(void)
{
	return (struct moment){ rig.now_ns, true };
}

static inline bool maintain_is_due(void)
{
	return ref.next_ns <= rig.now_ns;
}

static inline bool may_have_turn(const struct asker *waiter)
{
	return waiter->told || (waiter->qp && !ref.attentive);
}

static inline uint32_t claimed_on(const struct ref_qp *qp, enum dca_ring ring)
{
	return qp->rings[ring].head - qp->rings[ring].tail;
}

static inline uint32_t claimed(const struct ref_qp *qp)
{
	return claimed_on(qp, DCA_RING_SEND) + claimed_on(qp, DCA_RING_SGE) +
	       claimed_on(qp, DCA_RING_RECV);
}

static inline bool is_sparse_now(const struct ref_qp *qp)
{
	return qp_is(qp, DCA_QP_SPARSE) && !qp->whole;
}

static inline struct range *slot_range(struct ref_qp *qp, enum dca_ring ring,
				       uint32_t seq)
{
	return &qp->rings[ring].slots[seq % MAX_DEPTH];
}

/* space.c */
uint64_t block_bytes(uint64_t length);
/* The most that one such block can keep from others, with its slab. */
uint64_t block_footprint(uint64_t length);
uint64_t most_footprint(struct ref_qp *qp);
uint64_t sum_slots(struct ref_qp *qp, uint64_t (*bytes_of)(uint64_t length));
struct want want_of_blocks(uint32_t count, uint32_t length);
struct want want_of_buffer(const struct ref_qp *qp);
uint64_t dest_cap(void);
uint64_t dest_bytes(uint32_t dest);
uint64_t limit_for(bool control, bool has_dest);
/* These go by the pool as the last step left it. */
bool fits_dest(const struct asker *asker, const struct want *want);
bool fits_cap(const struct asker *asker, const struct want *want);
bool fits_reserve(const struct asker *asker, const struct want *want);
bool is_at_hand(const struct asker *asker, const struct want *want);
bool can_grow_for(const struct asker *asker, const struct want *want);

/* liveness.c */
bool ranks_before(const struct asker *first, const struct asker *second);
/* These two require a reason for @ret. */
void check_refusal(const struct asker *asker, const struct want *want, int ret);
void check_yield(const struct ref_qp *qp, enum dca_ring ring, int ret);
void check_liveness(void);

/* ranges.c */
void range_take(struct range *range, uint32_t owner);
void range_give(struct range *range);
void check_ranges(void);
/* Of any live mem, keeping @margin from each range that may lie in a slab. */
uint64_t longest_gap(uint64_t margin);
void check_release(enum spy_op op, bool after, const struct dca_mem *mem);

/* rules.c */

/* The errors that apply to a call, of which it may give any. */
struct errors {
	int ret;
	bool any, matched;
};

void error_if(struct errors *errors, bool applies, int error);
/* Requires one of them if any applies, and says whether one did. */
bool gave_error(const struct errors *errors);
/* Requires that the QP had a right to the bytes that it has just got. */
void check_grant(const struct ref_qp *qp);
void check_step(void);

/* ring_steps.c */
int claim(struct ref_qp *qp, enum dca_ring ring, uint32_t count);
void claim_what_it_wants(struct ref_qp *qp);
void drain(struct ref_qp *qp);
void forget_slots(struct ref_qp *qp);
void recount_bytes(struct ref_qp *qp);
void step_claim(struct ref_qp *qp);
void step_claim_bytes(struct ref_qp *qp);
void step_complete(struct ref_qp *qp);
void step_complete_many(void);
void step_cancel(struct ref_qp *qp);
void step_find_slot(struct ref_qp *qp);
void step_attach(struct ref_qp *qp);
void step_detach(struct ref_qp *qp);

/* qp_steps.c */
void make_gid(uint32_t dest, uint8_t *gid);
int create_qp(struct ref_qp *qp, const struct dca_qp_attr *attr);
void step_create(struct ref_qp *qp);
void step_destroy(struct ref_qp *qp);
void step_reset(struct ref_qp *qp);
void step_quiesce(struct ref_qp *qp);
void step_break(struct ref_qp *qp);
void step_set_dest(struct ref_qp *qp);
void step_query(struct ref_qp *qp);
void step_look_up(struct ref_qp *qp);

/* wait_steps.c */
struct asker *next_waiter(struct asker *after);
void join_queue(struct asker *asker);
void leave_queue(struct asker *asker);
struct ref_qp *next_ready(void);
void note_turn(struct ref_qp *qp);
/* Learns who has been served in this step, and checks their order. */
void collect_turns(void);
/* These two go round a claim or an attach. */
void before_attempt(struct ref_qp *qp);
void note_attempt(struct ref_qp *qp, const struct want *want, int ret);
/* Requires that nobody who ranks before @by is still in line. */
void check_nobody_is_passed(const struct asker *by);
/* Turns may have lapsed, and waiters stood aside. */
void note_time(void);
void step_wait(struct ref_qp *qp);
void step_cancel_wait(struct ref_qp *qp);
void step_serve(void);

/* loop_steps.c */
void step_answer_turns(void);
void step_run_loop(void);
void step_dispatch(void);

/* lease_steps.c */
void collect_leases(void);
void note_lease_event(const struct dca_event *event);
void probe_with_a_lease(void);
void step_scatter(void);
void step_look_up_lease(void);
void put_lease(struct ref_lease *lease);
void step_get_lease(void);
void step_put_lease(void);
void step_share_lease(void);

/* pool_steps.c */
void note_maintenance(void);
void maintain(uint64_t delay_ns);
void step_maintain(void);
void step_grow(void);
void step_shrink(void);
void step_find_stalled(void);
void step_dump(void);
void step_destroy_pool(void);
void step_lose(void);
void step_refuse(void);
void step_limit_pinning(void);

/* episode.c */

/*
 * Opens a random pool, takes @steps random steps or as many as the dice last
 * for, shows that the pool still works, and closes it. It follows refusal_plan,
 * or if @unlucky may make plans of its own. Returns the steps taken.
 */
uint32_t run_episode(struct dice *dice, uint32_t steps, bool unlucky);

#endif
