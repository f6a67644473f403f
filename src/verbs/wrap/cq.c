// SPDX-License-Identifier: BSD-2-Clause
/* The life of a wrapped CQ, and what can be asked of it. */
#include "../post/harvest.h"
#include "../post/records.h"
#include "../post/watch.h"
#include "../recv/visit.h"
#include "provider.h"
#include "upkeep.h"

static void free_cq(struct dca_verbs_cq *cq)
{
	dca__records_free(cq);
	map_free(&cq->qps);
	map_free(&cq->visitor.queues);
	free(cq->kept.ring);
	free(cq);
}

static struct dca_verbs_cq *new_cq(struct hub *hub, struct ibv_cq *real,
				   const struct dca_verbs_cq_attr *attr)
{
	struct dca_verbs_cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return NULL;
	dca__lock_init(&cq->lock);
	cq->hub = hub;
	cq->pool = hub->pool;
	cq->real = real;
	cq->key = (uintptr_t)real;
	cq->ids_unused = cq->next_id = first_wr_id(cq);
	cq->ops = attr->ops ? attr->ops : &real->context->ops;
	cq->room = (struct room){ .max_sends = attr->max_sends,
				  .callers_size = (uint32_t)real->cqe,
				  .qps = &cq->qps,
				  .cq = real,
				  .service = hub->service };
	visitor_init(&cq->visitor);
	cq->watch = WATCH_NONE;
	map_init(&cq->qps);
	list_init(&cq->ready);
	list_init(&cq->room.feeds);
	list_init(&cq->active);
	list_init(&cq->watch_node);
	dca__provider_describe_cq(cq);
	dca__room_plan(&cq->room);
	if (dca__kept_resize(&cq->kept, 0))
		return cq;
	free_cq(cq);
	return NULL;
}

static int enlist(struct dca_verbs_cq *cq)
{
	struct hub *hub = cq->hub;
	struct verbs_wrappers *wrappers = &hub->device->wrappers;
	int ret = provider_allows_threads() ?
			  dca_service_stand_by(hub->service) :
			  0;

	if (ret < 0)
		return ret;
	cq->has_ticks = ret;
	pthread_mutex_lock(&hub->upkeep_lock);
	pthread_mutex_lock(&wrappers->lock);
	ret = map_add(&wrappers->cqs, &cq->key);
	pthread_mutex_unlock(&wrappers->lock);
	if (!ret)
		list_add_tail(&hub->cqs, &cq->node);
	pthread_mutex_unlock(&hub->upkeep_lock);
	return ret;
}

static int create(struct dca_pool *pool, struct ibv_cq *real,
		  const struct dca_verbs_cq_attr *attr,
		  struct dca_verbs_cq **out)
{
	struct dca_verbs_cq *cq;
	struct hub *hub;
	int ret = dca__hub_get(pool, &hub);

	if (ret)
		return ret;
	cq = new_cq(hub, real, attr);
	ret = cq ? enlist(cq) : -ENOMEM;
	if (!ret) {
		*out = cq;
		return 0;
	}
	if (cq)
		free_cq(cq);
	dca__hub_put(hub);
	return ret;
}

int dca_verbs_cq_create(struct dca_pool *pool, struct ibv_cq *cq,
			const struct dca_verbs_cq_attr *attr,
			struct dca_verbs_cq **out)
{
	struct dca_verbs_cq_attr settings;

	if (!pool || !cq || !out ||
	    dca_struct_read(attr, sizeof(settings), &settings) ||
	    settings.reserved || settings.reserved2 ||
	    (int64_t)settings.max_sends > cq->cqe)
		return -EINVAL;
	return create(pool, cq, &settings, out);
}

int dca_verbs_cq_resize(struct dca_verbs_cq *cq, uint32_t size)
{
	int cancel_state, ret = -EINVAL;

	if (!cq || !size)
		return ret;
	cancel_state = defer_cancel();
	dca__cq_enter(cq, false);
	dca__harvest(cq, UINT32_MAX);
	if (cq->kept.count <= size)
		ret = dca__room_resize(&cq->room, size);
	lock_drop(&cq->lock);
	allow_cancel(cancel_state);
	return ret;
}

static bool any_completion(const struct kept_wc *kept, const void *key)
{
	(void)kept;
	(void)key;
	return true;
}

/* Lets an SRQ that this CQ had held down post as many as the others allow. */
static void unfeed(struct dca_verbs_cq *cq, struct dca_verbs_srq *srq)
{
	bool was_limit = dca__room_fed(&cq->room, srq) < srq->max_posted;
	uint32_t most = srq->max_posted;

	dca__room_unfeed(&cq->room, srq);
	if (!was_limit)
		return;
	list_for_each(node, &cq->hub->cqs) {
		struct dca_verbs_cq *other = cq_of_node(node);

		lock_take(&other->lock);
		most = min_u32(most, dca__room_fed(&other->room, srq));
		lock_drop(&other->lock);
	}
	lock_take(&srq->lock);
	srq_limit(srq, most);
	lock_drop(&srq->lock);
}

/* Expects upkeep_lock. Afterwards nothing can reach the CQ. */
static int unlist(struct dca_verbs_cq *cq)
{
	struct verbs_wrappers *wrappers = &cq->hub->device->wrappers;

	if (cq->room.senders || cq->private_queues)
		return -EBUSY;
	lock_take(&cq->lock);
	/* Receives that are left on the real CQ would be lost to their SRQ. */
	if (!list_empty(&cq->room.feeds))
		dca__harvest(cq, UINT32_MAX);
	dca__harvest_purge(cq, any_completion, NULL);
	dca__cq_set_watch(cq, WATCH_NONE);
	lock_drop(&cq->lock);
	list_remove(&cq->node);
	map_for_each(slot, &cq->qps) {
		if (*slot)
			qp_of_name(*slot)->recv_cq = NULL;
	}
	list_for_each(node, &cq->hub->srqs)
		unfeed(cq, container_of(node, struct dca_verbs_srq, node));
	pthread_mutex_lock(&wrappers->lock);
	map_remove(&wrappers->cqs, &cq->key);
	pthread_mutex_unlock(&wrappers->lock);
	return 0;
}

int dca_verbs_cq_destroy(struct dca_verbs_cq *cq)
{
	struct hub *hub;
	int ret = 0;

	if (!cq)
		return -EINVAL;
	hub = cq->hub;
	if (!hub_is_inherited(hub)) {
		int cancel_state = defer_cancel();

		pthread_mutex_lock(&hub->upkeep_lock);
		ret = unlist(cq);
		pthread_mutex_unlock(&hub->upkeep_lock);
		allow_cancel(cancel_state);
		if (!ret)
			free_cq(cq);
	} else if (cq->room.senders) {
		ret = -EBUSY;
	} else if (!dca__lock_was_held(&cq->lock)) {
		while (cq->kept.count) {
			const struct kept_wc *kept = kept_pop(&cq->kept);

			if (kept->queue)
				dca_lease_put(hub->pool, kept->wc.wr_id);
		}
		list_for_each_safe(node, &cq->room.feeds)
			free(node);
		free_cq(cq);
	}
	if (!ret)
		dca__hub_put(hub);
	return ret;
}

static never_inline int find_elsewhere(struct dca_verbs_cq *cq, uint64_t name,
				       uint64_t *user_data)
{
	struct verbs_wrappers *wrappers = &cq->hub->device->wrappers;
	const struct dca_verbs_qp *qp;

	pthread_mutex_lock(&wrappers->lock);
	qp = qp_of_name(map_find(&wrappers->qps, name));
	if (qp)
		*user_data = qp->user_data;
	pthread_mutex_unlock(&wrappers->lock);
	return qp ? 0 : -ENOENT;
}

int dca_verbs_cq_find_qp(struct dca_verbs_cq *cq, uint32_t qp_num,
			 uint64_t *user_data)
{
	const struct dca_verbs_qp *qp;

	if (unlikely(!cq || !user_data))
		return -EINVAL;
	/* Another thread may hold the CQ's lock while the device works. */
	if (unlikely(!lock_take_seat(&cq->lock)))
		return find_elsewhere(cq, cq->name_base + qp_num, user_data);
	qp = qp_of_name(map_find(&cq->qps, cq->name_base + qp_num));
	if (likely(qp))
		*user_data = qp->user_data;
	lock_drop(&cq->lock);
	return likely(qp) ?
		       0 :
		       find_elsewhere(cq, cq->name_base + qp_num, user_data);
}

int dca_verbs_cq_query(struct dca_verbs_cq *cq,
		       struct dca_verbs_cq_stats *stats)
{
	struct dca_verbs_cq_stats now;

	if (!cq || !stats)
		return -EINVAL;
	lock_take(&cq->lock);
	now = cq->stats;
	now.requests = cq->next_id - cq->ids_unused;
	now.qps = cq->room.senders;
	now.in_flight = cq->room.in_flight + cq->probes;
	now.kept = cq->kept.count;
	lock_drop(&cq->lock);
	return dca_struct_write(&now, sizeof(now), stats);
}
