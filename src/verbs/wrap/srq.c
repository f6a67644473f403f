// SPDX-License-Identifier: BSD-2-Clause
/* The life of an SRQ. */
#include "../post/harvest.h"
#include "../post/watch.h"
#include "mail.h"
#include "upkeep.h"

#define DEFAULT_BUFFER_SIZE 4096U
#define DEFAULT_MAX_POSTED 256U
/* Most NICs never free the place of a receive that is lost, so ask for more. */
#define LEAST_REAL_SIZE 1023U

static int read_attr(const struct dca_verbs_srq_attr *given,
		     const struct verbs_device *device,
		     struct dca_verbs_srq_attr *attr, uint32_t *most)
{
	struct ibv_pd *pd = device->domains[0].pd;
	struct ibv_device_attr limits;
	int ret;

	if (dca_struct_read(given, sizeof(*attr), attr) ||
	    attr->flags & ~DCA_VERBS_RECEIVE_FIT ||
	    (attr->max_posted && attr->min_posted > attr->max_posted))
		return -EINVAL;
	ret = ibv_query_device(pd->context, &limits);
	if (ret)
		return dca__verbs_error(pd, verbs_errno(ret));
	/* mlx5 and hns copy a short message to its buffer as the CPU polls. */
	if (limits.max_srq <= 0 || limits.max_srq_wr <= 0 ||
	    device->attr.flags & DCA_VERBS_NO_CPU_ACCESS)
		return -EOPNOTSUPP;
	*most = min_u32((uint32_t)limits.max_srq_wr, DCA_MAX_DEPTH);

	if (!attr->buffer_size)
		attr->buffer_size = DEFAULT_BUFFER_SIZE;
	if (!attr->max_posted)
		attr->max_posted = max_u32(min_u32(DEFAULT_MAX_POSTED, *most),
					   attr->min_posted);
	return attr->max_posted > *most ? -E2BIG : 0;
}

static uint64_t committed(const struct dca_verbs_srq *srq)
{
	return srq->min_posted *
	       dca__hub_lease_cost(srq->queue.hub, srq->queue.buffer_size);
}

/* Senders cannot reclaim posted receives, so they are left half of the pool. */
static int fit_to_pool(struct dca_verbs_srq *srq,
		       const struct dca_verbs_srq_attr *attr)
{
	struct hub *hub = srq->queue.hub;
	uint64_t half = sub_or_zero(dca__hub_budget(hub, false),
				    READ_ONCE(hub->receive_bytes)) /
			2;
	uint32_t most = (uint32_t)min_u64(
		max_u64(half / dca__hub_lease_cost(hub, attr->buffer_size), 1),
		attr->max_posted);

	srq->min_posted = attr->min_posted ? attr->min_posted : most;
	srq->max_posted = max_u32(most, srq->min_posted);
	srq->queue.least = srq->min_posted;
	srq->queue.ceiling = srq->max_posted;
	srq->queue.buffer_size = attr->buffer_size;
	return committed(srq) > dca__hub_budget(hub, true) ? -E2BIG : 0;
}

/* Expects upkeep_lock. */
static int start(struct dca_verbs_srq *srq, uint32_t most)
{
	struct ibv_srq_init_attr init = {
		.attr.max_wr = min_u32(max_u32(2 * srq->max_posted - 1,
					       LEAST_REAL_SIZE),
				       most),
		.attr.max_sge = 1,
	};
	struct recv_queue *queue = &srq->queue;
	struct hub *hub = queue->hub;
	struct ibv_pd *pd = hub->device->domains[0].pd;
	int ret;

	queue->srq = ibv_create_srq(pd, &init);
	if (!queue->srq)
		return errno == ENOSYS ? -EOPNOTSUPP :
					 dca__verbs_error(pd, errno);
	srq->loopback.unavailable = verbs_is_iwarp(pd->context);
	ret = dca__recv_refill(queue);
	if (ret) {
		ibv_destroy_srq(queue->srq);
		return ret;
	}
	__atomic_add_fetch(&hub->receive_bytes, committed(srq),
			   __ATOMIC_RELAXED);
	dca__recv_ask_upkeep(queue, 0);
	pthread_mutex_lock(&hub->srqs_lock);
	list_add_tail(&hub->srqs, &srq->node);
	WRITE_ONCE(hub->has_srqs, true);
	pthread_mutex_unlock(&hub->srqs_lock);
	return 0;
}

static int create(struct hub *hub, const struct dca_verbs_srq_attr *attr,
		  uint32_t most, struct dca_verbs_srq **out)
{
	struct dca_verbs_srq *srq = calloc(1, sizeof(*srq));
	int ret;

	if (!srq)
		return -ENOMEM;
	dca__lock_init(&srq->lock);
	list_init(&srq->receivers);
	srq->queue.lock = &srq->lock;
	srq->queue.hub = hub;
	srq->psns_move = hub->device->domains[0].vendor_id == VENDOR_SOFT_ROCE;

	pthread_mutex_lock(&hub->upkeep_lock);
	ret = fit_to_pool(srq, attr);
	/* The ring has room for as many again that are overtaken. */
	if (!ret)
		ret = dca__recv_init(&srq->queue, 2 * srq->max_posted,
				     attr->flags);
	if (!ret && (ret = start(srq, most)))
		dca__recv_free(&srq->queue);
	pthread_mutex_unlock(&hub->upkeep_lock);
	if (ret)
		free(srq);
	else
		*out = srq;
	return ret;
}

int dca_verbs_srq_create(struct dca_pool *pool,
			 const struct dca_verbs_srq_attr *attr,
			 struct dca_verbs_srq **out)
{
	struct dca_verbs_srq_attr settings;
	int cancel_state, ret;
	uint32_t most = 0;
	struct hub *hub;

	if (!pool || !out)
		return -EINVAL;
	ret = dca__hub_get(pool, &hub);
	if (ret)
		return ret;
	cancel_state = defer_cancel();
	ret = read_attr(attr, hub->device, &settings, &most);
	if (!ret)
		ret = create(hub, &settings, most, out);
	allow_cancel(cancel_state);
	if (ret)
		dca__hub_put(hub);
	return ret;
}

static int destroy_real(struct dca_verbs_srq *srq)
{
	struct recv_queue *queue = &srq->queue;
	struct ibv_pd *pd = queue->srq->pd;
	int ret;

	/* Its wrapper refers to the SRQ, even if the device is gone. */
	if (srq->members)
		return -EBUSY;
	lock_take(&srq->lock);
	dca__srq_close_loopback(srq);
	ret = ibv_destroy_srq(queue->srq);
	if (ret)
		ret = dca__verbs_error(pd, verbs_errno(ret));
	if (!ret || ret == -ENODEV)
		dca__recv_stop(queue);
	lock_drop(&srq->lock);
	return ret == -ENODEV ? 0 : ret;
}

static bool is_of_queue(const struct kept_wc *kept, const void *queue)
{
	return kept->queue == queue;
}

/* Expects upkeep_lock. */
static void unlist(struct dca_verbs_srq *srq)
{
	struct hub *hub = srq->queue.hub;

	/* Once it is off the list, a CQ would pass its completions through. */
	list_for_each(node, &hub->cqs) {
		struct dca_verbs_cq *cq = cq_of_node(node);

		lock_take(&cq->lock);
		dca__cq_refresh(cq, false);
		dca__harvest(cq, UINT32_MAX);
		dca__harvest_purge(cq, is_of_queue, &srq->queue);
		cq->likely_srq = NULL;
		dca__room_unfeed(&cq->room, srq);
		lock_drop(&cq->lock);
	}
	pthread_mutex_lock(&hub->srqs_lock);
	list_remove(&srq->node);
	WRITE_ONCE(hub->has_srqs, !list_empty(&hub->srqs));
	pthread_mutex_unlock(&hub->srqs_lock);
	__atomic_sub_fetch(&hub->receive_bytes, committed(srq),
			   __ATOMIC_RELAXED);
}

int dca_verbs_srq_destroy(struct dca_verbs_srq *srq)
{
	int cancel_state, ret = 0;
	struct hub *hub;

	if (!srq)
		return -EINVAL;
	hub = srq->queue.hub;
	cancel_state = defer_cancel();
	if (hub_is_inherited(hub)) {
		dca__recv_free(&srq->queue);
	} else {
		pthread_mutex_lock(&hub->upkeep_lock);
		ret = destroy_real(srq);
		if (!ret) {
			unlist(srq);
			/* A lease that a refill took early still has its event. */
			dca__take_mail(hub);
			dca__recv_free(&srq->queue);
		}
		pthread_mutex_unlock(&hub->upkeep_lock);
	}
	allow_cancel(cancel_state);
	if (!ret) {
		free(srq->listed.qps);
		free(srq->older.qps);
		free(srq);
		dca__hub_put(hub);
	}
	return ret;
}

struct ibv_srq *dca_verbs_srq_handle(const struct dca_verbs_srq *srq)
{
	return srq ? srq->queue.srq : NULL;
}

int dca_verbs_srq_query(struct dca_verbs_srq *srq,
			struct dca_verbs_srq_stats *stats)
{
	struct dca_verbs_srq_stats now;

	if (!srq || !stats)
		return -EINVAL;
	lock_take(&srq->lock);
	now = srq->queue.stats;
	now.posted = recv_posted(&srq->queue);
	now.target = srq->queue.target;
	now.refills = srq->queue.next_id - srq->queue.first_id;
	now.peak_posted = srq->queue.peak;
	now.receives = now.refills - now.posted - recv_overtaken(&srq->queue) -
		       now.set_aside - srq->queue.undelivered;
	lock_drop(&srq->lock);
	return dca_struct_write(&now, sizeof(now), stats);
}
