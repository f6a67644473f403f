/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief The pool: registered memory that grows by units and is given back.
 *
 * "Thread-safe" in these headers holds unless the pool was created with
 * DCA_POOL_SINGLE_THREADED.
 *
 * A forked child inherits no pool memory and must not claim. It may destroy
 * the QPs, pools and backends that it inherited: no backend op runs there
 * but close, and the parent is not disturbed.
 */
#ifndef LIBDCA_RDMA_POOL_H
#define LIBDCA_RDMA_POOL_H

#include <stdint.h>

#include <libdca/api.h>

/** The caller makes one call at a time, so the pool takes no lock. */
#define DCA_POOL_SINGLE_THREADED (1ULL << 0)
/** Claims and leases never register; dca_pool_maintain() grows for them. */
#define DCA_POOL_DEFERRED_GROWTH (1ULL << 1)
/** Round the unit up to 2 MiB; try hugetlb, then transparent huge pages. */
#define DCA_POOL_HUGE_PAGES (1ULL << 2)
/** Prefer dca_pool_attr::numa_node; only warn where policies are forbidden. */
#define DCA_POOL_NUMA (1ULL << 3)
/** Zero memory before it changes owner. */
#define DCA_POOL_SCRUB (1ULL << 4)
/** Start a thread that does the pool's upkeep, on CLOCK_MONOTONIC. */
#define DCA_POOL_WORKER (1ULL << 5)
/** Start no standby thread for wrapped CQs: the caller's loop does all upkeep. */
#define DCA_POOL_NO_THREAD (1ULL << 6)

/**
 * @brief Settings of a pool.
 *
 * The hooks run on whichever thread made the call that caused them, without the
 * pool's lock: just before it returns, sleeps or runs a service. They must not
 * destroy anything. They may run under a lock of verbs_post.h, which says what
 * else they must then not call.
 */
struct dca_pool_attr {
	uint64_t struct_size; /**< sizeof(struct dca_pool_attr). */
	/**
	 * Step of growth, rounded up to a system page. The default is the
	 * backend's, or 16 system pages, and no more than @c max_size.
	 */
	uint64_t unit_size;
	/** Floor, rounded up to a unit and registered at creation. */
	uint64_t min_size;
	/** Hard cap, of which only whole units are usable; 0 is none. */
	uint64_t max_size;
	/** dca_pool_maintain() shrinks only while free bytes exceed this. */
	uint64_t reserved_size;
	/**
	 * How long memory lies unused before it is given back; default 1 s. A pool
	 * that keeps growing again just afterwards waits up to 8 times as long.
	 */
	uint64_t idle_ns;
	uint64_t flags; /**< DCA_POOL_SINGLE_THREADED and the like. */
	/**
	 * Bytes under @c max_size that only control QPs and leases may use. They
	 * are one run, registered whenever anything is out, so what fits them can
	 * always be placed. Where the device places pages they are only a count.
	 */
	uint64_t control_size;
	/** Cap on the bytes attached for one destination; 0 is none. */
	uint64_t dest_max_size;
	/** Free bytes that dca_pool_maintain() keeps ready by growing. */
	uint64_t headroom_size;
	/** Most mems; the backend's own limit holds too. 0 is none. */
	uint32_t max_mems;
	/**
	 * Most mems that one dca_pool_maintain() adds or drops; 0 is any. A mem
	 * that takes the place of empty ones counts as one, with them. It also
	 * bounds the other work, to so many slices of about 1,000 records.
	 */
	uint32_t maintain_budget;
	uint32_t numa_node; /**< Used with DCA_POOL_NUMA. */
	uint32_t reserved; /**< Zero. */
	/** Shown in dumps. It is copied. */
	const char *name;
	/** Takes one line of text, without a newline. */
	void (*log)(void *context, enum dca_log_level level,
		    const char *message);
	/**
	 * Asks the event loop to call dca_pool_maintain(), then
	 * dca_pool_next_ready() until that finds nothing. It runs whenever a time
	 * that maintain gave stops being true. A loop that polls dca_pool_fd()
	 * needs no such hook, and a pool that has one gets no standby thread.
	 */
	void (*wake)(void *context);
	void *context; /**< Passed to both hooks. */
};

/**
 * @brief Create a pool.
 *
 * Thread-safe. Blocks while the floor is registered.
 *
 * @param backend   Must outlive the pool.
 * @param attr      Settings, or NULL for the defaults.
 * @param[out] pool The new pool.
 * @retval 0        Success.
 * @retval -EINVAL  An unknown flag or NUMA node; a cap under the unit or the
 *                  floor; a control reserve that is not under a cap; a worker
 *                  for a single-threaded pool or with DCA_POOL_NO_THREAD; huge
 *                  pages or a NUMA node where the backend supplies the memory.
 * @retval -E2BIG   The unit is over DCA_MAX_MEM_SIZE, or the floor is over the
 *                  machine's memory or the limit on mems.
 * @retval -EOPNOTSUPP DCA_POOL_SCRUB, where the CPU cannot touch the memory.
 * @retval -EBUSY   The backend places pages and already has its one pool.
 * @retval -ENOMEM  Memory, registration or the worker was refused.
 * @retval -ENODEV  The device is gone.
 */
DCA_API int dca_pool_create(struct dca_backend *backend,
			    const struct dca_pool_attr *attr,
			    struct dca_pool **pool);

/**
 * @brief Deregister and unmap every mem, and free the pool.
 *
 * No other call may name the pool meanwhile. Blocks on deregistration. After
 * the device is lost it frees everything, whatever the backend answers.
 *
 * @param pool    Pool to destroy.
 * @retval 0      Success.
 * @retval -EBUSY QPs, leases or services are left; nothing changed.
 * @return Or the backend's errno from a failed deregistration. The pool then
 *         lives on with that mem stale, and the call can be repeated.
 */
DCA_API int dca_pool_destroy(struct dca_pool *pool);

/**
 * @brief Register one more mem ahead of need.
 *
 * Thread-safe. Blocks on registration, its own and another thread's.
 *
 * @param pool     Pool to grow.
 * @param size     Bytes, rounded up to a unit.
 * @retval 0       Success.
 * @retval -EINVAL @p size is 0.
 * @retval -E2BIG  The mem would be over the cap or DCA_MAX_MEM_SIZE by itself.
 * @retval -EAGAIN The cap or the limit on mems leaves no room now.
 * @retval -ENOMEM Mapping or registration was refused.
 * @retval -ENODEV The device is gone.
 */
DCA_API int dca_pool_grow(struct dca_pool *pool, uint64_t size);

/**
 * @brief Release the first empty mem, newest first, keeping the floor.
 *
 * Thread-safe. Blocks on deregistration, and on another thread's growth.
 *
 * @param pool          Pool to shrink.
 * @param reserved_size Nothing is released unless free bytes exceed this.
 * @param[out] key      Key of the mem released, if one was. May be NULL.
 * @retval 0            Nothing was released.
 * @retval 1            One mem was released.
 * @retval 2            One was, and another is empty too.
 * @retval -ENODEV      The device is gone.
 * @return Or the backend's errno. A mem that it would not deregister is stale:
 *         never reused or unmapped, still counted, and retried by maintain.
 */
DCA_API int dca_pool_shrink(struct dca_pool *pool, uint64_t reserved_size,
			    uint64_t *key);

/**
 * @brief Let time pass: release idle mems, repack, retry and grow ahead.
 *
 * It is for a loop with a clock of its own. Others use dca_pool_dispatch().
 *
 * A mem's idleness starts at the first call that sees it empty. Each call
 * empties the caches that make cold sends fast, so call it when @p next_ns or
 * the wake hook says, rather than on every turn of a loop. A refusal by the
 * backend is logged, counted and retried later; it is not an error here. A mem
 * that a claim asked for is given up after 32 refusals while nobody waits.
 *
 * Thread-safe. Blocks on registration and deregistration.
 *
 * @param pool         Pool to maintain.
 * @param now_ns       The caller's clock. A step back counts as no time, and
 *                     time goes on from there.
 * @param[out] next_ns When to call again; may be NULL. It is UINT64_MAX only at
 *                     the floor with nothing out. It holds until the wake hook
 *                     runs.
 * @retval 0           Success.
 * @retval -ENODEV     The device is gone.
 */
DCA_API int dca_pool_maintain(struct dca_pool *pool, uint64_t now_ns,
			      uint64_t *next_ns);

#endif
