/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Many connections that exchange checked messages through the post and poll
 * layer. Both ends of each are in this process, on one pool and one SRQ.
 */
#ifndef TESTS_VERBS_MESH_H
#define TESTS_VERBS_MESH_H

#include "loopback.h"

#define MESSAGE_SIZE 8192U
#define REAL_DEPTH 7
#define DEPTH 512

struct mesh_attr {
	uint32_t connections;
	uint32_t ask_every; /* every Nth message is signaled; 0 is none */
	/* Most messages under way, as iWARP needs; 0 is any. */
	uint32_t credits;
	uint32_t longest; /* default MESSAGE_SIZE */
	struct dca_pool_attr pool;
	struct dca_verbs_cq_attr send_cq;
	struct dca_verbs_qp_attr qp;
	struct dca_verbs_srq_attr srq;
};

/* Ends 2n and 2n + 1 are connected. The counts are of this end's messages. */
struct end {
	struct ibv_qp *real;
	struct dca_verbs_qp *qp; /* NULL once destroyed */
	uint32_t wanted, sent, arrived, completed;
	bool refused; /* it posts nothing until its DCA_EVENT_TURN */
	bool doomed; /* it may fail, and its messages need not arrive */
	bool failed;
};

struct mesh {
	struct mesh_attr attr;
	struct end *ends;
	uint32_t count;
	struct ibv_comp_channel *channel;
	struct ibv_cq *real_sends, *real_receives;
	struct dca_verbs_cq *sends, *receives;
	struct dca_verbs_srq *srq;
	bool ignores_sends; /* the loop does not poll the send CQ */
	_Atomic uint32_t under_way;
	_Atomic uint64_t refusals;
	uint64_t messages, bytes, failures, slept_ns;
};

extern struct mesh mesh;

/* Replaces the fixture's pool. */
void mesh_open(struct mesh_attr attr);
/* Fails if a lease, a slot or a QP is left in the pool. */
void mesh_close(void);
void destroy_end(struct end *end);
struct dca_verbs_srq_stats srq_stats(void);

/* Posts the end's next message, and returns as dca_verbs_post_send() does. */
int post_next(struct end *end);
/* These two check what they poll, and say whether there was any. */
bool take_sends(void);
bool take_receives(void);
/* One turn of an event loop. False if it slept for @limit_ms in vain. */
bool mesh_turn(int limit_ms);
/* Whether all that is wanted has arrived and, unless ignored, completed. */
bool mesh_is_done(void);
void mesh_run(void);
/* Runs until the SRQ is at its least and the pool pins at most @pinned bytes. */
void mesh_rest(uint64_t pinned);

#endif
