/* SPDX-License-Identifier: BSD-2-Clause */
/*
 *             expose          release         threshold       flush
 *   CLEAN  ---------> IN_USE ---------> DIRTY ---------> DUE ------> FLUSHING
 *     ^                                                                 |
 *     +------------------- the invalidation completes ------------------+
 *
 * A peer's invalidation is a short cut to CLEAN. Any state leads to STALE, and
 * from there to VACANT once the device has destroyed the window.
 *
 * A peer may invalidate at any moment, so a flush can be the second to do so.
 * InfiniBand allows that, but Soft-RoCE's kernel crashes. There a flush posts an
 * empty bind of a spare window, the marker. Its completion shows that the exposed
 * window's own bind is done, and that window is then destroyed.
 *
 * Soft-RoCE also checks an access against the window's region, and not against the
 * window. So there each exposure is bound over a region that ends where it does.
 */
#ifndef DCA_VERBS_WINDOWS_H
#define DCA_VERBS_WINDOWS_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include <libdca/stats.h>

#include "../../backends/verbs/device.h"

/* A wr_id is: the caller's (8 bits), this flag, a generation, an index. */
#define WR_ID_INVALIDATE (UINT64_C(1) << 55)

/* The table starts with 2^FIRST_BITS windows, and each chunk doubles it. */
#define FIRST_BITS 4U
#define MAX_CHUNKS 17U

enum window_state {
	WINDOW_VACANT,
	WINDOW_CLEAN,
	WINDOW_IN_USE,
	WINDOW_DIRTY,
	WINDOW_DUE,
	WINDOW_FLUSHING,
	WINDOW_STALE,
	WINDOW_STATES,
};

/* It never moves, and is on the queue of its state. Under the windows' lock. */
struct window {
	struct list by_state;
	struct list by_qp; /* while it has a qp */
	struct list by_key; /* likewise */
	struct ibv_mw *mw; /* NULL once destroyed */
	struct exact_region bounds; /* on Soft-RoCE, while it has a qp */
	struct ibv_qp *qp; /* from exposure until access has ended */
	uint64_t lease_id; /* our own lease, which keeps the pages out of use */
	size_t length;
	uint32_t rkey;
	uint32_t index; /* in the table */
	uint32_t generation;
	enum window_state state;
	uint8_t keys_left;
	bool peer_invalidated; /* while our own invalidation was out */
};

/* One bucket of each of three hash tables. */
struct window_bucket {
	struct list by_key;
	struct list by_qp; /* all but the DUE */
	struct list due_by_qp;
};

struct window_queue {
	struct list list; /* oldest first */
	uint32_t count;
	uint64_t bytes;
};

struct dca_windows {
	struct dca_pool *pool;
	const struct verbs_device *device;
	struct ibv_pd *pd;
	struct dca_windows_attr attr;
	uint64_t idle_ns;
	uint32_t invalidate_flags; /* how a send-with-invalidate is marked */
	bool ignores_bounds; /* of a window, as Soft-RoCE does */
	bool flush_destroys; /* Soft-RoCE's way of flushing, as above */
	/*
	 * What the marker's binds name. The provider reads a region's lkey even for
	 * no bytes, and a real one may be gone by the time that a flush is posted.
	 */
	struct ibv_mr no_region;
	pid_t owner;

	pthread_mutex_t lock; /* guards the rest */
	struct window *chunks[MAX_CHUNKS];
	unsigned int table_bits; /* room for 2^this windows; as many buckets */
	uint32_t table_used;
	struct window_bucket *buckets;
	/* With flush_destroys, a type 1 window that is never given a range. */
	struct ibv_mw *marker;
	struct window_queue queues[WINDOW_STATES];
	struct dca_windows_stats counters;
	uint64_t lease_to_put; /* by dca__windows_unlock() */
	uint64_t dirty_since_ns; /* when maintain first saw a dirty window */
	uint64_t refusals_seen; /* the pool's count, when it was last watched */
	bool dirty_timed; /* whether dirty_since_ns is set */
	bool pool_short; /* of memory or windows, since the last flush */
	bool device_lost;
};

static inline uint32_t windows_in(const struct dca_windows *windows,
				  enum window_state state)
{
	return windows->queues[state].count;
}

static inline uint32_t windows_total(const struct dca_windows *windows)
{
	return windows->table_used - windows_in(windows, WINDOW_VACANT);
}

static inline struct window *windows_oldest(const struct dca_windows *windows,
					    enum window_state state)
{
	const struct list *list = &windows->queues[state].list;

	return list_empty(list) ? NULL :
				  list_first(list, struct window, by_state);
}

/* table.c. All but the first two need the lock. */
int dca__windows_init_table(struct dca_windows *windows);
void dca__windows_free_table(struct dca_windows *windows);
/* @index is under table_used. */
struct window *dca__window_at(const struct dca_windows *windows,
			      uint32_t index);
/* Also puts the lease of an exposure that has ended, which may run a hook. */
void dca__windows_unlock(struct dca_windows *windows);
struct window_bucket *dca__windows_bucket(struct dca_windows *windows,
					  const struct ibv_qp *qp);
uint64_t dca__window_id(const struct window *window);
/* These find only exposures that are not over. */
struct window *dca__window_by_id(struct dca_windows *windows, uint64_t wr_id);
struct window *dca__window_by_key(struct dca_windows *windows, uint32_t rkey);
void dca__window_move(struct dca_windows *windows, struct window *window,
		      enum window_state state);
int dca__window_take(struct dca_windows *windows, struct ibv_qp *qp,
		     const struct dca_lease *lease, struct window **taken);
/* Allocates the marker at first use. False if the device refuses. */
bool dca__windows_get_marker(struct dca_windows *windows);
/* Destroys the marker. A failure leaves it for another try. */
int dca__windows_drop_marker(struct dca_windows *windows);
/* These may end an exposure, so one at most is called before unlocking. */
void dca__window_recycle(struct dca_windows *windows, struct window *window);
int dca__window_destroy(struct dca_windows *windows, struct window *window);
int dca__window_abort(struct dca_windows *windows, struct window *window);

/* expose.c. The request that binds a window which has been taken. */
struct ibv_send_wr dca__window_bind(const struct window *window,
				    struct ibv_mr *region, void *addr,
				    uint32_t access);

/* flush.c. Notes a shortage or a lost device; call it without the lock. */
void dca__windows_watch_pool(struct dca_windows *windows);

#endif
