/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief For layers that are built on a pool, and share its event loop.
 *
 * A service has upkeep of its own, which the pool runs when it is due. The QPs
 * and leases that name it have their events sent to it rather than to the
 * program, and it may give the program events of its own. Programs that only use
 * a pool need none of this.
 */
#ifndef LIBDCA_RDMA_SERVICE_H
#define LIBDCA_RDMA_SERVICE_H

#include <stdbool.h>
#include <stdint.h>

#include <libdca/event.h>

/** A dump that is being written. */
struct dca_dump;

/** @brief A service's ops. They run with no lock held, and may call the pool. */
struct dca_service_ops {
	uint64_t struct_size; /**< sizeof(struct dca_service_ops). */
	/**
	 * Do what is due, and take all of dca_service_poll(). Returns when to be
	 * called again, or UINT64_MAX. Both times are on CLOCK_MONOTONIC. One
	 * thread at a time runs it: in dispatch, maintain or the worker.
	 */
	uint64_t (*upkeep)(void *context, uint64_t now_ns);
	/**
	 * Optional. Store up to @p max events for the program, and return how
	 * many. Dispatch calls it after dca_service_notify(), and again as long
	 * as it fills @p events. It may run beside upkeep.
	 */
	uint32_t (*take_events)(void *context, uint32_t max,
				struct dca_event *events);
	/**
	 * Optional. Name connections with dca_dump_connection(). It runs in
	 * dca_pool_dump(), perhaps beside the others and from a hook, so it must
	 * take no lock under which a hook may run.
	 */
	void (*dump)(void *context, struct dca_dump *dump);
	void *reserved; /**< NULL. */
};

/** @brief What a service needs to know of its pool. */
struct dca_service_info {
	uint64_t struct_size; /**< sizeof(struct dca_service_info). */
	uint64_t unit_size; /**< As rounded. */
	uint64_t min_size; /**< Likewise. */
	uint64_t idle_ns; /**< As in force. */
	uint32_t waiters; /**< QPs and leases that are queued for memory now. */
	uint32_t device_lost; /**< 1 once the device is gone. */
};

/**
 * @brief Add a service to a pool, which cannot be destroyed until it has gone.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param pool         Pool to join.
 * @param ops          They are copied.
 * @param context      Passed to each op.
 * @param[out] service The new service. Its upkeep is not due yet.
 * @retval 0           Success.
 * @retval -EINVAL     There is no upkeep op.
 * @retval -ENOMEM     Out of host memory.
 * @retval -ENODEV     The device is gone.
 */
DCA_API int dca_service_create(struct dca_pool *pool,
			       const struct dca_service_ops *ops, void *context,
			       struct dca_service **service);

/**
 * @brief Remove a service.
 *
 * Thread-safe. Waits for its ops to return, so it is not for use inside one, or
 * under a lock that they take.
 *
 * @param service Service to remove.
 * @retval 0      Success.
 * @retval -EBUSY A QP or a waiting lease still names it; nothing changed.
 */
DCA_API int dca_service_destroy(struct dca_service *service);

/**
 * @brief Have a service's upkeep run no later than a given time.
 *
 * It is also due at once when an event comes for it, and when the device is
 * lost. Thread-safe. Never waits for the device.
 *
 * @param service  Service to run.
 * @param at_ns    On CLOCK_MONOTONIC; 0 is as soon as possible.
 * @retval 0       Success.
 * @retval -EINVAL @p service is NULL.
 */
DCA_API int dca_service_schedule(struct dca_service *service, uint64_t at_ns);

/**
 * @brief Say that a service has events for the program.
 *
 * The pool's descriptor becomes readable, and the wake hook runs. Thread-safe.
 * Never waits for the device.
 *
 * @param service  Service that has them.
 * @retval 0       Success.
 * @retval -EINVAL It has no take_events op.
 */
DCA_API int dca_service_notify(struct dca_service *service);

/**
 * @brief Take the turns and leases that have come for a service.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param service     Service to ask.
 * @param max         Room in @p events.
 * @param[out] events Each a DCA_EVENT_TURN or a DCA_EVENT_LEASE.
 * @return How many were stored, or -EINVAL.
 */
DCA_API int dca_service_poll(struct dca_service *service, uint32_t max,
			     struct dca_event *events);

/**
 * @brief Do the upkeep that is due, as dca_pool_dispatch() would, and take no event.
 *
 * It is for a service's call that blocks, in a program whose only thread is the
 * one blocked. It does nothing with DCA_POOL_WORKER.
 * Thread-safe. Blocks as dca_pool_maintain() does, so hold no lock that an op
 * takes: any service's upkeep may run.
 *
 * @param service Service that is blocked.
 * @return When upkeep is next due on CLOCK_MONOTONIC, or UINT64_MAX.
 */
DCA_API uint64_t dca_service_tend(struct dca_service *service);

/**
 * @brief Have a thread do the upkeep that the program leaves overdue.
 *
 * That standby thread blocks all signals, sleeps while nothing is due, never runs
 * the log hook, and ends with the pool. A pool gets none if it is single-threaded,
 * or has a wake hook or DCA_POOL_NO_THREAD. Thread-safe. Never waits for the device.
 *
 * @param service  Service that needs progress.
 * @retval 1       The pool has that thread, or its worker.
 * @retval 0       It has no thread.
 * @retval -ENOMEM The thread was refused.
 */
DCA_API int dca_service_stand_by(struct dca_service *service);

/**
 * @brief Ask about the pool. Unlike dca_pool_query(), it disturbs no sender.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param service   Service that asks.
 * @param[out] info With its struct_size set.
 * @retval 0        Success.
 * @retval -EINVAL  A bad struct_size.
 */
DCA_API int dca_service_query(struct dca_service *service,
			      struct dca_service_info *info);

/**
 * @brief Give one line to the pool's log hook.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param service Service that has something to say.
 * @param level   How much it matters.
 * @param format  As for printf(), with no newline.
 */
DCA_API __attribute__((format(printf, 3, 4))) void
dca_service_log(struct dca_service *service, enum dca_log_level level,
		const char *format, ...);

/**
 * @brief Get the most bytes that the pool's caps let one QP, or all leases, hold.
 *
 * Thread-safe. Never blocks.
 *
 * @param service  Service that asks.
 * @param control  Whether they may use the control reserve.
 * @param has_dest Whether a destination's cap applies.
 * @return That limit, at most the machine's memory; 0 if @p service is NULL.
 */
DCA_API uint64_t dca_service_room(const struct dca_service *service,
				  bool control, bool has_dest);

/**
 * @brief Count memory that the service registers by itself toward the pool's cap.
 *
 * It shows as registered and leased. The pool keeps at least one unit for itself.
 * Thread-safe. Waits for a registration that is under way.
 *
 * @param service  Service that pays. Its charge ends with it.
 * @param bytes    Its whole charge from now on, which is rounded up to units.
 * @retval 0       Success, as always if that is no more than before.
 * @retval -EAGAIN The cap has no room, others wait for it, or the pool has a
 *                 control reserve; nothing changed.
 * @retval -ENODEV The device is gone.
 */
DCA_API int dca_service_charge(struct dca_service *service, uint64_t bytes);

/**
 * @brief Add one record to a dump's list of connections.
 *
 * It is for use inside dca_service_ops::dump. No other call may name the dump
 * meanwhile. Never blocks.
 *
 * @param dump   As the op was given it.
 * @param count  How many figures the record has.
 * @param names  Of each; letters, digits and underscores.
 * @param values Of each.
 */
DCA_API void dca_dump_connection(struct dca_dump *dump, uint32_t count,
				 const char *const *names,
				 const uint64_t *values);

#endif
