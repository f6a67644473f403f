/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief The libibverbs backend, and memory windows that expose a lease.
 *
 * Each mem is one memory region on each of the caller's PDs. The library never
 * gives out a region's own rkey. Windows never post or poll: the caller does.
 *
 * A window is *clean* until it is exposed, then *in use*; *dirty* from its
 * release until its invalidation completes; and *stale* once a request for it
 * has failed or its QP is dropped. A stale window is destroyed, never reused.
 * An exposed buffer serves nobody else until its window is clean or destroyed,
 * even if its lease has been put.
 *
 * Calls on one dca_windows share a lock, which is held while the device
 * allocates or destroys a window. They count as calls on the pool, and none is a
 * cancellation point.
 */
#ifndef LIBDCA_RDMA_VERBS_H
#define LIBDCA_RDMA_VERBS_H

#include <stdint.h>

#include <infiniband/verbs.h>

#include <libdca/pool.h>
#include <libdca/verbs_expose.h>
#include <libdca/verbs_post.h>

/** Most PDs of one backend. */
#define DCA_VERBS_MAX_PDS 16U
/**
 * RDMA reads may land in the pool. On iWARP that needs IBV_ACCESS_REMOTE_WRITE,
 * which this adds there alone. It lets any peer on that PD write all over a
 * mem, and each read request tells its peer the key.
 */
#define DCA_VERBS_READ_SINK (1U << 0)
/**
 * The CPU may not touch what dca_verbs_attr::map supplies, as with GPU memory.
 * Whatever would scrub it or copy to it gives -EOPNOTSUPP.
 */
#define DCA_VERBS_NO_CPU_ACCESS (1U << 1)

/** Most windows in one dca_windows. */
#define DCA_MAX_WINDOWS (1U << 20)
/** Flush every dirty window, whether or not a threshold is reached. */
#define DCA_WINDOWS_FLUSH_ALL (1U << 0)
/**
 * The caller promises that no exposure is both released and invalidated by its
 * peer, unless that receive was reported first. Soft-RoCE can then reuse a
 * flushed window; a broken promise crashes its kernel.
 */
#define DCA_WINDOWS_ONE_INVALIDATOR (1U << 1)

/** A pool of type 2 memory windows over one pool's leases. */
struct dca_windows;

/**
 * @brief Settings of a verbs backend.
 *
 * The hooks run as a backend's ops do: with no lock held, perhaps at once, on
 * any thread that grows or shrinks a pool, and never in a forked child. They
 * may block, and call nothing of libdca.
 */
struct dca_verbs_attr {
	uint64_t struct_size; /**< sizeof(struct dca_verbs_attr). */
	/**
	 * Added to each region's local access: IBV_ACCESS_RELAXED_ORDERING, or
	 * an IBV_ACCESS_REMOTE_* right. Such a right opens the whole pool to any
	 * peer that guesses a key. Windows need none.
	 */
	uint32_t access;
	uint32_t reserved; /**< Zero. */
	/** Any of DCA_VERBS_READ_SINK and DCA_VERBS_NO_CPU_ACCESS. */
	uint32_t flags;
	uint32_t more_pd_count; /**< Entries in @c more_pds. */
	/**
	 * Further PDs, of any devices, with indexes from 1. Each mem is on all
	 * PDs or on none, and is charged to RLIMIT_MEMLOCK once for each. The
	 * array is copied, and the PDs must outlive the backend.
	 */
	struct ibv_pd *const *more_pds;
	void *context; /**< Passed to the hooks. */
	/**
	 * Supply @p length bytes, a whole number of units, on a page boundary.
	 * Returns 0 or a negative errno. Default: anonymous memory.
	 */
	int (*map)(void *context, size_t length, void **addr);
	/** Undo map. Give both or neither. */
	void (*unmap)(void *context, void *addr, size_t length);
	/**
	 * Stands in for ibv_reg_mr(), and returns as it does: a region with
	 * these rights, which the device addresses by @p addr, or NULL with
	 * errno set. With several PDs, no two mems may share a region. It is
	 * also asked for a part of a mem that is exposed, if ibv_reg_mr() refuses
	 * that; the region must then be of exactly @p length.
	 */
	struct ibv_mr *(*reg)(void *context, struct ibv_pd *pd, void *addr,
			      size_t length, uint32_t access);
	/** Stands in for ibv_dereg_mr(), which is the default, after reg. */
	int (*dereg)(void *context, struct ibv_mr *region);
};

/** @brief Settings of a pool of windows. */
struct dca_windows_attr {
	uint64_t struct_size; /**< sizeof(struct dca_windows_attr). */
	/** Flush once released windows expose this much; default 4 MiB. */
	uint64_t flush_bytes;
	/** Flush once this many windows are released; default 16. */
	uint32_t flush_count;
	/** Soft limit, to which maintain trims; default half the hard one. */
	uint32_t soft_max_windows;
	/** Hard limit; default 4,096, or the device's limit if lower. */
	uint32_t max_windows;
	uint32_t reserved; /**< Zero. */
	uint32_t flags; /**< 0 or DCA_WINDOWS_ONE_INVALIDATOR. */
	uint32_t pd_index; /**< Which of the backend's PDs the QPs are on. */
};

/** @brief The figures of a pool of windows. */
struct dca_windows_stats {
	uint64_t struct_size; /**< sizeof(struct dca_windows_stats). */
	uint64_t windows; /**< The sum of the next four. */
	uint64_t clean; /**< Ready for use. */
	uint64_t in_use; /**< Exposed and not released. */
	uint64_t dirty; /**< Released and not yet invalidated. */
	uint64_t stale; /**< The device would not destroy them yet. */
	uint64_t dirty_bytes; /**< Bytes that dirty windows expose. */
	uint64_t peak_windows; /**< The most there ever were. */
	uint64_t allocations; /**< Exposures that needed a new window. */
	uint64_t reuses; /**< Exposures that took a clean one. */
	uint64_t depletions; /**< Exposures refused at the hard limit. */
	uint64_t flushes; /**< Times that the dirty windows fell due. */
	uint64_t local_invalidations; /**< Completed by a flush. */
	uint64_t peer_invalidations; /**< By a send-with-invalidate. */
	uint64_t worn_out; /**< Retired because their keys ran out. */
	uint64_t trimmed; /**< Retired for the soft limit. */
	uint64_t aborted; /**< Retired after a failure, a cancel or a drop. */
};

/**
 * @brief Create a backend that registers pool memory on one PD or several.
 *
 * Several pools may share it. Their default unit is 2 MiB, halved until
 * RLIMIT_MEMLOCK has room for three. Each has no more mems than the device has
 * regions. A refused registration is logged with its cause; a shortage, with
 * RLIMIT_MEMLOCK and the bytes held and asked for.
 *
 * Thread-safe. Blocks while each device is queried, and tried for a window.
 *
 * @param pd           The PD of index 0, whose lkeys slots and leases carry.
 *                     Must outlive the backend.
 * @param attr         Settings, or NULL for the defaults.
 * @param[out] backend The new backend, for dca_backend_destroy().
 * @retval 0           Success.
 * @retval -EINVAL     A flag that is not allowed, a PD that is NULL or repeated,
 *                     or a hook that a flag or another hook needs is missing.
 * @retval -E2BIG      More than DCA_VERBS_MAX_PDS.
 * @retval -ENOMEM     Out of host memory.
 * @retval -ENODEV     The device is gone.
 * @return Or the errno of ibv_query_device().
 */
DCA_API int dca_verbs_backend_create(struct ibv_pd *pd,
				     const struct dca_verbs_attr *attr,
				     struct dca_backend **backend);

/**
 * @brief Create a backend with the defaults, and a pool that owns it.
 *
 * Thread-safe. Blocks as the two calls do.
 *
 * @param pd        Must outlive the pool.
 * @param attr      Settings of the pool, or NULL for the defaults.
 * @param[out] pool The new pool. dca_pool_destroy() frees the backend too.
 * @retval 0        Success.
 * @return Or an error of dca_verbs_backend_create() or dca_pool_create().
 */
DCA_API int dca_verbs_pool_create(struct ibv_pd *pd,
				  const struct dca_pool_attr *attr,
				  struct dca_pool **pool);

/**
 * @brief Get the lkey that a slot or lease has on another of the backend's PDs.
 *
 * Thread-safe. Never blocks, and takes constant time.
 *
 * @param pool     A pool of a verbs backend.
 * @param lkey     Of a slot or lease that stays out during the call.
 * @param pd_index 0 gives @p lkey back; 1 is the first of
 *                 dca_verbs_attr::more_pds.
 * @param[out] key The lkey on that PD.
 * @retval 0       Success.
 * @retval -EINVAL No such PD, or the backend is of another kind.
 * @retval -ENOENT No mem has that lkey.
 */
DCA_API int dca_verbs_lkey(const struct dca_pool *pool, uint32_t lkey,
			   uint32_t pd_index, uint32_t *key);

/**
 * @brief Create a pool of windows. It allocates none until they are needed.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param pool         A pool of a verbs backend. Must outlive the windows.
 * @param attr         Settings, or NULL for the defaults.
 * @param[out] windows The new pool of windows.
 * @retval 0           Success.
 * @retval -EOPNOTSUPP The device has no type 2 windows, or the backend is of
 *                     another kind. Leases work all the same.
 * @retval -EINVAL     The soft limit is over the hard one, or an unknown flag
 *                     or PD.
 * @retval -E2BIG      The hard limit is over the device's or DCA_MAX_WINDOWS.
 * @retval -ENOMEM     Out of host memory.
 */
DCA_API int dca_windows_create(struct dca_pool *pool,
			       const struct dca_windows_attr *attr,
			       struct dca_windows **windows);

/**
 * @brief Destroy every window, which ends all exposure, and free their pool.
 *
 * No other call may name it meanwhile. Blocks on the device. In a forked child
 * it frees host memory alone; after the device is lost it cannot fail.
 *
 * @param windows Pool of windows to destroy.
 * @retval 0      Success.
 * @return Or the errno of ibv_dealloc_mw(). The windows that are left are then
 *         stale, and the call can be repeated.
 */
DCA_API int dca_windows_destroy(struct dca_windows *windows);

/**
 * @brief Build the request that exposes exactly one lease to one QP's peer.
 *
 * Post @p bind on @p qp, ahead of the message that tells the peer the address
 * and @c bind->bind_mw.rkey, which is fresh. @c bind->wr_id names the exposure.
 * It is never 0, and the top 8 bits of any wr_id are the caller's and ignored.
 * The request is signaled, but the caller may clear that.
 *
 * The device enforces the bounds. Soft-RoCE checks only those of a region, so there
 * the lease gets one until the exposure ends, which RLIMIT_MEMLOCK must have room
 * for. A device that has windows and cannot bind them refuses the post or fails
 * the request: cancel or complete it.
 *
 * Thread-safe. May block while the device allocates a window, or that region.
 *
 * @param windows   Pool of windows.
 * @param qp        An RC or UC QP on the windows' PD.
 * @param lease_id  dca_lease::id. The lease is still the caller's to put.
 * @param access    IBV_ACCESS_REMOTE_READ, _WRITE or _ATOMIC, or several.
 * @param[out] bind The request.
 * @retval 0        Success.
 * @retval -EAGAIN  At the hard limit. Flush, and retry after completions.
 * @retval -EINVAL  Another PD or kind of QP, or bad rights.
 * @retval -ESTALE  No such lease is out.
 * @retval -EINPROGRESS The lease is still waiting for memory.
 * @retval -ENOMEM  Out of host memory.
 * @retval -ENODEV  The device is gone.
 * @return Or the errno of ibv_alloc_mw() or ibv_reg_mr().
 */
DCA_API int dca_windows_expose(struct dca_windows *windows, struct ibv_qp *qp,
			       uint64_t lease_id, uint32_t access,
			       struct ibv_send_wr *bind);

/**
 * @brief Say that a posted exposure has served its purpose.
 *
 * The peer keeps its access until a flush's completion has been reported.
 * Thread-safe. Makes no call to the device.
 *
 * @param windows  Pool of windows.
 * @param wr_id    Of its bind request.
 * @retval 0       The window is dirty.
 * @retval -ESTALE The exposure is released or over already; nothing changed.
 */
DCA_API int dca_windows_release(struct dca_windows *windows, uint64_t wr_id);

/**
 * @brief Build one QP's chain of invalidations, if any are due.
 *
 * All dirty windows fall due together: at either threshold, when the pool has
 * refused memory or has waiters, at the hard limit, when dca_windows_maintain()
 * finds them old, or on request. Post the chain on @p qp, leaving each request
 * signaled, and call again until it gives 0 or a post fails.
 *
 * Soft-RoCE's kernel crashes if a window is invalidated twice. So there, unless
 * DCA_WINDOWS_ONE_INVALIDATOR is set, each request is an IBV_WR_BIND_MW that
 * does nothing, and dca_windows_complete() ends access by destroying the window.
 *
 * No other thread may drop @p qp before the chain is posted. Where each
 * connection has its own lock, use dca_windows_flush_qp().
 *
 * Thread-safe. It calls the device only on Soft-RoCE: to allocate the one window
 * that those binds name or, failing that, to destroy the windows that are due.
 *
 * @param windows  Pool of windows.
 * @param flags    0 or DCA_WINDOWS_FLUSH_ALL.
 * @param max      Room in @p wrs; at least 1.
 * @param[out] wrs The requests, linked in order.
 * @param[out] qp  Where to post them.
 * @return How many were built, or -EINVAL.
 */
DCA_API int dca_windows_flush(struct dca_windows *windows, uint32_t flags,
			      uint32_t max, struct ibv_send_wr *wrs,
			      struct ibv_qp **qp);

/**
 * @brief Build a given QP's chain of invalidations, if any are due.
 *
 * It is dca_windows_flush() for a caller that holds one connection's lock.
 * Windows fall due by the same rules, and those of other QPs stay due until
 * they are flushed in their turn.
 *
 * Thread-safe. Blocks on the device only where dca_windows_flush() calls it.
 *
 * @param windows  Pool of windows.
 * @param qp       Where the requests will be posted.
 * @param flags    0, or DCA_WINDOWS_FLUSH_ALL for all dirty windows of @p qp.
 * @param max      Room in @p wrs; at least 1.
 * @param[out] wrs The requests, linked in order.
 * @return How many were built, or -EINVAL.
 */
DCA_API int dca_windows_flush_qp(struct dca_windows *windows,
				 const struct ibv_qp *qp, uint32_t flags,
				 uint32_t max, struct ibv_send_wr *wrs);

/**
 * @brief Give back one request that was built and never posted.
 *
 * A bind's window is destroyed, and its exposure is over. An invalidation is
 * due again, behind those of other QPs.
 *
 * Thread-safe. May block while the device destroys a window.
 *
 * @param windows  Pool of windows.
 * @param wr_id    Of that request.
 * @retval 0       Success.
 * @retval -ESTALE No such request is out; nothing changed.
 */
DCA_API int dca_windows_cancel(struct dca_windows *windows, uint64_t wr_id);

/**
 * @brief Report the completion of a bind or an invalidation.
 *
 * After any failure the window is destroyed, and its exposure is over.
 * Thread-safe. May block while the device destroys a window.
 *
 * @param windows  Pool of windows.
 * @param wr_id    ibv_wc::wr_id.
 * @param status   ibv_wc::status.
 * @retval 0       Success.
 * @retval -ESTALE That exposure is over already; nothing changed.
 * @return Or, for a flush on Soft-RoCE, the errno of ibv_dealloc_mw(). The window
 *         is then stale, and its peer still has access.
 */
DCA_API int dca_windows_complete(struct dca_windows *windows, uint64_t wr_id,
				 enum ibv_wc_status status);

/**
 * @brief Report a receive, in case it is a peer's send-with-invalidate.
 *
 * That ends an exposure with no release or flush. Pass every receive of a peer
 * that may invalidate, since Soft-RoCE does not set IBV_WC_WITH_INV for it.
 * Thread-safe. May block while the device destroys a window.
 *
 * @param windows  Pool of windows.
 * @param wc       The receive's completion.
 * @retval 0       It ended an exposure.
 * @retval -ENOENT It failed, or invalidated none; nothing changed.
 */
DCA_API int dca_windows_complete_recv(struct dca_windows *windows,
				      const struct ibv_wc *wc);

/**
 * @brief Destroy every window that is bound to a QP, ending their exposures.
 *
 * Call it once the QP is in ERR, and before it is reset or destroyed. Requests
 * built for the QP must not be posted afterwards; late completions are -ESTALE.
 *
 * Thread-safe. Blocks while the device destroys the windows.
 *
 * @param windows Pool of windows.
 * @param qp      The QP. It need have none.
 * @retval 0      Success.
 * @return Or the errno of ibv_dealloc_mw(). Such a window is stale: it keeps
 *         its pages, and this call and dca_windows_maintain() try it again.
 */
DCA_API int dca_windows_drop_qp(struct dca_windows *windows,
				const struct ibv_qp *qp);

/**
 * @brief Let time pass: age dirty windows, trim clean ones, retry stale ones.
 *
 * Dirty windows fall due the pool's idle_ns after the first call that sees any,
 * so follow it with dca_windows_flush().
 *
 * Thread-safe. Blocks while the device destroys windows.
 *
 * @param windows      Pool of windows.
 * @param now_ns       The caller's clock.
 * @param[out] next_ns When to call again; may be NULL. It is UINT64_MAX only if
 *                     all windows are clean, and then holds until an exposure.
 * @retval 0           Success.
 * @retval -EINVAL     @p windows is NULL.
 */
DCA_API int dca_windows_maintain(struct dca_windows *windows, uint64_t now_ns,
				 uint64_t *next_ns);

/**
 * @brief Read the statistics of a pool of windows.
 *
 * Thread-safe. Makes no call to the device.
 *
 * @param windows    Pool of windows.
 * @param[out] stats With its struct_size set.
 * @retval 0         Success.
 * @retval -EINVAL   A bad struct_size.
 */
DCA_API int dca_windows_query(struct dca_windows *windows,
			      struct dca_windows_stats *stats);

#endif
