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
	uint32_t lkey;
	uint32_t place; /* among the live ones */
	uint8_t tag;
};

struct ref_ring {
	uint32_t head, tail;
	uint32_t moved_at; /* the first seq in the newer of two buffers */
	struct range slots[MAX_DEPTH];
};

struct ref_qp {
	struct rig_qp rig; /* rig.qp is NULL if there is none */
	uint32_t index;
	uint32_t dest; /* 0 is none */
	uint64_t buffer_size;
	uint64_t bytes; /* charged */
	uint64_t told_ns;
	uint64_t ticket; /* its place in the queue; 0 if that is not known */
	bool whole, moving, held, quiesced, dropped;
	bool waiting, told, lapsed, may_be_aside;
	bool forfeit; /* lapsed, and a claim has failed in another way since */
	struct ref_ring rings[RINGS];
};

struct ref_lease {
	struct dca_lease lease; /* id is 0 if there is none */
	uint32_t range; /* which several may share */
};

extern struct reference {
	struct dice *dice;
	struct dca_pool_attr attr;
	uint64_t unit, floor, cap, idle_ns;
	struct dca_pool_stats before; /* as the last step left them */
	uint64_t refusals_at_start, refusals_before;
	uint64_t tickets;
	uint64_t queued_since_ns; /* somebody has waited all the time since */
	bool maintaining;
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

static inline bool refused_now(void)
{
	return refusals_made != ref.refusals_before;
}

static inline bool refused_ever(void)
{
	return refusals_made != ref.refusals_at_start;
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

/* footprint.c */
uint64_t block_bytes(uint64_t length);
/* The most that one such block can keep from others, with its slab. */
uint64_t block_footprint(uint64_t length);
uint64_t most_footprint(struct ref_qp *qp);
uint64_t sum_slots(struct ref_qp *qp, uint64_t (*bytes_of)(uint64_t length));

/* ranges.c */
void range_take(struct range *range, uint32_t owner);
void range_give(struct range *range);
void check_ranges(void);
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
/* @qp is NULL for a lease. */
uint64_t limit_for(const struct ref_qp *qp, bool has_dest);
/* Requires a reason for refusing @bytes, which must be one run or need not. */
void check_refusal(const struct ref_qp *qp, int ret, uint64_t bytes, bool run);
/* Requires that the QP had a right to the bytes that it has just got. */
void check_grant(const struct ref_qp *qp);
void check_step(void);

/* ring_steps.c */
int claim(struct ref_qp *qp, enum dca_ring ring, uint32_t count);
void drain(struct ref_qp *qp);
void forget_slots(struct ref_qp *qp);
void recount_bytes(struct ref_qp *qp);
void step_claim(struct ref_qp *qp);
void step_claim_bytes(struct ref_qp *qp);
void step_complete(struct ref_qp *qp);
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
struct ref_qp *next_ready(void);
/* A claim or attach has given @ret. */
void note_attempt(struct ref_qp *qp, int ret);
void check_nobody_is_passed(const struct ref_qp *by);
void note_time(void);
void step_wait(struct ref_qp *qp);
void step_cancel_wait(struct ref_qp *qp);
void step_serve(void);

/* lease_steps.c */
void put_lease(struct ref_lease *lease);
void step_get_lease(void);
void step_put_lease(void);
void step_share_lease(void);

/* pool_steps.c */
void maintain(uint64_t delay_ns);
void step_maintain(void);
void step_grow(void);
void step_shrink(void);
void step_find_stalled(void);
void step_dump(void);
void step_destroy_pool(void);
void step_lose(void);
void step_refuse(void);

/* episode.c */

/*
 * Opens a random pool, takes @steps random steps or as many as the dice last
 * for, shows that the pool still works, and closes it. It follows refusal_plan,
 * or if @unlucky may make plans of its own. Returns the steps taken.
 */
uint32_t run_episode(struct dice *dice, uint32_t steps, bool unlucky);

#endif
