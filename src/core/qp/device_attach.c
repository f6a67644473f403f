// SPDX-License-Identifier: BSD-2-Clause
/* Having the device attach a QP, and learning which pages it chose. */
#include <inttypes.h>
#include <string.h>

#include "qp.h"

#define MAX_GROWTHS 4U
/* Other threads' growths are tried too, but not for ever. */
#define MAX_ATTACHES 16U

static int op_failed(struct dca_pool *pool, const char *op, int ret)
{
	if (ret == -EAGAIN || ret == -EBUSY || ret == -EINTR) {
		pool->stats.refused_backend++;
		pool->stats.backend_error = ret;
		return -EAGAIN;
	}
	ret = dca__pool_op_failed(pool, op, ret);
	return ret == -ENOBUFS ? -ENOMEM : ret;
}

static int send_attach(struct dca_qp *qp, struct dca_attachment *answer)
{
	const struct layout *layout = qp_body(qp)->layout;
	struct dca_pool *pool = layout->pool;
	int ret = dca__pool_check_device(pool);

	if (ret)
		return ret;
	*answer = (struct dca_attachment){ .struct_size = sizeof(*answer) };
	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		const struct ring_geometry *geometry = &layout->rings[ring];
		uint32_t head = qp_cursor(qp, ring)->head;

		answer->offsets[ring] =
			slot_offset(geometry, head & (geometry->depth - 1)) -
			geometry->offset;
	}

	dca__pool_op_begin(pool);
	ret = pool->backend->ops.attach(pool->backend->priv,
					qp_placed(qp)->state, answer);
	dca__pool_op_end(pool);
	return ret ? op_failed(pool, "attach", ret) : 0;
}

/* Pages for one more mem that may let a buffer fit, or 0. */
static uint64_t useful_room(const struct dca_pool *pool, uint64_t pages)
{
	const struct mems *mems = &pool->mems;
	uint64_t room = dca__pool_room(pool);

	if (room && room + mems->free_pages >= pages)
		return room;
	/* Empty mems can make way, unless the device is only slow to free. */
	room = dca__pool_room_if_emptied(pool);
	if (memtable_has(&mems->live, RANK_RUN, pages) ||
	    room + mems->free_pages - mems->empty_pages < pages ||
	    (room < pages && room <= mems->empty_pages))
		return 0;
	return room;
}

/* The buffer may have to be one run, so the new mem can hold all of it. */
static int grow(struct dca_pool *pool, uint64_t pages)
{
	uint64_t room = useful_room(pool, pages);
	uint64_t growths = pool->stats.growths;
	int ret;

	if (pool->placer.fruitless_growths >= MAX_GROWTHS) {
		pool->stats.refused_backoff++;
		return -ENOMEM;
	}
	if (pool->resizer.busy && !pool_defers_growth(pool)) {
		while (pool->resizer.busy)
			dca__pool_sleep(pool);
		return RETRY;
	}
	if (!room)
		return dca__pool_refuse_growth(pool);

	ret = dca__pool_grow_for(
		pool, min_u64(round_up(pages, pool->config.unit_pages), room),
		pages);
	pool->placer.fruitless_growths += pool->stats.growths != growths;
	return ret;
}

static int attach_or_grow(struct dca_qp *qp, struct dca_attachment *answer)
{
	const struct layout *layout = qp_body(qp)->layout;
	struct dca_pool *pool = layout->pool;
	uint32_t own_growths = 0;

	for (uint32_t tries = 0; tries < MAX_ATTACHES; tries++) {
		uint64_t growths = pool->stats.growths;
		int ret = send_attach(qp, answer);

		if (ret || answer->pages)
			return ret;
		if (pool->stats.growths != growths)
			continue;
		/* If other QPs could use the new mems, so can the next claim. */
		if (own_growths == MAX_GROWTHS &&
		    pool->placer.fruitless_growths < MAX_GROWTHS)
			break;
		own_growths += !pool->resizer.busy;
		ret = grow(pool, layout->pages);
		if (ret != RETRY)
			return ret;
	}
	return refuse(&pool->stats.refused_turn);
}

static bool run_is_free(const struct mem *mem, uint32_t first, uint32_t pages)
{
	return dca__pagemap_run(&mem->map, first, pages) == pages;
}

/* Gives the mem if the run can be true, and otherwise NULL. */
static struct mem *check_run(struct dca_pool *pool,
			     const struct dca_page_run *run, uint64_t most)
{
	struct mem *mem = dca__mem_find(pool, run->key);
	uint32_t first = run->offset / DCA_PAGE_SIZE;

	if (!mem || mem->state > MEM_LIVE || run->offset % DCA_PAGE_SIZE ||
	    first >= mem->map.pages || !run->pages || run->pages > most ||
	    run->pages > mem->map.pages - first)
		return NULL;
	if (!run_is_free(mem, first, run->pages))
		dca__placer_audit(pool, NULL);
	return run_is_free(mem, first, run->pages) ? mem : NULL;
}

static int read_page_table(struct dca_qp *qp, struct extents *extents)
{
	const struct layout *layout = qp_body(qp)->layout;
	struct dca_pool *pool = layout->pool;
	struct dca_page_run run;
	struct mem *mem;
	int ret;

	for (uint32_t page = 0; page < layout->pages; page += run.pages) {
		if (pool->lost)
			return -ENODEV;
		run = (struct dca_page_run){ 0 };
		dca__pool_op_begin(pool);
		ret = pool->backend->ops.query(
			pool->backend->priv, qp_placed(qp)->state, page, &run);
		dca__pool_op_end(pool);
		if (ret)
			return op_failed(pool, "query", ret);

		mem = check_run(pool, &run, layout->pages - page);
		if (!mem) {
			dca__log(pool, DCA_LOG_ERROR,
				 "page %" PRIu32
				 " of a buffer cannot start %" PRIu32
				 " pages at byte %" PRIu32 " of mem %" PRIu64,
				 page, run.pages, run.offset, run.key);
			return dca__pool_op_failed(pool, "query", -EPROTO);
		}
		if (dca__extents_take(pool, extents, mem,
				      run.offset / DCA_PAGE_SIZE, run.pages))
			return -ENOMEM;
	}
	return pool->lost ? -ENODEV : 0;
}

static void scrub(const struct extents *extents)
{
	for (uint32_t i = 0; i < extents->count; i++)
		memset(extents->items[i].addr, 0,
		       (size_t)bytes_in(extents->items[i].pages));
}

static int fill_buffer(struct dca_qp *qp, struct buffer *buffer)
{
	struct placed *placed = qp_placed(qp);
	struct dca_pool *pool = qp_pool(qp);
	struct dca_attachment answer;
	int ret = attach_or_grow(qp, &answer);

	if (ret)
		return ret;
	/* From here on the device holds pages, and is owed a detach. */
	list_move_tail(&pool->placer.attached, &placed->node);
	placed->seen_drained = false;
	placed->unscrubbed |= answer.is_new != 0;
	pool->placer.fruitless_growths = 0;

	if (answer.pages != buffer->layout->pages) {
		dca__log(pool, DCA_LOG_ERROR,
			 "the device attached %" PRIu32 " pages, not %" PRIu64,
			 answer.pages, buffer->layout->pages);
		return dca__pool_op_failed(pool, "attach", -EPROTO);
	}
	ret = read_page_table(qp, &buffer->extents);
	if (ret)
		return ret;

	if (placed->unscrubbed && pool->config.flags & DCA_POOL_SCRUB)
		scrub(&buffer->extents);
	placed->unscrubbed = false;
	buffer->lingers = true;
	buffer->watch = answer.watch;
	buffer->watch_mask = answer.watch_mask;
	return 0;
}

static int attach(struct dca_qp *qp)
{
	struct layout *layout = qp_body(qp)->layout;
	struct dca_pool *pool = layout->pool;
	struct buffer *buffer = dca__buffer_new(layout);
	int ret;

	if (!buffer)
		return -ENOMEM;
	dca__quota_charge(pool, qp_account(qp), layout->pages);
	qp_placed(qp)->busy = true;
	ret = fill_buffer(qp, buffer);
	qp_placed(qp)->busy = false;
	pool_notify(pool);

	if (ret) {
		dca__quota_refund(pool, qp_account(qp), layout->pages);
		dca__extents_undo(pool, &buffer->extents);
		dca__buffer_free(buffer);
		return pool->lost ? -ENODEV : ret;
	}
	dca__buffer_bind(buffer, qp);
	dca__pool_watch_headroom(pool);
	return RETRY;
}

static uint64_t shortages(const struct dca_pool_stats *stats)
{
	return stats->refused_cap + stats->refused_mems + stats->refused_dest;
}

int dca__placed_attach(struct dca_qp *qp)
{
	const struct layout *layout = qp_body(qp)->layout;
	struct dca_pool *pool = layout->pool;
	uint64_t before = shortages(&pool->stats);
	int ret = dca__quota_admit(pool, qp, layout->pages);

	if (!ret)
		ret = attach(qp);
	if (ret == -ENOMEM || shortages(&pool->stats) != before)
		pool->placer.pressed = true;
	return ret;
}
