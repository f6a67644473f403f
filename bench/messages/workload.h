/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The messages that every transport carries. Connections take turns in a fixed
 * random order. Each sends one burst, which arrives before the next is sent.
 * A message begins with its number, and the receiver adds those and the lengths
 * up, so that none can be lost or cut short unnoticed.
 */
#ifndef BENCH_MESSAGES_WORKLOAD_H
#define BENCH_MESSAGES_WORKLOAD_H

#include <string.h>

#include <infiniband/verbs.h>

#include "../load.h"

/* Endpoints 2n and 2n + 1 are connected, and every one sends. */
#define ENDPOINTS 1024U
#define LONGEST_BURST 16U
#define POLL_BATCH 16
#define BUFFER_SIZE 4096U
#define SHARED_RECEIVES 256U
#define PRIVATE_RECEIVES 8U
#define CQ_SIZE 16384
#define HEADER_SIZE 16U
#define MIXED_LENGTHS 1021U

/* Where a message lies when it is sent. */
enum source {
	UNREGISTERED, /* in memory that the sender reuses at once */
	REGISTERED, /* in the sender's own region, until its completion */
	IN_PLACE, /* it is written to the transport's buffer */
};

struct kind {
	const char *name, *description;
	enum source source;
	uint32_t length; /* 0 is log-uniform, from 16 to BUFFER_SIZE */
	uint32_t burst;
	uint32_t senders; /* the first so many endpoints; 0 is all */
	uint32_t inline_size; /* that the QPs are made with */
	uint32_t buffer_size; /* of a receive */
	bool has_header; /* which lies apart from the rest */
	bool chains; /* a burst is one post */
	bool has_two_cqs;
	bool has_poller; /* another thread receives */
	bool has_private_receives;
};

/* One transport's state begins with this. */
struct session {
	/* What the receiver has told a poster on another thread. */
	struct counter announced;
	uint64_t arrived_sum;
	uint32_t arrived;
	/* These also keep the sender's fields off the receiver's cache line. */
	uint16_t order[ENDPOINTS], lengths[MIXED_LENGTHS];
	struct kind kind;
	struct ibv_pd *pd;
	/* Registered. Messages are sent or copied from here. */
	struct ibv_mr *text;
	uint32_t visit, sent;
	uint64_t sent_sum;
};

struct transport {
	const char *name;
	struct session *(*open)(struct ibv_pd *pd, const struct kind *kind);
	/* Sends so many messages, and unless the kind has a poller gets them. */
	void (*exchange)(struct session *session, uint32_t messages);
	/* The poller's: takes what has arrived. */
	void (*progress)(struct session *session);
	void (*close)(struct session *session);
};

extern const struct transport with_libdca, with_plain_verbs, with_ucx;

/* It ends with one that has no name. */
extern const struct kind kinds[];

const struct kind *kind_named(const char *name);
/* Allocates @size bytes, which begin with the session. */
void *session_open(size_t size, struct ibv_pd *pd, const struct kind *kind);
void session_close(struct session *session);
/* A connected QP for each endpoint, made from a copy of @init. */
void create_endpoints(struct ibv_pd *pd, struct ibv_qp_init_attr *init,
		      struct ibv_qp **qps);
void free_region(struct ibv_mr *region);
/* Carries so many messages, checks them, and gives the time of one. */
double time_messages(const struct transport *transport, struct session *session,
		     uint32_t messages);

/* Numbers the next message, which lies at @bytes. */
static always_inline void stamp(struct session *session, void *bytes,
				uint32_t length)
{
	const uint64_t number = session->sent++;

	memcpy(bytes, &number, sizeof(number));
	session->sent_sum += number + length;
}

/* Writes the whole of the next message to @bytes. */
static always_inline void compose(struct session *session, void *bytes,
				  uint32_t length)
{
	memcpy(bytes, session->text->addr, length);
	stamp(session, bytes, length);
}

static always_inline uint32_t next_length(const struct session *session)
{
	return session->kind.length ?
		       session->kind.length :
		       session->lengths[session->sent % MIXED_LENGTHS];
}

static always_inline void consume(struct session *session, const void *bytes,
				  uint32_t length)
{
	uint64_t number;

	memcpy(&number, bytes, sizeof(number));
	session->arrived_sum += number + length;
	session->arrived++;
}

/* A poster is at most so far ahead of its poller, as credits would keep it. */
#define CREDITS 64U

/* A transport's exchange(), with its two calls inlined. */
static always_inline void
exchange_with(struct session *session, uint32_t messages,
	      void (*send_burst)(struct session *session, uint32_t endpoint),
	      void (*progress)(struct session *session))
{
	const bool has_poller = session->kind.has_poller;

	for (const uint32_t end = session->sent + messages;
	     session->sent != end;) {
		if (has_poller && session->sent % RELAY_BATCH == 0 &&
		    session->sent >= CREDITS)
			await_count(&session->announced,
				    session->sent + RELAY_BATCH - CREDITS);
		send_burst(session,
			   session->order[session->visit++ % ENDPOINTS]);
		while (!has_poller && session->arrived != session->sent)
			progress(session);
	}
}

#endif
