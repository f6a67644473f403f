/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What is kept for each of the program's objects. The table finds each record by
 * the object's address. An object with no record passes through.
 *
 * Locks are taken in this order: an extended QP's or CQ's; the context's; those
 * of the verbs layer, or the table's.
 */
#ifndef DCA_DEPTH_RECORDS_H
#define DCA_DEPTH_RECORDS_H

#include <errno.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>

#include "../../common/list.h"
#include "../base/settings.h"
#include "../base/stock.h"
#include "table.h"

/* Whether a QP has a shallow send queue, and if not, why it passes through. */
enum fate {
	FATE_SERVED,
	FATE_NOT_RC,
	FATE_SHALLOW,
	FATE_SINGLE_THREADED,
	FATE_EXTENDED,
	FATE_DIRECT,
	FATE_REFUSED,
	FATE_COUNT,
};

/* Since the context was opened. */
struct depth_counts {
	uint64_t qps[FATE_COUNT];
	/* Entries of served QPs' send queues, and their bytes: now, and at most. */
	uint64_t saved_entries, peak_saved_entries;
	uint64_t saved_bytes, peak_saved_bytes;
	/* Of CQs that have been destroyed. */
	uint64_t requests, held_back, own_signals;
};

/* The thread that passes completion events on. See events.h. */
struct relay {
	struct ibv_comp_channel *real; /* NULL until there is a thread. */
	int stop_fd;
	pthread_t thread;
	int error; /* Why the real channel can no longer be read. */
};

struct depth_context {
	struct ibv_context *ibv;
	struct settings settings;
	uint32_t max_depth, max_cqe; /* The device's. */
	bool resizes_cqs; /* So the verbs layer makes its own room on them. */
	bool is_unsafe; /* To poll in the program's stead. */
	/* The provider's calls, which ours have replaced. */
	struct ibv_context_ops ops;
	struct ibv_context_ops layers_ops; /* What the verbs layer calls. */
	__typeof__(((struct verbs_context *)0)->create_qp_ex) create_qp_ex;
	__typeof__(((struct verbs_context *)0)->create_cq_ex) create_cq_ex;
	__typeof__(((struct verbs_context *)0)
			   ->alloc_parent_domain) alloc_parent_domain;
	/* In a forked child, which has no thread and takes no lock of it. */
	bool is_inherited;
	struct list node; /* Among the process's contexts. */

	/* The mutex guards all from here on, and every CQ's and channel's events. */
	pthread_mutex_t mutex;
	/* Made for the first CQ. Only its upkeep is used, and it pins nothing. */
	struct dca_pool *pool;
	struct ibv_pd *pd; /* The pool's own. */
	struct relay relay;
	bool has_lost_readers; /* So this record is never freed. */
	struct list channels, cqs, cq_users, parent_domains;
	struct depth_counts counts;
};

/* Its eventfd is readable just if there is an event, unless a thread reads it. */
struct depth_channel {
	struct ibv_comp_channel ibv;
	struct depth_context *context;
	struct list node;
	struct list raised; /* The CQs that have events. */
	uint32_t readers;
};

enum arming {
	DISARMED,
	WAS_SOLICITED, /* Its event has come, but a later arming may stand. */
	ARMED_SOLICITED,
	ARMED,
};

struct depth_cq {
	struct dca_verbs_cq *wrapped; /* NULL if its QPs pass through. */
	enum fate fate; /* Of those QPs. */
	struct ibv_cq *ibv;
	struct depth_context *context;
	struct list node;
	uint32_t added; /* Entries for the verbs layer, if it cannot resize. */
	uint32_t users; /* Queues of QPs that complete here. */

	struct depth_channel *channel; /* May be NULL. */
	enum arming arming;
	/* The completions that there had been when the program armed it. */
	uint64_t visible, hidden;
	uint32_t owed; /* Events for armings before the last. */
	uint32_t events; /* That the program has yet to read. */
	struct list raised;

	/* From ibv_start_poll() to ibv_end_poll(). */
	pthread_mutex_t poll_mutex;
	struct ibv_wc current;
};

/*
 * Any QP's hold on its CQs, by which one in use is refused before it is unwrapped.
 * The table has it under the address of the QP's number.
 */
struct cq_user {
	struct ibv_qp *ibv;
	struct depth_cq *cqs[2]; /* Either may be NULL. */
	struct list node;
};

/* A QP that is served. */
struct depth_qp {
	struct dca_verbs_qp *wrapped;
	struct ibv_qp *ibv;
	struct depth_cq *cq;
	struct ibv_qp_init_attr real; /* As the provider left it. */
	uint32_t depth; /* As the program asked. */
	struct batch *batch; /* For ibv_wr_*(); or NULL. */
};

struct parent_domain {
	struct ibv_pd *ibv;
	struct list node;
};

/* The record of a context on which new objects get records too; or NULL. */
static inline struct depth_context *serving(struct ibv_context *ibv)
{
	struct depth_context *context = table_find(ibv);

	return context && !context->is_inherited ? context : NULL;
}

static inline void context_lock(struct depth_context *context)
{
	pthread_mutex_lock(&context->mutex);
}

static inline void context_unlock(struct depth_context *context)
{
	pthread_mutex_unlock(&context->mutex);
}

static inline struct dca_verbs_cq_stats cq_stats(const struct depth_cq *cq)
{
	struct dca_verbs_cq_stats stats = { .struct_size = sizeof(stats) };

	if (cq->wrapped)
		dca_verbs_cq_query(cq->wrapped, &stats);
	return stats;
}

static inline void add_cq_counts(struct depth_counts *counts,
				 const struct depth_cq *cq)
{
	const struct dca_verbs_cq_stats stats = cq_stats(cq);

	counts->requests += stats.requests;
	counts->held_back += stats.held_back;
	counts->own_signals += stats.own_signals;
}

static inline struct dca_verbs_qp_stats qp_stats(const struct depth_qp *qp)
{
	struct dca_verbs_qp_stats stats = { .struct_size = sizeof(stats) };

	dca_verbs_qp_query(qp->wrapped, &stats);
	return stats;
}

/* For a creator: sets errno from a negative one, and gives NULL. */
static inline void *no_object(int ret)
{
	errno = -ret;
	return NULL;
}

#endif
