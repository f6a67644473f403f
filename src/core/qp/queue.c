// SPDX-License-Identifier: BSD-2-Clause
#include "qp.h"

void dca__inbox_init(struct queue *queue, struct inbox *inbox)
{
	list_init(&inbox->qps);
	list_init(&inbox->leases);
	list_add_tail(&queue->inboxes, &inbox->node);
}

void dca__queue_init(struct queue *queue)
{
	for (enum account account = 0; account < ACCOUNTS; account++) {
		list_init(&queue->lines[account].waiters);
		list_init(&queue->lines[account].aside);
	}
	list_init(&queue->inboxes);
	dca__inbox_init(queue, &queue->inbox);
	map_init(&queue->leases);
	list_init(&queue->told);
	list_init(&queue->told_earlier);
	list_init(&queue->parked_dests);
	queue->least_aside = UINT64_MAX;
}

struct inbox *dca__waiter_inbox(const struct waiter *waiter)
{
	return waiter->is_lease ? lease_waiter_of(waiter)->inbox :
				  (struct inbox *)(uintptr_t)qp_layout(
					  qp_of_waiter(waiter))
					  ->key.inbox;
}

struct dest *dca__waiter_dest(const struct waiter *waiter)
{
	return waiter->is_lease ? NULL : qp_annex(qp_of_waiter(waiter))->dest;
}

uint64_t dca__waiter_pages(const struct waiter *waiter)
{
	if (!waiter->count)
		return qp_layout(qp_of_waiter(waiter))->pages;
	return dca__order_pages(&(struct block_order){
		.length = waiter->length, .count = waiter->count });
}

uint64_t dca__waiter_bytes(const struct waiter *waiter)
{
	if (!waiter->count)
		return bytes_in(dca__waiter_pages(waiter));
	return (uint64_t)rounded_size(waiter->length) * waiter->count;
}

static uint64_t rank_at(const struct list *node)
{
	return container_of(node, struct waiter, node)->rank;
}

/* A waiter is nearly always the newest of a list, or among its oldest. */
static void insert_by_rank(struct list *list, struct waiter *waiter)
{
	struct list *next = list;

	if (!list_empty(list) && rank_at(list->prev) > waiter->rank) {
		for (next = list->next; rank_at(next) < waiter->rank;)
			next = next->next;
	}
	list_add_tail(next, &waiter->node);
}

/* Adds the waiter to the counts of its state, or with -1 takes it off. */
static void count(struct qp_set *set, const struct waiter *waiter, int sign)
{
	struct queue *queue = &set->queue;
	uint32_t one = (uint32_t)sign;

	if (waiter_has_turn(waiter))
		queue->turns += waiter->is_lease ? 0 : one;
	else if (waiter_waits(waiter))
		WRITE_ONCE(queue->queued, queue->queued + one);
	if (waiter->is_lease && waiter_waits(waiter) &&
	    !waiter_has_turn(waiter))
		queue->leases_queued += one;
	if (waiter->state == WAIT_IN_LINE || waiter->state == WAIT_ASIDE)
		WRITE_ONCE(queue->queued_for_pool,
			   queue->queued_for_pool + one);
}

static void enlist_aside(struct qp_set *set, struct waiter *waiter)
{
	struct queue *queue = &set->queue;
	/* A small block may fit an open slab, and a yielding QP has its buffer. */
	bool needs_none = (waiter->count &&
			   rounded_size(waiter->length) % DCA_PAGE_SIZE) ||
			  (!waiter->is_lease && qp_of_waiter(waiter)->buffer);

	if (!anybody_is_aside(queue))
		queue->least_aside = UINT64_MAX;
	queue->least_aside = min_u64(
		queue->least_aside, needs_none ? 0 : dca__waiter_pages(waiter));
	insert_by_rank(&queue->lines[waiter->account].aside, waiter);
}

static void enlist(struct qp_set *set, struct waiter *waiter)
{
	struct queue *queue = &set->queue;

	switch (waiter->state) {
	case WAIT_IN_LINE:
		insert_by_rank(&queue->lines[waiter->account].waiters, waiter);
		break;
	case WAIT_ASIDE:
		enlist_aside(set, waiter);
		break;
	case WAIT_PARKED:
		insert_by_rank(&dca__waiter_dest(waiter)->parked, waiter);
		break;
	case WAIT_READY:
		list_add_tail(waiter->is_lease ?
				      &dca__waiter_inbox(waiter)->leases :
				      &dca__waiter_inbox(waiter)->qps,
			      &waiter->node);
		break;
	case WAIT_TOLD:
		list_add_tail(&queue->told, &waiter->node);
		break;
	default:
		break;
	}
}

static void update_dest(struct queue *queue, struct dest *dest,
			const struct waiter *waiter, bool waited)
{
	/* Adding the top bit sets it, and adding it again clears it. */
	if (waiter_waits(waiter) != waited &&
	    (waited ? !--dest->waiters : !dest->waiters++))
		dca__dest_add(dest, DEST_HAS_WAITERS, UINT64_MAX);
	if (dest->unparked == waiter)
		dest->unparked = NULL;

	WRITE_ONCE(dest->has_parked, !list_empty(&dest->parked));
	if (!dest->has_parked) {
		list_remove(&dest->parked_node);
		dest->lets_pass &= dest->waiters != 0;
	} else if (list_empty(&dest->parked_node)) {
		list_add_tail(&queue->parked_dests, &dest->parked_node);
	}
}

static void update_marks(struct queue *queue, struct waiter *waiter)
{
	struct front *front = &queue->lines[waiter->account].front;

	if (waiter->state != WAIT_ASIDE)
		waiter_set_stuck(queue, waiter, false);
	if (waiter->state == WAIT_ASIDE || !waiter_waits(waiter))
		waiter->stood_aside = waiter->state == WAIT_ASIDE;
	if (queue->grower == waiter && !waiter_has_turn(waiter))
		queue->grower = NULL;
	/* Go on timing one whose turns keep failing, or it would never stand aside. */
	if (front->rank == waiter->rank && waiter->state != WAIT_IN_LINE &&
	    !(waiter->has_failed && waiter_has_turn(waiter)))
		front->rank = 0;
}

void dca__queue_move(struct qp_set *set, struct waiter *waiter,
		     enum wait_state state)
{
	struct queue *queue = &set->queue;
	struct dest *dest = dca__waiter_dest(waiter);
	bool waited = waiter_waits(waiter);

	count(set, waiter, -1);
	list_remove(&waiter->node);
	waiter->state = state & 7U;
	enlist(set, waiter);
	count(set, waiter, 1);

	if (dest)
		update_dest(queue, dest, waiter, waited);
	update_marks(queue, waiter);
	queue->changed = true;
	queue->has_new_pressure |= queue->queued != 0;
}

void dca__queue_join(struct qp_set *set, struct waiter *waiter)
{
	struct queue *queue = &set->queue;

	waiter->has_failed = false;
	waiter->rank = queue->last_rank =
		max_u64(monotonic_ns(), queue->last_rank + 1);
	dca__queue_move(set, waiter, WAIT_IN_LINE);
}

void dca__queue_stand_aside(struct qp_set *set, struct waiter *waiter)
{
	dca__queue_move(set, waiter, WAIT_ASIDE);
	dca__queue_unpark(set, dca__waiter_dest(waiter));
}

static void unstick(struct queue *queue, struct list *list)
{
	for (struct list *node = list->next; queue->stuck && node != list;
	     node = node->next)
		waiter_set_stuck(queue, container_of(node, struct waiter, node),
				 false);
}

void dca__queue_unstick(struct queue *queue)
{
	for (enum account account = ACCOUNTS; account--;) {
		unstick(queue, &queue->lines[account].aside);
		unstick(queue, &queue->lines[account].waiters);
	}
}

static bool fits_dest(const struct waiter *waiter, const struct dest *dest)
{
	return dest_bytes(dest) + dca__waiter_bytes(waiter) <=
	       qp_of_waiter(waiter)->cache->dest_cap;
}

/* One parked waiter is in line at a time, so that a refund does not walk them all. */
void dca__queue_unpark(struct qp_set *set, struct dest *dest)
{
	if (!dest || dest->unparked)
		return;
	list_for_each(node, &dest->parked) {
		struct waiter *waiter = container_of(node, struct waiter, node);

		if (fits_dest(waiter, dest)) {
			dca__queue_move(set, waiter, WAIT_IN_LINE);
			dest->unparked = waiter;
			return;
		}
		if (!dest->lets_pass)
			return;
	}
}

void dca__dest_refund(struct qp_set *set, struct dest *dest, uint64_t bytes)
{
	dca__dest_add(dest, -bytes, UINT64_MAX);
	dca__queue_unpark(set, dest);
}

static bool is_led_by_another(const struct list *list,
			      const struct waiter *waiter)
{
	const struct waiter *first = first_waiter(list);

	return first && first != waiter &&
	       !(waiter && waiter_waits(waiter) && waiter->rank < first->rank);
}

static bool line_comes_first(const struct queue *queue, enum account account,
			     const struct waiter *waiter)
{
	const struct line *line = &queue->lines[account];

	return is_led_by_another(&line->waiters, waiter) ||
	       (queue->aside_go_first &&
		is_led_by_another(&line->aside, waiter));
}

bool dca__grower_comes_first(const struct qp_set *set, enum account account)
{
	const struct queue *queue = &set->queue;

	return queue->grower && set->heap->mems.empty_count &&
	       queue->mems_added == set->heap->resizer.mems_added &&
	       queue->grower_pages > dca__heap_room(set->heap) &&
	       (account == ACCOUNT_BULK ||
		queue->grower->account == ACCOUNT_CONTROL);
}

bool dca__waiters_come_first(const struct qp_set *set,
			     const struct waiter *waiter, enum account account,
			     const struct dest *dest)
{
	const struct queue *queue = &set->queue;

	if (dca__grower_comes_first(set, account))
		return true;
	if (!queue->queued)
		return false;
	if (account == ACCOUNT_CONTROL)
		return line_comes_first(queue, ACCOUNT_CONTROL, waiter);
	return line_comes_first(queue, ACCOUNT_CONTROL, NULL) ||
	       line_comes_first(queue, ACCOUNT_BULK, waiter) ||
	       (dest && !dest->lets_pass &&
		is_led_by_another(&dest->parked, waiter));
}

bool dca__others_need_its_memory(const struct dca_qp *qp)
{
	const struct dest *dest;

	if (READ_ONCE(qp_set(qp)->queue.queued_for_pool))
		return true;
	/* A record stays readable, even if another thread has just let it go. */
	dest = __atomic_load_n(&qp_annex(qp)->dest, __ATOMIC_ACQUIRE);
	return dest && READ_ONCE(dest->has_parked);
}
