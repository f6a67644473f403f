// SPDX-License-Identifier: BSD-2-Clause
/* The life of a wrapped CQ, and its statistics. */
#include <stdlib.h>
#include <unistd.h>

#include "directory.h"
#include "flight.h"
#include "harvest.h"
#include "reserve.h"
#include "turns.h"
#include "upkeep.h"

static const struct dca_service_ops cq_ops = {
	.struct_size = sizeof(cq_ops),
	.upkeep = dca__cq_upkeep,
	.take_events = dca__turns_take,
};

static void free_cq(struct dca_verbs_cq *cq)
{
	dca__reservations_trim(cq);
	free(cq->kept.ring);
	free(cq->flights);
	free(cq);
}

static struct dca_verbs_cq *new_cq(struct dca_pool *pool, struct ibv_cq *real,
				   uint32_t max_sends)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };
	struct dca_verbs_cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return NULL;
	dca_pool_query(pool, &stats);
	lock_init(&cq->lock);
	cq->real = real;
	cq->pool = pool;
	cq->queues = &dca__verbs_device(pool)->queues;
	cq->max_sends = max_sends;
	cq->first_wr_id = private_wr_ids(cq);
	cq->wr_id_span = (uint64_t)max_sends * sizeof(struct flight);
	cq->idle_ns = stats.idle_ns;
	cq->tick_at_ns = NEVER;
	cq->owner = getpid();
	list_init(&cq->ready);
	list_init(&cq->quiet);
	list_init(&cq->dead_tails);
	list_init(&cq->owed);
	list_init(&cq->due);
	list_init(&cq->spare_reservations);
	/* Only as many are ever touched as are in flight at once. */
	cq->flights = cq->untouched = calloc(max_sends, sizeof(struct flight));
	cq->wr_id_bias = cq->first_wr_id - (uintptr_t)cq->flights;
	cq->fast_wr.sg_list = &cq->fast_entry;
	if (cq->flights && dca__kept_resize(&cq->kept, 0))
		return cq;
	free_cq(cq);
	return NULL;
}

int dca_verbs_cq_create(struct dca_pool *pool, struct ibv_cq *cq,
			const struct dca_verbs_cq_attr *attr,
			struct dca_verbs_cq **out)
{
	struct dca_verbs_cq_attr settings;
	struct dca_verbs_cq *new;
	int ret;

	if (!pool || !cq || !out ||
	    dca_struct_read(attr, sizeof(settings), &settings) ||
	    settings.reserved || (int64_t)settings.max_sends > cq->cqe)
		return -EINVAL;
	if (!dca__verbs_device(pool))
		return -EOPNOTSUPP;
	if (!settings.max_sends)
		settings.max_sends = cq->cqe > 1 ? (uint32_t)cq->cqe / 2 : 1;

	new = new_cq(pool, cq, settings.max_sends);
	if (!new)
		return -ENOMEM;
	ret = dca_service_create(pool, &cq_ops, new, &new->service);
	if (!ret) {
		ret = dca__cq_enlist(new);
		if (ret)
			dca_service_destroy(new->service);
	}
	if (ret)
		free_cq(new);
	else
		*out = new;
	return ret;
}

static bool any_completion(const struct ibv_wc *wc, const void *key)
{
	(void)wc;
	(void)key;
	return true;
}

int dca_verbs_cq_destroy(struct dca_verbs_cq *cq)
{
	if (!cq)
		return -EINVAL;
	/* A child cannot trust the locks, and the real CQ is its parent's. */
	if (getpid() != cq->owner) {
		if (cq->stats.qps)
			return -EBUSY;
		list_remove(&cq->node);
		dca_service_destroy(cq->service);
		free_cq(cq);
		return 0;
	}

	if (dca__cq_unlist(cq))
		return -EBUSY;
	dca_service_destroy(cq->service);
	dca__harvest_purge(cq, any_completion, NULL);
	free_cq(cq);
	return 0;
}

int dca_verbs_cq_query(struct dca_verbs_cq *cq,
		       struct dca_verbs_cq_stats *stats)
{
	struct dca_verbs_cq_stats now;

	if (!cq || !stats)
		return -EINVAL;
	lock_take(&cq->lock);
	now = cq->stats;
	now.requests = requests_taken(cq);
	now.copies += cq->fast_posts;
	now.in_flight = cq->in_flight;
	now.kept = cq->kept.count;
	lock_drop(&cq->lock);
	return dca_struct_write(&now, sizeof(now), stats);
}
