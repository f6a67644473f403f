// SPDX-License-Identifier: BSD-2-Clause
/* The life of an SRQ, and its upkeep. */
#include <stdlib.h>
#include <unistd.h>

#include "../post/post.h"
#include "srq.h"

#define DEFAULT_BUFFER_SIZE 4096U
#define DEFAULT_MIN_POSTED 16U
#define DEFAULT_MAX_POSTED 256U

static void take_mail(struct dca_verbs_srq *srq)
{
	struct dca_event events[SRQ_BATCH];

	/* The refill looks at the leases themselves. */
	while (dca_service_poll(srq->service, SRQ_BATCH, events) == SRQ_BATCH)
		;
}

/* Empties every CQ of the pool, for which it drops the lock. */
static void sweep(struct dca_verbs_srq *srq)
{
	uint64_t oldest_posted = srq->next_serial - srq->posted_count;

	lock_drop(&srq->lock);
	dca__cqs_harvest(srq->queues, srq->pool, NULL, NULL);
	lock_take(&srq->lock);
	dca__srq_swept(srq, oldest_posted);
}

static uint64_t upkeep(void *context, uint64_t now_ns)
{
	struct dca_verbs_srq *srq = context;
	uint64_t next_ns, recover_ns;

	take_mail(srq);
	lock_take(&srq->lock);
	if (!srq->real) {
		lock_drop(&srq->lock);
		return NEVER;
	}
	dca__srq_review(srq, now_ns);
	next_ns = dca__srq_withdraw(srq, now_ns);
	recover_ns = dca__srq_recover(srq, now_ns, false);
	if (srq->unswept || recover_ns <= now_ns) {
		/* A completion may only be lying on a CQ that nobody polls. */
		sweep(srq);
		recover_ns = dca__srq_recover(srq, now_ns, true);
	}
	dca__srq_refill(srq);
	next_ns = min_u64(min_u64(next_ns, recover_ns), srq->review_at_ns);
	lock_drop(&srq->lock);
	return next_ns;
}

static const struct dca_service_ops srq_ops = {
	.struct_size = sizeof(srq_ops),
	.upkeep = upkeep,
};

static int read_attr(const struct dca_verbs_srq_attr *given, struct ibv_pd *pd,
		     struct dca_verbs_srq_attr *attr, uint32_t *most)
{
	struct ibv_device_attr limits;
	int ret;

	if (dca_struct_read(given, sizeof(*attr), attr) || attr->reserved ||
	    (attr->max_posted && attr->min_posted > attr->max_posted))
		return -EINVAL;
	ret = ibv_query_device(pd->context, &limits);
	if (ret)
		return dca__verbs_error(pd, verbs_errno(ret));
	if (limits.max_srq <= 0 || limits.max_srq_wr <= 0)
		return -EOPNOTSUPP;
	*most = min_u32((uint32_t)limits.max_srq_wr, DCA_MAX_DEPTH);

	if (!attr->buffer_size)
		attr->buffer_size = DEFAULT_BUFFER_SIZE;
	if (!attr->max_posted)
		attr->max_posted = max_u32(min_u32(DEFAULT_MAX_POSTED, *most),
					   attr->min_posted);
	return attr->max_posted > *most ? -E2BIG : 0;
}

static struct dca_verbs_srq *new_srq(struct dca_pool *pool,
				     const struct dca_verbs_srq_attr *attr)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };
	struct dca_verbs_srq *srq = calloc(1, sizeof(*srq));

	if (!srq)
		return NULL;
	dca_pool_query(pool, &stats);
	lock_init(&srq->lock);
	srq->pool = pool;
	srq->queues = &dca__verbs_device(pool)->queues;
	srq->attr = *attr;
	srq->first_wr_id = private_wr_ids(srq);
	srq->owner = getpid();
	list_init(&srq->node);
	list_init(&srq->spare);
	list_init(&srq->posted);
	list_init(&srq->overtaken);
	srq->period_ns = max_u64(stats.idle_ns / 2, 1);
	srq->grace_ns = stats.idle_ns;
	srq->review_at_ns = NEVER;
	/* As many again may be overtaken. Only those that are used are touched. */
	srq->capacity = 2 * attr->max_posted + SRQ_BATCH;
	srq->receives = calloc(srq->capacity, sizeof(*srq->receives));
	srq->waits = calloc(max_u64(attr->min_posted, DEFAULT_MIN_POSTED),
			    sizeof(*srq->waits));
	return srq;
}

/* For an SRQ that neither the device nor any poll can reach. */
static void free_srq(struct dca_verbs_srq *srq)
{
	if (srq->service) {
		dca__srq_cancel_waits(srq);
		take_mail(srq);
		dca_service_destroy(srq->service);
	}
	for (uint32_t i = 0; i < srq->touched; i++) {
		if (srq->receives[i].state != RECEIVE_SPARE)
			dca_lease_put(srq->pool, srq->receives[i].lease_id);
	}
	free(srq->receives);
	free(srq->waits);
	free(srq);
}

/*
 * Unless min_posted is given, half of a cap is left to the senders: they can take
 * nothing back from the least, nor on iWARP from growth.
 */
static int fit_to_cap(struct dca_verbs_srq *srq)
{
	struct dca_verbs_srq_attr *attr = &srq->attr;
	uint64_t all = dca_service_room(srq->service, true, false);
	uint64_t half = dca_service_room(srq->service, false, false) / 2;
	uint64_t most = min_u64(half / attr->buffer_size, attr->max_posted);

	if (!attr->min_posted)
		attr->min_posted =
			(uint32_t)max_u64(min_u64(DEFAULT_MIN_POSTED, most), 1);
	srq->target = attr->min_posted;
	srq->ceiling = (uint32_t)max_u64(most, attr->min_posted);
	return attr->min_posted > all / attr->buffer_size ? -E2BIG : 0;
}

static int start(struct dca_verbs_srq *srq, struct ibv_pd *pd, uint32_t most)
{
	/* One more, for the receive that a probe consumes. */
	struct ibv_srq_init_attr init = {
		.attr.max_wr = min_u32(srq->attr.max_posted + 1, most),
		.attr.max_sge = 1,
	};
	struct ibv_srq *real = ibv_create_srq(pd, &init);
	int ret;

	if (!real)
		return errno == ENOSYS ? -EOPNOTSUPP :
					 dca__verbs_error(pd, errno);
	lock_take(&srq->lock);
	srq->real = real;
	srq->real_size = init.attr.max_wr;
	srq->loopback.unavailable = srq_is_iwarp(srq);
	ret = dca__srq_refill(srq);
	if (ret) {
		ibv_destroy_srq(real);
		srq->real = NULL;
		dca__srq_cancel_waits(srq);
	}
	lock_drop(&srq->lock);
	return ret;
}

int dca_verbs_srq_create(struct dca_pool *pool,
			 const struct dca_verbs_srq_attr *attr,
			 struct dca_verbs_srq **out)
{
	struct dca_verbs_srq_attr settings;
	struct verbs_device *device;
	struct dca_verbs_srq *srq;
	uint32_t most = 0;
	int ret;

	if (!pool || !out)
		return -EINVAL;
	device = dca__verbs_device(pool);
	if (!device)
		return -EOPNOTSUPP;
	ret = read_attr(attr, device->domains[0].pd, &settings, &most);
	if (ret)
		return ret;
	srq = new_srq(pool, &settings);
	if (!srq)
		return -ENOMEM;
	ret = srq->receives && srq->waits ?
		      dca_service_create(pool, &srq_ops, srq, &srq->service) :
		      -ENOMEM;
	if (!ret)
		ret = fit_to_cap(srq);
	if (!ret)
		ret = start(srq, device->domains[0].pd, most);
	if (ret) {
		free_srq(srq);
		return ret;
	}
	pthread_rwlock_wrlock(&srq->queues->srqs_lock);
	list_add_tail(&srq->queues->srqs, &srq->node);
	pthread_rwlock_unlock(&srq->queues->srqs_lock);
	*out = srq;
	return 0;
}

static int destroy_real(struct dca_verbs_srq *srq)
{
	struct ibv_pd *pd = srq->real->pd;
	int ret;

	lock_take(&srq->lock);
	dca__srq_close_loopback(srq);
	ret = ibv_destroy_srq(srq->real);
	if (ret)
		ret = dca__verbs_error(pd, verbs_errno(ret));
	if (ret && ret != -ENODEV) {
		dca_service_schedule(srq->service, 0);
	} else {
		ret = 0;
		srq->real = NULL;
		srq->target = srq->ceiling = 0;
		dca__srq_cancel_waits(srq);
	}
	lock_drop(&srq->lock);
	return ret;
}

static bool is_of_srq(const struct ibv_wc *wc, const void *srq)
{
	return srq_owns(srq, wc->wr_id);
}

int dca_verbs_srq_destroy(struct dca_verbs_srq *srq)
{
	int ret;

	if (!srq)
		return -EINVAL;
	/* A child cannot trust the locks, and the real SRQ is its parent's. */
	if (getpid() != srq->owner) {
		list_remove(&srq->node);
		free_srq(srq);
		return 0;
	}
	ret = destroy_real(srq);
	if (ret)
		return ret;
	/* Once it is off the list, a CQ would pass its completions through. */
	dca__cqs_harvest(srq->queues, srq->pool, is_of_srq, srq);
	pthread_rwlock_wrlock(&srq->queues->srqs_lock);
	list_remove(&srq->node);
	pthread_rwlock_unlock(&srq->queues->srqs_lock);
	free_srq(srq);
	return 0;
}

struct ibv_srq *dca_verbs_srq_handle(const struct dca_verbs_srq *srq)
{
	return srq ? srq->real : NULL;
}

int dca_verbs_srq_query(struct dca_verbs_srq *srq,
			struct dca_verbs_srq_stats *stats)
{
	struct dca_verbs_srq_stats now;

	if (!srq || !stats)
		return -EINVAL;
	lock_take(&srq->lock);
	now = srq->stats;
	now.posted = srq->posted_count;
	now.target = srq->target;
	lock_drop(&srq->lock);
	return dca_struct_write(&now, sizeof(now), stats);
}
