// SPDX-License-Identifier: BSD-2-Clause
/* Keeps each window on the lists of its state, and allocates and frees it. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "windows.h"

#define MAX_GENERATION UINT32_MAX
/* An rkey has 8 bits to vary, and the window is born with one value. */
#define KEYS_PER_WINDOW 255

_Static_assert(DCA_MAX_WINDOWS == 1U << (FIRST_BITS + MAX_CHUNKS - 1),
	       "the chunks hold the most windows that there can be");

/* @count is not 0. */
static struct window_bucket *new_buckets(size_t count)
{
	struct window_bucket *buckets = calloc(count, sizeof(*buckets));

	if (!buckets)
		return NULL;
	do {
		struct window_bucket *bucket = &buckets[--count];

		list_init(&bucket->by_key);
		list_init(&bucket->by_qp);
		list_init(&bucket->due_by_qp);
	} while (count);
	return buckets;
}

int dca__windows_init_table(struct dca_windows *windows)
{
	for (int state = 0; state < WINDOW_STATES; state++)
		list_init(&windows->queues[state].list);

	windows->table_bits = FIRST_BITS;
	windows->chunks[0] = calloc(1U << FIRST_BITS, sizeof(struct window));
	windows->buckets = new_buckets(1U << FIRST_BITS);
	if (windows->chunks[0] && windows->buckets)
		return 0;
	dca__windows_free_table(windows);
	return -ENOMEM;
}

void dca__windows_free_table(struct dca_windows *windows)
{
	free(windows->buckets);
	for (uint32_t i = 0; i < MAX_CHUNKS; i++)
		free(windows->chunks[i]);
}

struct window *dca__window_at(const struct dca_windows *windows, uint32_t index)
{
	unsigned int top_bit;

	if (index < 1U << FIRST_BITS)
		return &windows->chunks[0][index];
	top_bit = 31U - (unsigned int)__builtin_clz(index);
	return &windows->chunks[top_bit - FIRST_BITS + 1]
			       [index - (1U << top_bit)];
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
				 (64 - windows->table_bits)];
}

struct window_bucket *dca__windows_bucket(struct dca_windows *windows,
					  const struct ibv_qp *qp)
{
	return bucket_of(windows, (uintptr_t)qp);
}

uint64_t dca__window_id(const struct window *window)
{
	return (uint64_t)window->generation * DCA_MAX_WINDOWS + window->index;
}

static bool is_exposed(const struct window *window)
{
	return window->qp && window->state != WINDOW_STALE;
}

struct window *dca__window_by_id(struct dca_windows *windows, uint64_t wr_id)
{
	uint64_t id = wr_id & (WR_ID_INVALIDATE - 1);
	uint32_t index = (uint32_t)(id % DCA_MAX_WINDOWS);
	struct window *window;

	if (index >= windows->table_used)
		return NULL;
	window = dca__window_at(windows, index);
	if (!is_exposed(window) || dca__window_id(window) != id)
		return NULL;
	if (wr_id & WR_ID_INVALIDATE && window->state != WINDOW_FLUSHING)
		return NULL;
	return window;
}

struct window *dca__window_by_key(struct dca_windows *windows, uint32_t rkey)
{
	list_for_each(node, &bucket_of(windows, rkey)->by_key) {
		struct window *window =
			container_of(node, struct window, by_key);

		if (window->rkey == rkey && is_exposed(window))
			return window;
	}
	return NULL;
}

static void hash_by_key(struct dca_windows *windows, struct window *window)
{
	list_add(&bucket_of(windows, window->rkey)->by_key, &window->by_key);
}

static void hash_by_qp(struct dca_windows *windows, struct window *window)
{
	struct window_bucket *bucket = dca__windows_bucket(windows, window->qp);

	if (window->state == WINDOW_DUE)
		list_add(&bucket->due_by_qp, &window->by_qp);
	else
		list_add(&bucket->by_qp, &window->by_qp);
}

static void enlist(struct dca_windows *windows, struct window *window,
		   enum window_state state)
{
	struct window_queue *queue = &windows->queues[state];

	window->state = state;
	list_add_tail(&queue->list, &window->by_state);
	queue->count++;
	if (!window->qp)
		return;

	queue->bytes += window->length;
	hash_by_qp(windows, window);
}

static void delist(struct dca_windows *windows, struct window *window)
{
	struct window_queue *queue = &windows->queues[window->state];

	list_remove(&window->by_state);
	queue->count--;
	if (!windows_in(windows, WINDOW_DIRTY))
		windows->dirty_timed = false;
	if (!window->qp)
		return;

	queue->bytes -= window->length;
	list_remove(&window->by_qp);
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
		list_remove(&window->by_key);
		windows->lease_to_put = window->lease_id;
		window->qp = NULL;
	}
	enlist(windows, window, state);
}

static int double_table(struct dca_windows *windows)
{
	size_t room = (size_t)1 << windows->table_bits;
	struct window *chunk = calloc(room, sizeof(*chunk));
	struct window_bucket *buckets = new_buckets(2 * room);
	struct window_bucket *outgrown = windows->buckets;

	if (!chunk || !buckets) {
		free(chunk);
		free(buckets);
		return -ENOMEM;
	}
	windows->table_bits++;
	windows->chunks[windows->table_bits - FIRST_BITS] = chunk;
	windows->buckets = buckets;
	free(outgrown);

	for (uint32_t i = 0; i < windows->table_used; i++) {
		struct window *window = dca__window_at(windows, i);

		if (window->qp) {
			hash_by_key(windows, window);
			hash_by_qp(windows, window);
		}
	}
	return 0;
}

static int add_vacancy(struct dca_windows *windows)
{
	struct window *window;

	if (windows->table_used == 1U << windows->table_bits &&
	    double_table(windows))
		return -ENOMEM;
	window = dca__window_at(windows, windows->table_used);
	window->index = windows->table_used++;
	enlist(windows, window, WINDOW_VACANT);
	return 0;
}

/* A verb may write to the kernel, and a thread must not be cancelled with the lock. */
static int alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type,
		    struct ibv_mw **mw)
{
	int cancel_state = defer_cancel(), ret;

	*mw = ibv_alloc_mw(pd, type);
	ret = *mw ? 0 : dca__verbs_error(pd, errno);
	allow_cancel(cancel_state);
	return ret;
}

static int allocate(struct dca_windows *windows)
{
	struct window *window;
	struct ibv_mw *mw;
	int ret;

	if (windows_total(windows) == windows->attr.max_windows) {
		windows->counters.depletions++;
		return -EAGAIN;
	}
	if (getpid() != windows->owner)
		return -ENODEV;
	if (!windows_in(windows, WINDOW_VACANT) && add_vacancy(windows))
		return -ENOMEM;
	ret = alloc_mw(windows->pd, IBV_MW_TYPE_2, &mw);
	if (ret)
		return ret;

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
	window = container_of(windows->queues[WINDOW_CLEAN].list.prev,
			      struct window, by_state);
	delist(windows, window);
	window->qp = qp;
	window->lease_id = lease->id;
	window->length = lease->length;
	window->rkey = ibv_inc_rkey(window->mw->rkey);
	window->keys_left--;
	window->generation = window->generation % MAX_GENERATION + 1;
	window->peer_invalidated = false;
	hash_by_key(windows, window);
	enlist(windows, window, WINDOW_IN_USE);
	*taken = window;
	return 0;
}

/* For a window that is no longer bound. A forked child shares its parent's. */
static int drop_bounds(struct dca_windows *windows, struct window *window)
{
	if (!window->bounds.mr || getpid() != windows->owner)
		return 0;
	return dca__verbs_dereg_exact(windows->device, &window->bounds);
}

void dca__window_recycle(struct dca_windows *windows, struct window *window)
{
	/* A bind names the window by its last key, which verbs leaves to us. */
	window->mw->rkey = window->rkey;
	if (drop_bounds(windows, window)) {
		dca__window_destroy(windows, window);
		return;
	}
	unbind(windows, window, WINDOW_CLEAN);
	if (!window->keys_left) {
		windows->counters.worn_out++;
		dca__window_destroy(windows, window);
	}
}

/* A lost device's refusal is no failure: its windows grant nothing. */
static int deallocate(struct dca_windows *windows, struct ibv_mw *mw)
{
	int cancel_state = defer_cancel();
	/* A forked child shares its parent's windows. */
	int ret = mw && getpid() == windows->owner ? ibv_dealloc_mw(mw) : 0;

	if (ret)
		ret = dca__verbs_error(windows->pd, verbs_errno(ret));
	allow_cancel(cancel_state);
	if (ret == -ENODEV)
		windows->device_lost = true;
	return windows->device_lost ? 0 : ret;
}

bool dca__windows_get_marker(struct dca_windows *windows)
{
	if (!windows->marker && getpid() == windows->owner)
		alloc_mw(windows->pd, IBV_MW_TYPE_1, &windows->marker);
	return windows->marker;
}

int dca__windows_drop_marker(struct dca_windows *windows)
{
	int ret = deallocate(windows, windows->marker);

	if (!ret)
		windows->marker = NULL;
	return ret;
}

int dca__window_destroy(struct dca_windows *windows, struct window *window)
{
	int ret = deallocate(windows, window->mw);

	if (!ret) {
		window->mw = NULL;
		ret = drop_bounds(windows, window);
	}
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
