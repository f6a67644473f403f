// SPDX-License-Identifier: BSD-2-Clause
/* An SRQ's receives: their arrival, the refills, and growth under load. */
#include "srq.h"

/* It grows to hold what arrives in this long. */
#define COVERED_NS NS_PER_MS
/* The target rises so many times over when the load passes half of it. */
#define GROWTH UINT64_C(4)

static struct receive *receive_of(const struct dca_verbs_srq *srq,
				  uint64_t wr_id)
{
	uint64_t offset = wr_id - srq->first_wr_id;
	struct receive *receive = &srq->receives[offset / GENERATIONS];

	return receive->generation == offset % GENERATIONS ? receive : NULL;
}

static void make_spare(struct dca_verbs_srq *srq, struct receive *receive)
{
	receive->state = RECEIVE_SPARE;
	receive->generation++;
	list_move(&srq->spare, &receive->node);
}

void dca__srq_discard(struct dca_verbs_srq *srq, struct receive *receive)
{
	dca_lease_put(srq->pool, receive->lease_id);
	make_spare(srq, receive);
}

int dca__srq_post(struct dca_verbs_srq *srq, struct receive **receives,
		  uint32_t count)
{
	struct ibv_recv_wr wrs[SRQ_BATCH], *bad = wrs;
	struct ibv_sge entries[SRQ_BATCH];
	uint32_t taken = count;
	int ret;

	if (!count)
		return 0;
	for (uint32_t i = 0; i < count; i++) {
		uint64_t index = (uint64_t)(receives[i] - srq->receives);

		entries[i] = (struct ibv_sge){ .addr = receives[i]->addr,
					       .length = srq->attr.buffer_size,
					       .lkey = receives[i]->lkey };
		wrs[i] = (struct ibv_recv_wr){
			.wr_id = srq->first_wr_id + index * GENERATIONS +
				 receives[i]->generation,
			.next = i + 1 < count ? &wrs[i + 1] : NULL,
			.sg_list = &entries[i],
			.num_sge = 1,
		};
	}
	ret = ibv_post_srq_recv(srq->real, wrs, &bad);
	if (ret) {
		ret = dca__verbs_error(srq->real->pd, verbs_errno(ret));
		taken = bad ? (uint32_t)(bad - wrs) : 0;
	}
	for (uint32_t i = 0; i < count; i++) {
		if (i >= taken) {
			dca__srq_discard(srq, receives[i]);
			continue;
		}
		receives[i]->state = RECEIVE_POSTED;
		receives[i]->serial = srq->next_serial++;
		receives[i]->suspect_since_ns = 0;
		list_add_tail(&srq->posted, &receives[i]->node);
	}
	srq->posted_count += taken;
	srq->stats.peak_posted = larger(srq->stats.peak_posted, srq_stock(srq));
	return ret;
}

static void set_wait_count(struct dca_verbs_srq *srq, uint32_t count)
{
	if (count && !srq->wait_count)
		atomic_fetch_add(&srq->queues->hungry_srqs, 1);
	else if (!count && srq->wait_count)
		atomic_fetch_sub(&srq->queues->hungry_srqs, 1);
	srq->wait_count = count;
}

static uint64_t pop_wait(struct dca_verbs_srq *srq)
{
	uint64_t id = srq->waits[srq->first_wait];

	srq->first_wait = (srq->first_wait + 1) % srq->attr.min_posted;
	set_wait_count(srq, srq->wait_count - 1);
	return id;
}

void dca__srq_cancel_waits(struct dca_verbs_srq *srq)
{
	while (srq->wait_count)
		dca_lease_put(srq->pool, pop_wait(srq));
}

/*
 * Waits for the leases that would bring @stock up to min_posted. As control
 * waiters they get the next memory that anybody frees, ahead of all senders.
 */
static int demand(struct dca_verbs_srq *srq, uint32_t stock)
{
	const struct dca_lease_attr attr = {
		.struct_size = sizeof(attr),
		.length = srq->attr.buffer_size,
		.flags = DCA_LEASE_WAIT | DCA_LEASE_CONTROL,
		.service = srq->service,
	};

	while (stock + srq->wait_count < srq->attr.min_posted) {
		struct dca_lease lease;
		int ret = dca_lease_request(srq->pool, &attr, &lease);

		if (ret && ret != -EINPROGRESS)
			return ret;
		srq->waits[(srq->first_wait + srq->wait_count) %
			   srq->attr.min_posted] = lease.id;
		set_wait_count(srq, srq->wait_count + 1);
	}
	return 0;
}

/* Gets a lease to add to @stock. -EINPROGRESS means that there is none now. */
static int next_lease(struct dca_verbs_srq *srq, uint32_t stock,
		      struct dca_lease *lease)
{
	int ret;

	if (!srq->wait_count) {
		ret = dca_lease_get(srq->pool, srq->attr.buffer_size, lease);
		if (ret != -EAGAIN && ret != -ENOMEM)
			return ret;
		srq->stats.refused++;
	}
	ret = demand(srq, stock);
	if (!srq->wait_count)
		return ret ? ret : -EINPROGRESS;
	ret = dca_lease_find(srq->pool, srq->waits[srq->first_wait], lease);
	if (!ret)
		pop_wait(srq);
	else if (ret != -EINPROGRESS)
		dca_lease_put(srq->pool, pop_wait(srq));
	return ret;
}

static struct receive *new_receive(struct dca_verbs_srq *srq,
				   const struct dca_lease *lease)
{
	struct receive *receive;

	if (list_empty(&srq->spare)) {
		receive = &srq->receives[srq->touched++];
		list_init(&receive->node);
	} else {
		receive = list_first(&srq->spare, struct receive, node);
		list_remove(&receive->node);
	}
	receive->lease_id = lease->id;
	receive->addr = (uintptr_t)lease->addr;
	receive->lkey = lease->lkey;
	return receive;
}

/* Beside @batch receives that are about to be posted. */
static bool wants_more(const struct dca_verbs_srq *srq, uint32_t batch)
{
	uint32_t stock = srq_stock(srq) + batch;

	return stock < srq->target &&
	       srq->posted_count + batch < srq->real_size &&
	       stock + srq->arrived < srq->attr.max_posted &&
	       (srq->touched < srq->capacity || !list_empty(&srq->spare));
}

static void start_reviews(struct dca_verbs_srq *srq)
{
	if (srq->review_at_ns != NEVER)
		return;
	srq->review_at_ns = later_by(clock_ns(), srq->period_ns);
	dca_service_schedule(srq->service, srq->review_at_ns);
}

int dca__srq_refill(struct dca_verbs_srq *srq)
{
	int ret = 0;

	while (!ret && wants_more(srq, 0)) {
		struct receive *batch[SRQ_BATCH];
		uint32_t stock = srq_stock(srq), count = 0;
		struct dca_lease lease;
		int error;

		while (count < SRQ_BATCH && wants_more(srq, count) &&
		       !(ret = next_lease(srq, stock + count, &lease)))
			batch[count++] = new_receive(srq, &lease);
		srq->stats.refills += count;
		error = dca__srq_post(srq, batch, count);
		ret = error ? error : ret;
	}
	/* Leases that it has no room for must not be kept from others. */
	if (!ret)
		dca__srq_cancel_waits(srq);
	if (ret == -EINPROGRESS)
		return 0;
	if (ret && ret != -ENODEV)
		start_reviews(srq); /* Each one tries again. */
	return ret;
}

/*
 * @load receives were needed at once. An empty SRQ hides how many more were, and
 * each step that falls short costs the peers an RNR pause, so the steps are large.
 */
static void note_load(struct dca_verbs_srq *srq, uint64_t load)
{
	load = smaller(load, srq->ceiling);
	srq->load = (uint32_t)larger(srq->load, load);
	if (2 * load <= srq->target || srq->target >= srq->ceiling)
		return;
	srq->target = (uint32_t)smaller(GROWTH * srq->target, srq->ceiling);
	srq->stats.growths++;
	start_reviews(srq);
}

/* A run on one CQ misses a load that is spread over many, but the rate does not. */
static void time_lap(struct dca_verbs_srq *srq)
{
	uint64_t now_ns = clock_ns();

	note_load(srq, srq->lap * COVERED_NS /
			       (2 * (now_ns - srq->lap_start_ns) + 1));
	srq->lap = 0;
	srq->lap_start_ns = now_ns;
}

struct receive *dca__srq_consume(struct dca_verbs_srq *srq, uint64_t wr_id)
{
	struct receive *receive = receive_of(srq, wr_id);

	if (!receive || (receive->state != RECEIVE_POSTED &&
			 receive->state != RECEIVE_PASSED))
		return NULL;
	while (receive->state == RECEIVE_POSTED) {
		struct receive *oldest =
			list_first(&srq->posted, struct receive, node);

		oldest->state = RECEIVE_PASSED;
		list_move_tail(&srq->passed, &oldest->node);
		srq->posted_count--;
		srq->written_off = 0;
		srq->lost_qps = 0;
		if (oldest != receive && oldest->serial < srq->suspect_below)
			start_reviews(srq);
	}
	list_remove(&receive->node);
	return receive;
}

void dca__srq_arrive(struct dca_verbs_srq *srq, const struct ibv_wc *wc,
		     uint32_t run)
{
	struct receive *receive = dca__srq_consume(srq, wc->wr_id);

	if (!receive)
		return;
	receive->state = RECEIVE_ARRIVED;
	srq->arrived++;
	srq->stats.receives += !wc->status;
	note_load(srq, run);
	if (++srq->lap >= larger(srq->target, SRQ_BATCH))
		time_lap(srq);
}

bool dca__srq_hand_over(struct dca_verbs_srq *srq, struct ibv_wc *wc,
			bool wanted)
{
	struct receive *receive = receive_of(srq, wc->wr_id);

	if (!receive || receive->state != RECEIVE_ARRIVED)
		return false;
	srq->arrived--;
	wc->wr_id = receive->lease_id;
	if (wanted && !wc->status)
		make_spare(srq, receive);
	else
		dca__srq_discard(srq, receive);
	return true;
}

static struct dca_verbs_srq *srq_of(struct list *node)
{
	return container_of(node, struct dca_verbs_srq, node);
}

static void refill_and_unlock(struct dca_verbs_srq *srq)
{
	if (srq) {
		dca__srq_refill(srq);
		lock_drop(&srq->lock);
	}
}

bool dca__srq_visit(struct srq_visit *visit, uint64_t wr_id)
{
	if (visit->srq && srq_owns(visit->srq, wr_id))
		return true;
	if (!visit->reading)
		pthread_rwlock_rdlock(&visit->queues->srqs_lock);
	visit->reading = true;
	list_for_each(node, &visit->queues->srqs) {
		if (!srq_owns(srq_of(node), wr_id))
			continue;
		refill_and_unlock(visit->srq);
		visit->srq = srq_of(node);
		lock_take(&visit->srq->lock);
		return true;
	}
	return false;
}

void dca__srq_leave(struct srq_visit *visit)
{
	refill_and_unlock(visit->srq);
	if (visit->reading)
		pthread_rwlock_unlock(&visit->queues->srqs_lock);
}

void dca__srqs_feed(struct verbs_queues *queues, const struct dca_pool *pool)
{
	pthread_rwlock_rdlock(&queues->srqs_lock);
	list_for_each(node, &queues->srqs) {
		if (srq_of(node)->pool == pool) {
			lock_take(&srq_of(node)->lock);
			refill_and_unlock(srq_of(node));
		}
	}
	pthread_rwlock_unlock(&queues->srqs_lock);
}

void dca__srq_lose_qp(struct verbs_queues *queues, const struct ibv_srq *real,
		      uint64_t retry_span_ns)
{
	pthread_rwlock_rdlock(&queues->srqs_lock);
	list_for_each(node, &queues->srqs) {
		struct dca_verbs_srq *srq = srq_of(node);

		lock_take(&srq->lock);
		/* iWARP flushes what it consumed, and lets a message stall for ever. */
		if (srq->real == real && !srq_is_iwarp(srq)) {
			srq->lost_qps++;
			srq->suspect_below = srq->next_serial;
			srq->grace_ns = larger(srq->grace_ns, retry_span_ns);
			srq->wants_sounding = true;
			dca_service_schedule(srq->service, 0);
		}
		lock_drop(&srq->lock);
	}
	pthread_rwlock_unlock(&queues->srqs_lock);
}
