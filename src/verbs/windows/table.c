// SPDX-License-Identifier: BSD-2-Clause
/* Keeps each window on the lists of its state, and allocates and frees it. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "windows.h"

#define MAX_GENERATION UINT32_MAX
/* An rkey has 8 bits to vary, and the window is born with one value. */
#define KEYS_PER_WINDOW 255

int dca__windows_init_table(struct dca_windows *windows)
{
	unsigned int bits = 1;

	while (1U << bits < windows->attr.max_windows)
		bits++;
	windows->hash_shift = 64 - bits;
	for (int state = 0; state < WINDOW_STATES; state++)
		TAILQ_INIT(&windows->queues[state].list);

	windows->table =
		calloc(windows->attr.max_windows, sizeof(*windows->table));
	windows->buckets = calloc(1U << bits, sizeof(*windows->buckets));
	if (windows->table && windows->buckets)
		return 0;
	dca__windows_free_table(windows);
	return -ENOMEM;
}

void dca__windows_free_table(struct dca_windows *windows)
{
	free(windows->buckets);
	free(windows->table);
}

void dca__windows_unlock(struct dca_windows *windows)
{
	uint64_t lease_id = windows->lease_to_put;

	windows->lease_to_put = 0;
	pthread_mutex_unlock(&windows->lock);
	if (lease_id)
		dca_lease_put(windows->pool, lease_id);
}

/* Fibonacci hashing. */
static struct window_bucket *bucket_of(struct dca_windows *windows,
				       uint64_t value)
{
	return &windows->buckets[value * UINT64_C(0x9e3779b97f4a7c15) >>
				 windows->hash_shift];
}

struct window_bucket *dca__windows_bucket(struct dca_windows *windows,
					  const struct ibv_qp *qp)
{
	return bucket_of(windows, (uintptr_t)qp);
}

uint64_t dca__window_id(const struct dca_windows *windows,
			const struct window *window)
{
	return (uint64_t)window->generation * DCA_MAX_WINDOWS +
	       (uint64_t)(window - windows->table);
}

static bool is_exposed(const struct window *window)
{
	return window->qp && window->state != WINDOW_STALE;
}

struct window *dca__window_by_id(struct dca_windows *windows, uint64_t wr_id)
{
	uint64_t id = wr_id & (WR_ID_INVALIDATE - 1);
	uint64_t index = id % DCA_MAX_WINDOWS;
	struct window *window;

	if (index >= windows->table_used)
		return NULL;
	window = &windows->table[index];
	if (!is_exposed(window) || dca__window_id(windows, window) != id)
		return NULL;
	if (wr_id & WR_ID_INVALIDATE && window->state != WINDOW_FLUSHING)
		return NULL;
	return window;
}

struct window *dca__window_by_key(struct dca_windows *windows, uint32_t rkey)
{
	struct window *window;

	LIST_FOREACH(window, &bucket_of(windows, rkey)->by_key, by_key) {
		if (window->rkey == rkey && is_exposed(window))
			return window;
	}
	return NULL;
}

static void enlist(struct dca_windows *windows, struct window *window,
		   enum window_state state)
{
	struct window_queue *queue = &windows->queues[state];
	struct window_bucket *bucket;

	window->state = state;
	TAILQ_INSERT_TAIL(&queue->list, window, by_state);
	queue->count++;
	if (!window->qp)
		return;

	queue->bytes += window->length;
	bucket = dca__windows_bucket(windows, window->qp);
	if (state == WINDOW_DUE)
		LIST_INSERT_HEAD(&bucket->due_by_qp, window, by_qp);
	else
		LIST_INSERT_HEAD(&bucket->by_qp, window, by_qp);
}

static void delist(struct dca_windows *windows, struct window *window)
{
	struct window_queue *queue = &windows->queues[window->state];

	TAILQ_REMOVE(&queue->list, window, by_state);
	queue->count--;
	if (!windows_in(windows, WINDOW_DIRTY))
		windows->dirty_timed = false;
	if (!window->qp)
		return;

	queue->bytes -= window->length;
	LIST_REMOVE(window, by_qp);
}

void dca__window_move(struct dca_windows *windows, struct window *window,
		      enum window_state state)
{
	delist(windows, window);
	enlist(windows, window, state);
}

/* Only for a window through which no access is possible any more. */
static void unbind(struct dca_windows *windows, struct window *window,
		   enum window_state state)
{
	delist(windows, window);
	if (window->qp) {
		LIST_REMOVE(window, by_key);
		windows->lease_to_put = window->lease_id;
		window->qp = NULL;
	}
	enlist(windows, window, state);
}

static int allocate(struct dca_windows *windows)
{
	struct window *window;
	struct ibv_mw *mw;

	if (windows_total(windows) == windows->attr.max_windows) {
		windows->counters.depletions++;
		return -EAGAIN;
	}
	if (getpid() != windows->owner)
		return -ENODEV;
	mw = ibv_alloc_mw(windows->pd, IBV_MW_TYPE_2);
	if (!mw)
		return dca__verbs_error(windows->pd, errno);

	if (!windows_in(windows, WINDOW_VACANT))
		enlist(windows, &windows->table[windows->table_used++],
		       WINDOW_VACANT);
	window = windows_oldest(windows, WINDOW_VACANT);
	window->mw = mw;
	window->keys_left = KEYS_PER_WINDOW;
	dca__window_move(windows, window, WINDOW_CLEAN);

	windows->counters.allocations++;
	if (windows->counters.peak_windows < windows_total(windows))
		windows->counters.peak_windows = windows_total(windows);
	return 0;
}

int dca__window_take(struct dca_windows *windows, struct ibv_qp *qp,
		     const struct dca_lease *lease, struct window **taken)
{
	struct window *window;

	if (windows->device_lost)
		return -ENODEV;
	if (windows_in(windows, WINDOW_CLEAN)) {
		windows->counters.reuses++;
	} else {
		int ret = allocate(windows);

		if (ret)
			return ret;
	}

	/* The newest is the likeliest to be in the device's cache. */
	window = TAILQ_LAST(&windows->queues[WINDOW_CLEAN].list, window_list);
	delist(windows, window);
	window->qp = qp;
	window->lease_id = lease->id;
	window->length = lease->length;
	window->rkey = ibv_inc_rkey(window->mw->rkey);
	window->keys_left--;
	window->generation = window->generation % MAX_GENERATION + 1;
	window->peer_invalidated = false;
	LIST_INSERT_HEAD(&bucket_of(windows, window->rkey)->by_key, window,
			 by_key);
	enlist(windows, window, WINDOW_IN_USE);
	*taken = window;
	return 0;
}

void dca__window_recycle(struct dca_windows *windows, struct window *window)
{
	/* A bind names the window by its last key, which verbs leaves to us. */
	window->mw->rkey = window->rkey;
	unbind(windows, window, WINDOW_CLEAN);
	if (!window->keys_left) {
		windows->counters.worn_out++;
		dca__window_destroy(windows, window);
	}
}

int dca__window_destroy(struct dca_windows *windows, struct window *window)
{
	/* A forked child shares its parent's windows. */
	int ret = getpid() == windows->owner ? ibv_dealloc_mw(window->mw) : 0;

	if (ret)
		ret = dca__verbs_error(windows->pd, verbs_errno(ret));
	if (ret == -ENODEV)
		windows->device_lost = true;
	if (ret && !windows->device_lost) {
		dca__window_move(windows, window, WINDOW_STALE);
		return ret;
	}
	unbind(windows, window, WINDOW_VACANT);
	return 0;
}

int dca__window_abort(struct dca_windows *windows, struct window *window)
{
	if (window->state != WINDOW_STALE)
		windows->counters.aborted++;
	return dca__window_destroy(windows, window);
}
