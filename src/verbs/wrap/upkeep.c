// SPDX-License-Identifier: BSD-2-Clause
#include "upkeep.h"
#include "../expose/exposure.h"
#include "../post/events.h"
#include "../post/harvest.h"
#include "../post/review.h"
#include "../post/watch.h"
#include "dump.h"
#include "mail.h"

/* Between two visits of a CQ whose backlog only upkeep moves. */
#define BUSY_PAUSE_NS (100 * NS_PER_US)
/* CQs that wait long are visited in turn, so their number costs nothing. */
#define SLOW_PAUSE_NS (64 * NS_PER_MS)
#define SLOW_BATCH 32U

static void visit_cq(struct dca_verbs_cq *cq, uint64_t now_ns)
{
	struct harvest harvest = { 0 };
	bool was_polled = READ_ONCE(cq->polled);
	bool moves = false;

	WRITE_ONCE(cq->polled, false);
	WRITE_ONCE(cq->posts_fast, false);
	WRITE_ONCE(cq->polls_fast, false);
	if (!was_polled) {
		lock_take(&cq->lock);
		dca__cq_read_clock(cq);
		if (!list_empty(&cq->active) || cq->ghosts.count)
			harvest = dca__harvest(cq, DCA_VERBS_MAX_KEPT);
		if (harvest.emptied && !harvest.found)
			dca__room_lend(&cq->room);
		dca__review(cq, harvest.emptied);
		moves = harvest.found && cq->stats.held;
		lock_drop(&cq->lock);
	}
	if (was_polled || !cq->visit_pause_ns)
		cq->visit_pause_ns = TICK_NS;
	cq->visit_pause_ns = moves ? BUSY_PAUSE_NS :
				     min_u64(2 * cq->visit_pause_ns, TICK_NS);
	cq->visit_ns = now_ns + cq->visit_pause_ns;
}

/* Gives the first node of one of the hub's lists, which is then last; or NULL. */
static struct list *rotate(struct hub *hub, struct list *list)
{
	struct list *node;

	pthread_mutex_lock(&hub->lock);
	node = list_empty(list) ? NULL : list->next;
	if (node)
		list_move_tail(list, node);
	pthread_mutex_unlock(&hub->lock);
	return node;
}

static uint32_t count_of(struct hub *hub, const uint32_t *count)
{
	uint32_t value;

	pthread_mutex_lock(&hub->lock);
	value = *count;
	pthread_mutex_unlock(&hub->lock);
	return value;
}

/* Visits up to @most that are due, and gives when the first of them next is. */
static uint64_t visit_some(struct hub *hub, enum watch watch, uint32_t most,
			   uint64_t now_ns)
{
	uint32_t count =
		min_u32(count_of(hub, &hub->watched_count[watch]), most);
	uint64_t next_ns = NEVER;
	struct list *node;

	while (count-- && (node = rotate(hub, &hub->watched[watch]))) {
		struct dca_verbs_cq *cq =
			container_of(node, struct dca_verbs_cq, watch_node);

		if (now_ns >= cq->visit_ns)
			visit_cq(cq, now_ns);
		next_ns = min_u64(next_ns, cq->visit_ns);
	}
	return next_ns;
}

static uint64_t visit_cqs(struct hub *hub, uint64_t now_ns)
{
	uint64_t next_ns = visit_some(hub, WATCH_BUSY, UINT32_MAX, now_ns);

	if (now_ns >= hub->slow_visit_ns) {
		hub->slow_visit_ns = now_ns + SLOW_PAUSE_NS;
		visit_some(hub, WATCH_SLOW, SLOW_BATCH, now_ns);
	}
	return count_of(hub, &hub->watched_count[WATCH_SLOW]) ?
		       min_u64(next_ns, hub->slow_visit_ns) :
		       next_ns;
}

/* Returns whether it could empty every one. */
static bool empty_cqs(struct hub *hub)
{
	bool emptied = true;

	list_for_each(node, &hub->cqs) {
		struct dca_verbs_cq *cq = cq_of_node(node);

		lock_take(&cq->lock);
		dca__cq_refresh(cq, false);
		emptied &= dca__harvest(cq, UINT32_MAX).emptied;
		lock_drop(&cq->lock);
	}
	return emptied;
}

/* Leaves room on each CQ for the stragglers, or else has the SRQ post fewer. */
static void refeed_cqs(struct dca_verbs_srq *srq)
{
	uint32_t most = srq->max_posted;
	bool is_cut = false;

	list_for_each(node, &srq->queue.hub->cqs) {
		struct dca_verbs_cq *cq = cq_of_node(node);

		lock_take(&cq->lock);
		lock_take(&srq->lock);
		is_cut |= dca__room_refeed(&cq->room, srq);
		most = min_u32(most, dca__room_fed(&cq->room, srq));
		cq->likely_srq = NULL;
		lock_drop(&srq->lock);
		lock_drop(&cq->lock);
	}
	lock_take(&srq->lock);
	if (most < srq->queue.ceiling ||
	    (srq->is_cut && most > srq->queue.ceiling))
		srq_limit(srq, most);
	srq->is_cut = is_cut;
	lock_drop(&srq->lock);
}

void dca__sweep(struct dca_verbs_srq *srq, uint64_t below)
{
	if (!empty_cqs(srq->queue.hub))
		below = 0;
	dca__srq_survey(srq, below);
	refeed_cqs(srq);
	dca__srq_swept(srq, below);
}

/*
 * A message that writes nothing to its buffer leaves the canary. If such ones have
 * emptied an elastic SRQ, only their CQs can tell, and those may never be polled.
 */
static void look_into_cqs(struct hub *hub)
{
	struct list *first = hub->cqs.next;

	for (uint32_t i = 0; i < SLOW_BATCH && !list_empty(&hub->cqs); i++) {
		struct dca_verbs_cq *cq = cq_of_node(hub->cqs.next);

		if (i && &cq->node == first)
			break;
		list_move_tail(&hub->cqs, &cq->node);
		lock_take(&cq->lock);
		dca__cq_refresh(cq, false);
		dca__harvest(cq, DCA_VERBS_MAX_KEPT);
		lock_drop(&cq->lock);
	}
}

static void tend_srq(struct dca_verbs_srq *srq)
{
	struct recv_queue *queue = &srq->queue;
	uint64_t pause_ns, below;
	bool may_be_dry;

	lock_take(&srq->lock);
	if (CHECKING)
		dca__recv_check(queue);
	dca__recv_review_target(queue);
	dca__recv_ask_upkeep(queue, dca__srq_withdraw(srq));
	may_be_dry = queue->target < queue->ceiling &&
		     queue->first_posted == srq->overtaken_below;
	below = dca__srq_look_for_lost(srq, &pause_ns);
	dca__recv_refill(queue);
	dca__recv_ask_upkeep(queue,
			     min_u64(pause_ns, queue->hub->info.idle_ns / 2));
	lock_drop(&srq->lock);
	if (below || srq->is_cut)
		dca__sweep(srq, below);
	else if (may_be_dry)
		look_into_cqs(queue->hub);
}

/* Returns whether it was due, and then takes it off the hub's list. */
static bool take_if_due(struct recv_queue *queue, uint64_t now_ns,
			uint64_t *next_ns)
{
	struct hub *hub = queue->hub;
	bool is_due;

	pthread_mutex_lock(&hub->lock);
	is_due = queue->due_ns <= now_ns;
	if (is_due) {
		list_remove(&queue->tended_node);
		hub->tended_count--;
		queue->due_ns = NEVER;
	}
	*next_ns = min_u64(*next_ns, queue->due_ns);
	pthread_mutex_unlock(&hub->lock);
	return is_due;
}

static uint64_t tend_receives(struct hub *hub, uint64_t now_ns)
{
	uint32_t count = count_of(hub, &hub->tended_count);
	uint64_t next_ns = NEVER;
	struct list *node;

	while (count-- && (node = rotate(hub, &hub->tended))) {
		struct recv_queue *queue =
			container_of(node, struct recv_queue, tended_node);

		if (!take_if_due(queue, now_ns, &next_ns))
			continue;
		if (queue->srq) {
			tend_srq(srq_of(queue));
		} else {
			lock_take(queue->lock);
			dca__recv_refill(queue);
			lock_drop(queue->lock);
		}
	}
	return next_ns;
}

/* No completion will come, so whoever waits for one is told. */
static void tell_of_loss(struct hub *hub)
{
	hub->loss_told = true;
	WRITE_ONCE(hub->lost, true);
	list_for_each(node, &hub->cqs) {
		struct dca_verbs_cq *cq = cq_of_node(node);

		lock_take(&cq->lock);
		WRITE_ONCE(cq->posts_fast, false);
		map_for_each(slot, &cq->qps) {
			if (*slot && qp_of_name(*slot)->cq == cq)
				dca__event_give(qp_of_name(*slot),
						AWAITS_EVENT);
		}
		lock_drop(&cq->lock);
	}
}

static uint64_t upkeep(void *context, uint64_t now_ns)
{
	struct dca_service_info info = { .struct_size = sizeof(info) };
	int cancel_state = defer_cancel();
	uint64_t next_ns = NEVER;
	struct hub *hub = context;

	pthread_mutex_lock(&hub->upkeep_lock);
	dca__take_mail(hub);
	dca_service_query(hub->service, &info);
	if (!info.device_lost && !READ_ONCE(hub->lost)) {
		next_ns = visit_cqs(hub, now_ns);
		next_ns = min_u64(next_ns, tend_receives(hub, now_ns));
		next_ns = min_u64(next_ns,
				  dca__exposures_tend(hub, info.waiters));
	} else if (!hub->loss_told) {
		tell_of_loss(hub);
	}
	pthread_mutex_unlock(&hub->upkeep_lock);
	allow_cancel(cancel_state);
	return next_ns;
}

static int new_hub(struct dca_pool *pool, struct verbs_device *device,
		   struct hub **out)
{
	static const struct dca_service_ops ops = {
		.struct_size = sizeof(ops),
		.upkeep = upkeep,
		.take_events = dca__events_take,
		.dump = dca__dump_qps,
	};
	/* Side by side, and an odd number of lines apart, they miss the cache least. */
	static const struct table_kind wrappers = {
		.record_size = sizeof(struct dca_verbs_qp) | CACHE_LINE,
		.max_records = DCA_MAX_QPS,
	};
	struct hub *hub = aligned_alloc(_Alignof(struct hub), sizeof(*hub));
	int ret;

	if (!hub)
		return -ENOMEM;
	*hub = (struct hub){ .pool = pool,
			     .device = device,
			     .info.struct_size = sizeof(hub->info),
			     .owner = getpid(),
			     .on_hunger = dca__slow_posts,
			     .feed_hungry = dca__feed_hungry,
			     .upkeep_lock = PTHREAD_MUTEX_INITIALIZER,
			     .srqs_lock = PTHREAD_MUTEX_INITIALIZER,
			     .lock = PTHREAD_MUTEX_INITIALIZER };
	dca__table_init(&hub->wrappers, &wrappers);
	list_init(&hub->qps);
	list_init(&hub->cqs);
	list_init(&hub->srqs);
	list_init(&hub->watched[WATCH_BUSY]);
	list_init(&hub->watched[WATCH_SLOW]);
	list_init(&hub->with_events);
	list_init(&hub->tended);
	/* A loss makes the service due at once, before it has been set up. */
	pthread_mutex_lock(&hub->upkeep_lock);
	ret = dca__exposures_create(hub);
	if (!ret)
		ret = dca_service_create(pool, &ops, hub, &hub->service);
	if (!ret) {
		dca_service_query(hub->service, &hub->info);
		dca__hub_budget(hub, false);
		*out = hub;
	}
	pthread_mutex_unlock(&hub->upkeep_lock);
	if (ret) {
		dca__exposures_destroy(hub);
		free(hub);
	}
	return ret;
}

static struct hub *find_hub(struct verbs_wrappers *wrappers,
			    const struct dca_pool *pool)
{
	list_for_each(node, &wrappers->hubs) {
		if (container_of(node, struct hub, node)->pool == pool)
			return container_of(node, struct hub, node);
	}
	return NULL;
}

int dca__hub_get(struct dca_pool *pool, struct hub **out)
{
	struct dca_service_info info = { .struct_size = sizeof(info) };
	struct verbs_device *device = dca__verbs_device(pool);
	struct hub *hub;
	int ret = 0;

	if (!device)
		return -EOPNOTSUPP;
	pthread_mutex_lock(&device->wrappers.hubs_lock);
	hub = find_hub(&device->wrappers, pool);
	if (hub) {
		dca_service_query(hub->service, &info);
		ret = info.device_lost || READ_ONCE(hub->lost) ? -ENODEV : 0;
	} else if (!(ret = new_hub(pool, device, &hub))) {
		list_add(&device->wrappers.hubs, &hub->node);
	}
	if (!ret) {
		hub->users++;
		*out = hub;
	}
	pthread_mutex_unlock(&device->wrappers.hubs_lock);
	return ret;
}

void dca__hub_put(struct hub *hub)
{
	pthread_mutex_t *lock = &hub->device->wrappers.hubs_lock;
	bool is_last;

	if (hub_is_inherited(hub)) {
		is_last = !--hub->users;
	} else {
		pthread_mutex_lock(lock);
		is_last = !--hub->users;
		if (is_last)
			list_remove(&hub->node);
		pthread_mutex_unlock(lock);
	}
	if (is_last) {
		dca_service_destroy(hub->service);
		dca__exposures_destroy(hub);
		dca__table_free(&hub->wrappers);
		free(hub);
	}
}
