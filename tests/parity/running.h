/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of the program that is running, and the parts that run it. */
#ifndef TESTS_PARITY_RUNNING_H
#define TESTS_PARITY_RUNNING_H

#include "ends.h"
#include "run.h"

struct runner {
	const struct lane *lane;
	uint32_t index;
	struct record *records;
	struct end near; /* .real is NULL once it is closed */
	struct ibv_qp *far; /* NULL once it has died */
	uint32_t near_number, far_number;
	struct ibv_mw *windows[MOST_REQUESTS];
	uint32_t keys[MOST_REQUESTS];
	struct ibv_sge reserved[MOST_REQUESTS];
	uint64_t held_leases[MOST_REQUESTS];
	uint32_t posted; /* requests */
	uint32_t awaited; /* requests whose receives the far end has posted */
	uint32_t sent, acknowledged; /* messages of the far end */
	uint32_t flushed_receives;
	uint64_t first_post_ns;
	bool is_refused; /* it posts nothing until its DCA_EVENT_TURN */
	bool has_met_fate, is_done;
};

struct run {
	const struct program *program;
	struct outcome *outcome;
	struct ibv_mr *arena;
	bool through_libdca;
	bool is_wedged; /* so that another call to libdca might never return */
	struct dice dice;
	struct ibv_comp_channel *channel;
	struct queue queues[MOST_CQS], far_queue;
	struct ibv_srq *real_srq;
	struct dca_verbs_srq *srq;
	struct ibv_ah *address;
	struct runner runners[MOST_LANES];
	uint64_t steps; /* rises whenever anything happens */
};

extern struct run run;

#define for_each_runner(each)                      \
	for (struct runner * (each) = run.runners; \
	     (each) < run.runners + run.program->lane_count; (each)++)

#define insist(condition, ...)                                  \
	do {                                                    \
		if (!(condition))                               \
			fail_program(run.program, __VA_ARGS__); \
	} while (0)

static inline uint8_t *bytes_at(uint32_t offset)
{
	return (uint8_t *)run.arena->addr + offset;
}

static inline struct ibv_sge sge_of(struct part part)
{
	return part_of(run.arena, part.offset, part.length);
}

/* setup.c. False as run_program() is; close_run() must follow either way. */
bool open_run(void);
void close_near_end(struct runner *runner);
void close_far_end(struct runner *runner);
void close_run(void);

/* run.c. Calls libdca, at times from a thread that has been cancelled. */
int call_library(int (*call)(void *argument), void *argument);

/* outcome.c. Adds a completion to a record. */
struct completion *keep(struct record *record, const struct ibv_wc *wc);

/* sending.c: from the near end to the far one. */
void prepare_windows(struct runner *runner);
/* The far end posts the receives of the first @count requests. */
void await_requests(struct runner *runner, uint32_t count);
void post_chain(struct runner *runner);
/* False if it is no completion of one of the lane's requests. */
bool note_send(struct runner *runner, const struct ibv_wc *wc);
void note_arrival(struct runner *runner, const struct ibv_wc *wc);

/* receiving.c: from the far end to the near one. */
bool receives_in_leases(void);
/* Posts a plain program's first receives, on the SRQ if it has one. */
void post_buffers(struct ibv_qp *qp, uint32_t lane);
void send_burst(struct runner *runner);
void note_receive(struct runner *runner, const struct ibv_wc *wc);
void read_held_leases(struct runner *runner);
/* Whether a receive is sure to be posted for one more message to @runner. */
bool has_credit(const struct runner *runner);

#endif
