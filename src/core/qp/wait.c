// SPDX-License-Identifier: BSD-2-Clause
#include "qp.h"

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

	return &qp_pool(qp)->waiters.lines[kind];
}

/* Takes a QP out of whatever state it is in. Gives the pages held for it. */
static uint32_t unlink_waiter(struct dca_qp *qp)
{
	struct waiters *waiters = &qp_pool(qp)->waiters;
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
	struct waiters *waiters = &qp_pool(qp)->waiters;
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
void dca__waiters_recall(struct dca_pool *pool, struct dest *dest)
{
	struct dca_qp *qp;

	if (!dest || dest->recalled || list_empty(&dest->parked) || pool->torn)
		return;
	qp = qp_of_node(dest->parked.next);
	enqueue(qp, WAIT_IN_LINE, FRONT);
	dest->recalled = qp;
}

static void give_turn(struct dca_pool *pool, struct dca_qp *qp, uint32_t pages)
{
	struct qp_body *body = qp_body(qp);

	unlink_waiter(qp);
	body->wait_state = WAIT_READY;
	body->wanted_pages = pages;
	dca__quota_charge(pool, qp_account(qp), pages);
	pool->waiters.turns++;
	pool->stats.longest_wait_ns =
		max_u64(pool->stats.longest_wait_ns,
			monotonic_ns() - body->waiting_since_ns);

	if (list_empty(&pool->waiters.ready))
		dca__wake(pool);
	list_add_tail(&pool->waiters.ready, &body->node);
	dca__waiters_recall(pool, body->dest);
}

static bool has_room(struct dca_pool *pool, struct account account,
		     uint32_t pages)
{
	bool may_grow = !pool_defers_growth(pool) &&
			dca__pool_room_if_emptied(pool);

	return !pages || (dca__quota_fits_pool(pool, account, pages) &&
			  (may_grow ||
			   pool->quota.pages + pages <= pool->mems.live_pages));
}

/* Returns whether the line is now empty. */
static bool serve_line(struct dca_pool *pool, struct line *line)
{
	while (!list_empty(&line->qps)) {
		struct dca_qp *qp = qp_of_node(line->qps.next);
		struct account account = qp_account(qp);
		bool recalled = account.dest && account.dest->recalled == qp;
		bool behind = account.dest && !account.control && !recalled &&
			      !list_empty(&account.dest->parked);
		uint32_t pages =
			qp_has_whole_buffer(qp) ? 0 : qp_body(qp)->wanted_pages;

		if (behind || !dca__quota_fits_dest(pool, account, pages))
			enqueue(qp, WAIT_PARKED, recalled ? FRONT : BACK);
		else if (!line->blocked && has_room(pool, account, pages))
			give_turn(pool, qp, pages);
		else
			return false;
	}
	return true;
}

/* After a refusal, maintain plans its own next try. */
static bool needs_deferred_growth(const struct dca_pool *pool)
{
	return pool_defers_growth(pool) &&
	       pool->schedule.now_ns >= pool->schedule.regrow_ns &&
	       pool->waiters.queued_pages > pool_spare_pages(pool) &&
	       dca__pool_room_if_emptied(pool) > pool->mems.empty_pages;
}

void dca__waiters_serve(struct dca_pool *pool)
{
	struct waiters *waiters = &pool->waiters;

	if (!waiters_line_up(waiters))
		return;
	/* A cache would hand freed pages past the line, and tell nobody. */
	dca__caches_close(pool);
	dca__leases_reclaim(pool);
	if (serve_line(pool, &waiters->lines[LINE_CONTROL]))
		serve_line(pool, &waiters->lines[LINE_BULK]);
	if (needs_deferred_growth(pool))
		dca__pool_ask_maintain(pool);
}

void dca__waiters_tell_all(struct dca_pool *pool)
{
	dca__dests_recall_all(pool);
	for (int kind = 0; kind < LINES; kind++) {
		struct list *qps = &pool->waiters.lines[kind].qps;

		while (!list_empty(qps))
			give_turn(pool, qp_of_node(qps->next), 0);
	}
}

static bool is_led_by_another(const struct list *qps, const struct dca_qp *qp)
{
	return !list_empty(qps) && qp_of_node(qps->next) != qp;
}

bool dca__waiters_come_first(const struct dca_pool *pool,
			     const struct dca_qp *qp)
{
	const struct line *lines = pool->waiters.lines;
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
		dca__quota_refund(qp_pool(qp), qp_account(qp),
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
	if (had_turn && !qp_pool(qp)->lost) {
		enqueue(qp, WAIT_IN_LINE, FRONT);
		line_of(qp)->blocked = true;
		/* Perhaps nothing will be freed, and only time can help. */
		dca__pool_ask_maintain(qp_pool(qp));
	}
}

/* Yielding is of use only if it can end in the buffer being freed. */
static bool can_yield(const struct dca_qp *qp)
{
	const struct placed *placed = qp_placed(qp);

	return !qp->buffer->held && !qp_account(qp).control &&
	       !cursor_claimed(qp_cursor(qp, DCA_RING_RECV)) &&
	       (!placed || dca__placed_can_detach(placed));
}

void dca__wait_note_lap(struct dca_qp *qp)
{
	qp->buffer->yielding = dca__waiters_come_first(qp_pool(qp), qp);
}

bool dca__wait_must_yield(struct dca_qp *qp)
{
	struct buffer *buffer = qp->buffer;

	if (!buffer || !buffer->yielding)
		return false;
	buffer->yielding = !qp_has_turn(qp) && can_yield(qp) &&
			   dca__waiters_come_first(qp_pool(qp), qp);
	return buffer->yielding;
}

static int join_line(struct dca_pool *pool, struct dca_qp *qp)
{
	struct qp_body *body = qp_body(qp);

	if (pool->lost)
		return -ENODEV;
	if (body->quiesced)
		return -EPIPE;
	if (body->wait_state != WAIT_NONE)
		return 0;

	body->waiting_since_ns = monotonic_ns();
	enqueue(qp, WAIT_IN_LINE, BACK);
	return 0;
}

int dca_qp_wait(struct dca_qp *qp)
{
	int ret;

	if (!qp)
		return -EINVAL;
	ret = join_line(dca__qp_enter(qp), qp);
	dca__qp_leave(qp);
	return ret;
}

int dca_qp_cancel_wait(struct dca_qp *qp)
{
	if (!qp)
		return -EINVAL;
	dca__qp_enter(qp);
	dca__wait_end(qp);
	dca__qp_leave(qp);
	return 0;
}

int dca_pool_next_ready(struct dca_pool *pool, struct dca_qp **qp)
{
	int ret = -ENOENT;

	if (!pool || !qp)
		return -EINVAL;

	pool_lock(pool);
	if (!list_empty(&pool->waiters.ready)) {
		*qp = qp_of_node(pool->waiters.ready.next);
		list_move_tail(&pool->waiters.told, &qp_body(*qp)->node);
		qp_body(*qp)->wait_state = WAIT_TOLD;
		ret = 0;
	}
	pool_unlock(pool);
	return ret;
}
