/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief One descriptor for the event loop, and the events behind it.
 *
 * Poll dca_pool_fd() for reading, and call dca_pool_dispatch() when it is ready.
 * The loop then needs no timer, wake hook or other call to tend the pool.
 */
#ifndef LIBDCA_RDMA_EVENT_H
#define LIBDCA_RDMA_EVENT_H

#include <stdint.h>

#include <libdca/api.h>

/** What has happened. */
enum dca_event_kind {
	/**
	 * A waiting QP's turn has come: claim, or call dca_qp_cancel_wait(). On a
	 * dca_verbs_qp, post or reserve again.
	 */
	DCA_EVENT_TURN = 1,
	/** A lease's wait has ended: dca_lease_find() gives it, or the error. */
	DCA_EVENT_LEASE,
	/** A QP is stalled, as dca_pool_find_stalled() defines it. */
	DCA_EVENT_STALLED,
	/** The device is gone. It is told once, before the waiters' turns. */
	DCA_EVENT_LOST,
	/** dca_verbs_qp_drain() timed out, and now has its answer. */
	DCA_EVENT_DRAINED,
};

/** @brief One event. It holds no pointer, and this struct never grows. */
struct dca_event {
	uint64_t user_data; /**< Of the QP or the lease, if there is one. */
	uint64_t lease_id; /**< For DCA_EVENT_LEASE; otherwise 0. */
	uint32_t kind; /**< A dca_event_kind. */
	uint32_t reserved; /**< Zero. */
};

/**
 * @brief Get a descriptor that is readable whenever dca_pool_dispatch() has work.
 *
 * That includes timers. It is never readable while the pool is at its floor with
 * nothing out. The pool makes it at first use and owns it: do not read or close
 * it. It may be polled by level or by edge.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param pool     Pool to watch.
 * @retval -EMFILE The process, or with -ENFILE the system, has no descriptor left.
 * @retval -ENOMEM Out of kernel memory.
 * @retval -ENODEV This is a forked child.
 * @return Or the descriptor.
 */
DCA_API int dca_pool_fd(struct dca_pool *pool);

/**
 * @brief Do what is due, and take the events that have come.
 *
 * What is due on CLOCK_MONOTONIC is dca_pool_maintain() and the upkeep of any
 * service, such as the verbs layer. With DCA_POOL_WORKER the worker does those,
 * and this only gives events. Time alone makes maintain due at most once a
 * millisecond, however short idle_ns is.
 *
 * No event is given for a QP that has been destroyed or a lease that has been put.
 * If events are left over, the descriptor stays readable, even after a call that
 * did not fill @p events.
 *
 * Thread-safe. Blocks as dca_pool_maintain() does.
 *
 * @param pool        Pool to tend.
 * @param max         Room in @p events; 0 takes none.
 * @param[out] events The events.
 * @retval -EINVAL    @p max is over INT_MAX.
 * @retval -ENODEV    This is a forked child.
 * @return Or how many events were stored.
 */
DCA_API int dca_pool_dispatch(struct dca_pool *pool, uint32_t max,
			      struct dca_event *events);

#endif
