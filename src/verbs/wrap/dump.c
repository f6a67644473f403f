// SPDX-License-Identifier: BSD-2-Clause
#include "dump.h"

void dca__dump_enlist(struct dca_verbs_qp *qp)
{
	struct hub *hub = qp->cq->hub;

	pthread_mutex_lock(&hub->device->wrappers.lock);
	list_add_tail(&hub->qps, &qp->node);
	pthread_mutex_unlock(&hub->device->wrappers.lock);
}

void dca__dump_delist(struct dca_verbs_qp *qp)
{
	struct hub *hub = qp->cq->hub;

	pthread_mutex_lock(&hub->device->wrappers.lock);
	list_remove(&qp->node);
	pthread_mutex_unlock(&hub->device->wrappers.lock);
}

/*
 * A log hook may ask for a dump under any CQ's lock, so this takes none. It calls
 * no helper either, as a thread sanitizer would watch that one's reads.
 */
static racy_read struct dca_verbs_qp_stats
glance_at(const struct dca_verbs_qp *qp, uint64_t now_ns)
{
	struct dca_verbs_qp_stats stats = {
		.in_flight = qp->in_flight,
		.held = qp->backlogged,
		.pool_bytes = qp->borrower.held,
		.failures = qp->failures,
		.exposed_bytes = qp->exposed_bytes,
	};

	if (qp->attr.receive_size)
		stats.receives_posted = sub_or_zero(qp->receives->next_id,
						    qp->receives->first_posted);
	if (stats.in_flight + stats.held > qp->unsignaled)
		stats.stalled_ns =
			max_u64(sub_or_zero(now_ns, qp->progress_ns), 1);
	return stats;
}

static void dump_qp(struct dca_dump *dump, const struct dca_verbs_qp *qp,
		    uint64_t now_ns)
{
	static const char *const names[] = {
		"qp_num",     "user_data",  "in_flight",
		"held",	      "pool_bytes", "receives_posted",
		"stalled_ns", "failures",   "exposed_bytes",
	};
	const struct dca_verbs_qp_stats stats = glance_at(qp, now_ns);
	const uint64_t values[] = {
		qp->real->qp_num, qp->user_data,    stats.in_flight,
		stats.held,	  stats.pool_bytes, stats.receives_posted,
		stats.stalled_ns, stats.failures,   stats.exposed_bytes,
	};

	static_assert(ARRAY_SIZE(values) == ARRAY_SIZE(names), "one for each");
	if (stats.pool_bytes || stats.receives_posted || stats.exposed_bytes ||
	    stats.stalled_ns)
		dca_dump_connection(dump, ARRAY_SIZE(names), names, values);
}

void dca__dump_qps(void *context, struct dca_dump *dump)
{
	struct hub *hub = context;
	uint64_t now_ns = coarse_ns();

	pthread_mutex_lock(&hub->device->wrappers.lock);
	list_for_each(node, &hub->qps)
		dump_qp(dump, container_of(node, struct dca_verbs_qp, node),
			now_ns);
	pthread_mutex_unlock(&hub->device->wrappers.lock);
}
