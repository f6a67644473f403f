/* SPDX-License-Identifier: BSD-2-Clause */
/* The ways to hold messages in flight, whose memory is compared. */
#ifndef BENCH_HOLDERS_H
#define BENCH_HOLDERS_H

#include "classes.h"

/* No sender has more messages in flight. */
#define MOST_IN_FLIGHT 64U

/* What one connection has sent: the messages from tail to head are in flight. */
struct sender {
	union {
		struct dca_qp *qp;
		void *ring;
	};
	uint32_t head, tail;
	uint32_t last_tick;
	uint64_t tickets[MOST_IN_FLIGHT]; /* by seq */
};

/* One holder's pass through a story. */
struct run {
	struct sender *senders;
	uint32_t connections;
	uint32_t longest; /* message */
	const struct class_peer *peer;
	void *pool;
	double resident_before;
	/* The story keeps these, and leaves the peaks for its next holder. */
	uint64_t bytes_in_flight;
	uint32_t out[CLASSES], peaks[CLASSES];
};

/* All but bytes are optional. */
struct holder {
	const char *name;
	const char *colour;
	void (*open)(struct run *run);
	void (*close)(struct run *run);
	/* These two run before the head or the tail moves past the message. */
	uint64_t (*start)(struct run *run, struct sender *sender,
			  uint32_t length);
	void (*finish)(struct run *run, struct sender *sender, uint64_t ticket);
	/* Does any upkeep, and gives what the pool has taken, plus its records. */
	double (*bytes)(struct run *run, uint64_t now_ns);
};

extern const struct holder hold_nothing_more, hold_static_rings, hold_ucx_rings,
	hold_ucx_buffers, hold_dpdk_buffers, hold_paged, hold_sparse,
	hold_leases;

/* Nothing writes to messages, so this grows only by libdca's records. */
double resident_bytes(void);

#endif
