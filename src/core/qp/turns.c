// SPDX-License-Identifier: BSD-2-Clause
#include "turns.h"
#include "../cache/lease.h"
#include "growth.h"
#include "supply.h"

/* Charges a grant to the destination. Control waiters are exempt from that cap. */
static void charge_dest(const struct waiter *waiter, uint64_t bytes)
{
	if (waiter->account != ACCOUNT_CONTROL)
		dca__dest_add(dca__waiter_dest(waiter), bytes, UINT64_MAX);
}

void dca__turn_release(struct qp_set *set, struct waiter *waiter)
{
	if (waiter->grant == GRANT_NOTHING)
		return;
	charge_dest(waiter, -dca__waiter_bytes(waiter));
	if (waiter->grant == GRANT_CHARGE) {
		dca__account_refund(set->heap, waiter->account,
				    dca__waiter_pages(waiter));
	} else if (!waiter->count) {
		set->queue.granted_buffers--;
		dca__buffer_undo(store_buffer(&set->store,
					      body_of_waiter(waiter)->granted));
	} else {
		dca__blocks_undo(&set->store.slabs,
				 body_of_waiter(waiter)->granted);
	}
	waiter->grant = GRANT_NOTHING;
}

void dca__wait_end(struct qp_set *set, struct waiter *waiter)
{
	if (waiter->state == WAIT_NONE)
		return;
	dca__turn_release(set, waiter);
	dca__queue_move(set, waiter, WAIT_NONE);
	dca__queue_unpark(set, dca__waiter_dest(waiter));
}

void dca__turn_announce(struct qp_set *set, struct waiter *waiter)
{
	const struct inbox *inbox = dca__waiter_inbox(waiter);

	if (inbox != &set->queue.inbox)
		set->queue.service_has_events = true;
	else if (list_empty(waiter->is_lease ? &inbox->leases : &inbox->qps))
		hooks_wake(&set->device->hooks);
	dca__queue_move(set, waiter, WAIT_READY);
}

/* An error, or a lease, is delivered as a turn too. */
static void give_turn(struct qp_set *set, struct waiter *waiter)
{
	struct dca_pool_stats *stats = &set->device->stats;

	stats->longest_wait_ns =
		max_u64(stats->longest_wait_ns,
			sub_or_zero(monotonic_ns(), waiter->rank));
	if (waiter->sleeps)
		dca__queue_move(set, waiter, WAIT_TOLD);
	else
		dca__turn_announce(set, waiter);
}

/* A QP learns of the error from its claim, and a lease from being found. */
static void give_error(struct qp_set *set, struct waiter *waiter, int error)
{
	if (waiter->is_lease)
		dca__lease_fail(&set->store, lease_waiter_of(waiter)->id,
				error);
	give_turn(set, waiter);
}

static void give_turn_with(struct qp_set *set, struct waiter *waiter,
			   const struct request *request)
{
	give_turn(set, waiter);
	charge_dest(waiter, request->bytes);
	if (waiter->is_lease) {
		dca__lease_grant(&set->store, lease_waiter_of(waiter)->id,
				 request->last_block);
	} else if (waiter->count) {
		waiter->grant = GRANT_MEMORY;
		body_of_waiter(waiter)->granted = request->last_block;
	} else if (request->buffer) {
		waiter->grant = GRANT_MEMORY;
		body_of_waiter(waiter)->granted = request->buffer->index;
		set->queue.granted_buffers++;
	} else {
		waiter->grant = GRANT_CHARGE;
	}
}

static uint32_t longest_run_wanted(const struct waiter *waiter,
				   const struct shortage *shortage)
{
	uint32_t run = shortage->pages_each;
	const struct layout *layout;

	if (waiter->count)
		return run;
	layout = qp_layout(qp_of_waiter(waiter));
	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		run = max_u32(run, layout->rings[ring].runs.pages_each);
	return run;
}

/* Has upkeep register a mem for the waiter, which stays in the queue meanwhile. */
static void ask_upkeep(const struct request *request,
		       const struct waiter *waiter,
		       const struct shortage *shortage, uint64_t pages)
{
	struct qp_set *set = request->set;

	dca__defer_growth(request, pages);
	/*
	 * Empty mems that are too small for the waiter may be what fills a limit on
	 * pinning, and others' traffic would keep them from ever going idle. So they
	 * are released, while the waiter holds back all who could use them.
	 */
	if (resizer_has_refused(&set->heap->resizer, pages) &&
	    !device_places_pages(set->device) && !set->queue.grower &&
	    (!waiter->stood_aside || set->queue.aside_go_first))
		set->deferred.blocked_run =
			max_u32(set->deferred.blocked_run,
				longest_run_wanted(waiter, shortage));
}

/*
 * No memory is at hand. A QP gets one turn to register some in its own claim, so
 * that it does not depend on upkeep. Upkeep does all else, and every retry.
 */
static bool offer_growth(struct qp_set *set, struct waiter *waiter,
			 const struct request *request,
			 const struct shortage *shortage)
{
	const struct resizer *resizer = &set->heap->resizer;
	struct queue *queue = &set->queue;
	uint64_t pages = dca__growth_for(request, shortage);

	if (!pages)
		return false;
	if (resizer_lasting_error(resizer, pages)) {
		give_error(set, waiter, resizer->lasting_error);
		return true;
	}
	if (waiter->is_lease || waiter->has_failed ||
	    resizer_has_refused(resizer, pages) ||
	    pool_flag(set->device, DCA_POOL_DEFERRED_GROWTH)) {
		ask_upkeep(request, waiter, shortage, pages);
		return false;
	}
	if (queue->grower ||
	    request->pages > dca__account_room(set->heap, request->account))
		return false;

	give_turn(set, waiter);
	charge_dest(waiter, request->bytes);
	dca__account_charge(set->heap, request->account, request->pages);
	waiter->grant = GRANT_CHARGE;
	queue->grower = waiter;
	queue->grower_pages = pages;
	queue->mems_added = resizer->mems_added;
	return true;
}

static bool must_wait_for_dest(const struct waiter *waiter,
			       const struct request *request)
{
	const struct dest *dest = request->dest;
	const struct waiter *first = dest ? first_waiter(&dest->parked) : NULL;

	if (!dest || request->account == ACCOUNT_CONTROL)
		return false;
	return dest_bytes(dest) + request->bytes > request->dest_cap ||
	       (first && first->rank < waiter->rank && !dest->lets_pass &&
		dest->unparked != waiter);
}

/* Says whether the waiter has left its list: with a turn, or to be parked. */
static bool try_to_serve(struct qp_set *set, struct waiter *waiter)
{
	struct shortage shortage;
	struct request request;
	int ret;

	/* A QP that has its buffer waits only for those before it. */
	if (!waiter->is_lease && qp_of_waiter(waiter)->buffer) {
		give_turn(set, waiter);
		return true;
	}
	/* Test this first. Parking clears it, so two QPs of a peer could retry without pause. */
	if (waiter->stuck)
		return false;
	dca__request_of_waiter(&request, set, waiter);
	if (must_wait_for_dest(waiter, &request)) {
		dca__queue_move(set, waiter, WAIT_PARKED);
		return true;
	}
	if (dca__grower_comes_first(set, request.account))
		return false;

	set->heap->serving = true;
	ret = dca__supply_at_hand(&request, &shortage);
	set->heap->serving = false;
	if (!ret)
		give_turn_with(set, waiter, &request);
	else if (ret != NO_PAGES)
		waiter_set_stuck(&set->queue, waiter, true);
	return !ret || (ret == NO_PAGES &&
			offer_growth(set, waiter, &request, &shortage));
}

static bool serve(struct qp_set *set, struct waiter *waiter)
{
	if (!try_to_serve(set, waiter))
		return false;
	dca__queue_unpark(set, dca__waiter_dest(waiter));
	return true;
}

/* Whether @b need not be tried, as @a has just failed. */
static bool wants_the_same_as(const struct waiter *a, const struct waiter *b)
{
	if (a->count != b->count || a->is_lease != b->is_lease)
		return false;
	if (a->is_lease &&
	    lease_waiter_of(a)->alignment != lease_waiter_of(b)->alignment)
		return false;
	if (a->count)
		return rounded_size(a->length) == rounded_size(b->length);
	return qp_layout(qp_of_waiter(a)) == qp_layout(qp_of_waiter(b)) &&
	       !qp_of_waiter(b)->buffer;
}

/* Pages that a waiter might get now, or be offered. */
static uint64_t pages_obtainable(const struct qp_set *set, enum account account)
{
	const struct heap *heap = set->heap;
	const struct resizer *resizer = &heap->resizer;
	uint64_t pages = heap->mems.free_pages;
	uint64_t least_mem =
		round_up(max_u64(sub_or_zero(set->queue.least_aside, pages), 1),
			 set->device->config.unit_pages);

	if (!resizer_has_refused(resizer, least_mem) ||
	    resizer->lasting_error || !set->deferred.refused)
		pages += dca__heap_room_if_emptied(heap);
	return min_u64(pages, dca__account_room(heap, account));
}

static void serve_aside(struct qp_set *set, enum account account)
{
	const struct waiter *failed = NULL;

	list_for_each_safe(node, &set->queue.lines[account].aside) {
		struct waiter *waiter = container_of(node, struct waiter, node);

		if (failed && wants_the_same_as(failed, waiter))
			continue;
		if (serve(set, waiter))
			continue;
		if (pages_obtainable(set, account) < set->queue.least_aside)
			return;
		failed = waiter->stuck ? NULL : waiter;
	}
}

/* The first of those aside, while they go first; or NULL. */
static const struct waiter *leader_aside(const struct queue *queue,
					 const struct line *line)
{
	return queue->aside_go_first ? first_waiter(&line->aside) : NULL;
}

/* Returns whether those after this account's waiters may have memory. */
static bool serve_account(struct qp_set *set, enum account account)
{
	struct line *line = &set->queue.lines[account];

	serve_aside(set, account);
	while (!list_empty(&line->waiters)) {
		const struct waiter *leader = leader_aside(&set->queue, line);
		struct waiter *first = first_waiter(&line->waiters);

		if (leader && leader->rank < first->rank)
			return false;
		if (serve(set, first))
			continue;
		if (!first->stood_aside)
			return false;
		/* It stood aside before it was parked, so it may not hold the line again. */
		dca__queue_stand_aside(set, first);
	}
	return !leader_aside(&set->queue, line);
}

void dca__turns_give(struct qp_set *set)
{
	struct queue *queue = &set->queue;
	struct bins *bins = &set->store.bins;

	/* A device frees pages in its own time, so there only a retry can tell. */
	if (set->heap->has_more_room && !device_places_pages(set->device))
		dca__queue_unstick(queue);
	/* An open bin would hand freed memory past the queue, and tell nobody. */
	if (queue->queued_for_pool) {
		bins->stay_closed = true;
		dca__store_reclaim(&set->store, ALL_PAGES);
		/* A control waiter that is served may unpark a bulk one, but not the reverse. */
		if (serve_account(set, ACCOUNT_CONTROL))
			serve_account(set, ACCOUNT_BULK);
	}
	bins->stay_closed = queue->queued_for_pool;
	queue->changed = set->heap->has_more_room = false;
}

static void give_to_all_in(struct qp_set *set, struct list *list)
{
	while (!list_empty(list))
		give_error(set, first_waiter(list), -ENODEV);
}

void dca__turns_give_to_all(struct qp_set *set)
{
	struct queue *queue = &set->queue;

	give_to_all_in(set, &queue->lines[ACCOUNT_CONTROL].aside);
	give_to_all_in(set, &queue->lines[ACCOUNT_CONTROL].waiters);
	give_to_all_in(set, &queue->lines[ACCOUNT_BULK].aside);
	give_to_all_in(set, &queue->lines[ACCOUNT_BULK].waiters);
	while (!list_empty(&queue->parked_dests))
		give_to_all_in(set, &list_first(&queue->parked_dests,
						struct dest, parked_node)
					     ->parked);
}
