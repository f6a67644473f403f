/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connections for the tests of single promises: libdca at the near end, plain
 * verbs at the far one. close_links() frees all that these calls have made.
 */
#ifndef TESTS_PARITY_LINKS_H
#define TESTS_PARITY_LINKS_H

#include "ends.h"

#define TEXT_SIZE (64U * 1024)
#define SIGNALED IBV_SEND_SIGNALED
#define COPIED IBV_SEND_INLINE

/* Zeros give an RC QP with queues of 8, whose peer retries for ever. */
struct shape {
	struct queue *cq, *receive_cq; /* the second defaults to the first */
	struct dca_verbs_qp_attr attr;
	enum ibv_qp_type type;
	uint32_t real_depth, receive_depth, inline_size;
	uint32_t peers_depth; /* of both its queues */
	const uint8_t *peers_rnr_retry;
	bool sq_sig_all, passes_created, is_unwrapped;
	/* Takes the place of making and connecting the two QPs. */
	void (*connect)(struct ibv_qp_init_attr *near,
			struct ibv_qp_init_attr *far, struct ibv_qp **qps);
};

struct link {
	struct end near;
	struct ibv_qp *far;
	struct queue *cq;
	uint32_t near_number, far_number;
	/* Of the near end's requests. */
	uint32_t completions, failures, arrivals;
	/* Of the far end's messages. */
	uint32_t sent, acknowledged, received;
};

struct links {
	struct dca_verbs_srq *srq; /* new links use it, if it is set */
	struct ibv_mr *text; /* no byte of it is 0 */
	uint32_t received, turns;
	/* If set, it is given each lease that arrives, which is then not put. */
	void (*keep)(uint64_t lease_id);
};

extern struct links links;

void open_links(struct dca_pool_attr attr);
/* The pool can lock only @room bytes. */
void open_links_within(uint64_t room, struct dca_pool_attr attr);
void close_links(void);
void open_srq(struct dca_verbs_srq_attr attr);
struct dca_verbs_srq_stats srq_stats(void);
struct queue *open_queue(uint32_t size);
struct link *open_link(struct shape shape);
void close_near(struct link *link);
void close_far(struct link *link);

/* A send of @sge from the near end. Gives what the post does. */
int send_sge(struct link *link, struct ibv_sge sge, unsigned int flags);
int send_text(struct link *link, uint32_t length, unsigned int flags);
/* The same, but it polls for as long as the refusal is one that passes. */
int send_patiently(struct link *link, uint32_t length, unsigned int flags);
/* TEXT_SIZE bytes that nobody reads. */
struct ibv_sge link_inbox(void);
/* The far end posts receives, all of which have that buffer. */
void expect_arrivals(struct link *link, uint32_t count);
/* The far end sends messages of the text, whose bytes poll_near() checks. */
void peer_sends(struct link *link, uint32_t count, uint32_t length);

/* These two count what they poll. The second makes no call to libdca. */
void poll_near(struct queue *queue);
void poll_far(void);
/* One turn of an event loop: both of those, and the pool's events. */
void run_loop(struct queue *queue);
/* Runs that loop for so long. @queue may be NULL. */
void run_loop_for(struct queue *queue, uint64_t ms);

/* Pauses once the wait has lasted, and fails the test when it is a hang. */
void be_patient(uint64_t start_ns, const char *file, int line,
		const char *condition);

#define wait_until(condition, step)                                \
	for (const uint64_t start_ = now_ns(); !(condition);       \
	     be_patient(start_, __FILE__, __LINE__, #condition)) { \
		step;                                              \
	}

#endif
