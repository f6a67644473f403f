// SPDX-License-Identifier: BSD-2-Clause
#include "lending.h"

enum place {
	FRONT,
	BACK
};

void dca__waiters_init(struct waiters *waiters)
{
	for (int kind = 0; kind < LINES; kind++)
		list_init(&waiters->lines[kind].qps);
	list_init(&waiters->ready);
	list_init(&waiters->told);
}

static struct line *line_of(const struct dca_qp *qp)
{
	enum line_kind kind = qp_account(qp).control ? LINE_CONTROL : LINE_BULK;

	return &qp_set(qp)->waiters.lines[kind];
}

/* Takes a QP out of whatever state it is in. Gives the pages held for it. */
static uint32_t unlink_waiter(struct dca_qp *qp)
{
	struct waiters *waiters = &qp_set(qp)->waiters;
	struct qp_body *body = qp_body(qp);
	uint32_t held = qp_has_turn(qp) ? body->wanted_pages : 0;

	if (qp_has_turn(qp))
		waiters->turns--;
	else if (body->wait_state != WAIT_NONE)
		WRITE_ONCE(waiters->queued, waiters->queued - 1);
	if (body->wait_state == WAIT_IN_LINE) {
		waiters->queued_pages -= body->wanted_pages;
		if (line_of(qp)->qps.next == &body->node)
			line_of(qp)->blocked = false;
	}
	if (body->dest && body->dest->recalled == qp)
		body->dest->recalled = NULL;
	list_remove(&body->node);
	body->wait_state = WAIT_NONE;
	return held;
}

static void enqueue(struct dca_qp *qp, enum wait_state state, enum place place)
{
	struct waiters *waiters = &qp_set(qp)->waiters;
	struct qp_body *body = qp_body(qp);
	struct list *list = state == WAIT_PARKED ? &body->dest->parked :
						   &line_of(qp)->qps;

	unlink_waiter(qp);
	list_add(place == FRONT ? list : list->prev, &body->node);
	body->wait_state = (uint8_t)state;
	WRITE_ONCE(waiters->queued, waiters->queued + 1);
	if (state == WAIT_IN_LINE)
		waiters->queued_pages += body->wanted_pages;
}

/* One at a time, so that a stalled peer's waiters cost nothing per drain. */
static void recall(struct qp_set *set, struct dest *dest)
{
	struct dca_qp *qp;

	if (!dest || dest->recalled || list_empty(&dest->parked) ||
	    set->device->torn)
		return;
	qp = qp_of_node(dest->parked.next);
	enqueue(qp, WAIT_IN_LINE, FRONT);
	dest->recalled = qp;
}

static void recall_refunded(struct qp_set *set)
{
	list_for_each_safe(node, &set->heap->dests.refunded) {
		list_remove(node);
		recall(set, container_of(node, struct dest, refunded_node));
	}
}

static void give_turn(struct qp_set *set, struct dca_qp *qp, uint32_t pages)
{
	struct qp_body *body = qp_body(qp);

	unlink_waiter(qp);
	body->wait_state = WAIT_READY;
	body->wanted_pages = pages;
	dca__account_charge(set->heap, qp_account(qp), pages);
	set->waiters.turns++;
	set->device->stats.longest_wait_ns =
		max_u64(set->device->stats.longest_wait_ns,
			monotonic_ns() - body->waiting_since_ns);

	if (list_empty(&set->waiters.ready))
		hooks_wake(&set->device->hooks);
	list_add_tail(&set->waiters.ready, &body->node);
	recall(set, body->dest);
}

static bool has_room(struct qp_set *set, struct account account, uint32_t pages)
{
	bool may_grow = !pool_flag(set->device, DCA_POOL_DEFERRED_GROWTH) &&
			dca__heap_room_if_emptied(set->heap);

	return !pages || (dca__account_fits_pool(set->heap, account, pages) &&
			  (may_grow || set->heap->charges.pages + pages <=
					       set->heap->mems.live_pages));
}

/* Returns whether the line is now empty. */
static bool serve_line(struct qp_set *set, struct line *line)
{
	while (!list_empty(&line->qps)) {
		struct dca_qp *qp = qp_of_node(line->qps.next);
		struct account account = qp_account(qp);
		bool recalled = account.dest && account.dest->recalled == qp;
		bool behind = account.dest && !account.control && !recalled &&
			      !list_empty(&account.dest->parked);
		uint32_t pages =
			qp_has_whole_buffer(qp) ? 0 : qp_body(qp)->wanted_pages;

		if (behind ||
		    !dca__account_fits_dest(set->heap, account, pages))
			enqueue(qp, WAIT_PARKED, recalled ? FRONT : BACK);
		else if (!line->blocked && has_room(set, account, pages))
			give_turn(set, qp, pages);
		else
			return false;
	}
	return true;
}

/* After a refusal, maintain plans its own next try. */
static bool needs_deferred_growth(const struct qp_set *set)
{
	return pool_flag(set->device, DCA_POOL_DEFERRED_GROWTH) &&
	       !set->deferred.refused &&
	       set->waiters.queued_pages > heap_spare_pages(set->heap) &&
	       dca__heap_room_if_emptied(set->heap) >
		       set->heap->mems.empty_pages;
}

void dca__waiters_serve(struct qp_set *set)
{
	struct waiters *waiters = &set->waiters;

	recall_refunded(set);
	if (set->heap->has_more_room)
		waiters_unblock(waiters);
	set->heap->has_more_room = false;
	if (!waiters_line_up(waiters))
		return;
	/* A cache would hand freed pages past the line, and tell nobody. */
	dca__caches_close(set);
	dca__leases_reclaim(&set->store);
	if (serve_line(set, &waiters->lines[LINE_CONTROL]))
		serve_line(set, &waiters->lines[LINE_BULK]);
	if (needs_deferred_growth(set))
		set->device->upkeep_wanted = true;
}

void dca__waiters_tell_all(struct qp_set *set)
{
	table_for_each(index, &set->heap->dests.by_index)
		recall(set, dest_at(&set->heap->dests, index));
	for (int kind = 0; kind < LINES; kind++) {
		struct list *qps = &set->waiters.lines[kind].qps;

		while (!list_empty(qps))
			give_turn(set, qp_of_node(qps->next), 0);
	}
}

static bool is_led_by_another(const struct list *qps, const struct dca_qp *qp)
{
	return !list_empty(qps) && qp_of_node(qps->next) != qp;
}

bool dca__waiters_come_first(const struct qp_set *set, const struct dca_qp *qp)
{
	const struct line *lines = set->waiters.lines;
	struct account account = qp_or_lease_account(qp);

	if (is_led_by_another(&lines[LINE_CONTROL].qps, qp))
		return true;
	if (account.control)
		return false;
	return is_led_by_another(&lines[LINE_BULK].qps, qp) ||
	       (account.dest && account.dest->recalled != qp &&
		is_led_by_another(&account.dest->parked, qp));
}

void dca__wait_end(struct dca_qp *qp)
{
	/* The refund also recalls the next QP of the destination. */
	if (qp_body(qp)->wait_state != WAIT_NONE)
		dca__account_refund(qp_set(qp)->heap, qp_account(qp),
				    unlink_waiter(qp));
}

void dca__wait_note_result(struct dca_qp *qp, int ret, uint64_t pages)
{
	struct qp_body *body = qp_body(qp);
	bool had_turn = qp_has_turn(qp);

	if (ret != -EAGAIN && ret != -ENOMEM) {
		if (had_turn || !ret)
			dca__wait_end(qp);
		return;
	}
	if (had_turn)
		dca__wait_end(qp);
	if (body->wait_state == WAIT_NONE)
		body->wanted_pages = (uint32_t)pages;
	if (had_turn && !qp_set(qp)->device->lost) {
		enqueue(qp, WAIT_IN_LINE, FRONT);
		line_of(qp)->blocked = true;
		qp_set(qp)->heap->has_more_room = false;
		/* Perhaps nothing will be freed, and only time can help. */
		qp_set(qp)->device->upkeep_wanted = true;
	}
}

/* Yielding is of use only if it can end in the buffer being freed. */
static bool can_yield(const struct dca_qp *qp)
{

	return !qp->buffer->held && !qp_account(qp).control &&
	       !cursor_claimed(qp_cursor(qp, DCA_RING_RECV)) &&
	       qp_set(qp)->placer->frees_drained(qp);
}

void dca__wait_note_lap(struct dca_qp *qp)
{
	qp->buffer->yielding = dca__waiters_come_first(qp_set(qp), qp);
}

bool dca__wait_must_yield(struct dca_qp *qp)
{
	struct buffer *buffer = qp->buffer;

	if (!buffer || !buffer->yielding)
		return false;
	buffer->yielding = !qp_has_turn(qp) && can_yield(qp) &&
			   dca__waiters_come_first(qp_set(qp), qp);
	return buffer->yielding;
}

int dca__wait_begin(struct dca_qp *qp)
{
	struct qp_set *set = qp_set(qp);
	struct qp_body *body = qp_body(qp);

	if (set->device->lost)
		return -ENODEV;
	if (body->quiesced)
		return -EPIPE;
	if (body->wait_state != WAIT_NONE)
		return 0;

	body->waiting_since_ns = monotonic_ns();
	enqueue(qp, WAIT_IN_LINE, BACK);
	return 0;
}

struct dca_qp *dca__waiters_tell_next(struct waiters *waiters)
{
	struct dca_qp *qp;

	if (list_empty(&waiters->ready))
		return NULL;
	qp = qp_of_node(waiters->ready.next);
	list_move_tail(&waiters->told, &qp_body(qp)->node);
	qp_body(qp)->wait_state = WAIT_TOLD;
	return qp;
}
