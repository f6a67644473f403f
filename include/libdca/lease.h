/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief Leases: registered buffers that belong to no ring.
 *
 * They are got and put in any order, from any thread, under the pool's cap.
 * A length is rounded up to a multiple of 64 bytes and by at most an eighth
 * more. One that is a multiple of 512 or 4,096 gets that alignment. As with
 * malloc(), a lease holds what its last owner left, unless the pool has
 * DCA_POOL_SCRUB.
 */
#ifndef LIBDCA_RDMA_LEASE_H
#define LIBDCA_RDMA_LEASE_H

#include <stddef.h>
#include <stdint.h>

#include <libdca/api.h>

/** If the lease cannot be had now, wait for it in the QPs' queue. */
#define DCA_LEASE_WAIT (1U << 0)
/** It may use the control reserve, and goes ahead of other waiters. */
#define DCA_LEASE_CONTROL (1U << 1)

/** @brief A request for a lease. */
struct dca_lease_attr {
	uint64_t struct_size; /**< sizeof(struct dca_lease_attr). */
	uint64_t length; /**< Bytes needed. */
	uint64_t user_data; /**< Given back with DCA_EVENT_LEASE. */
	uint32_t flags; /**< DCA_LEASE_WAIT and the like. */
	uint32_t alignment; /**< Of its address: a power of two; default 64. */
	/** Gets the event in place of the program; see service.h. */
	struct dca_service *service;
	void *reserved; /**< NULL. */
};

/** @brief One leased buffer. This struct never grows. */
struct dca_lease {
	void *addr; /**< Contiguous, in one mem, on a 64-byte boundary. */
	size_t length; /**< As asked for. */
	uint64_t id; /**< Never 0; fits the low 56 bits of a wr_id. */
	uint32_t lkey; /**< Of that mem. */
	uint32_t reserved; /**< Zero. */
};

/**
 * @brief Lease a buffer.
 *
 * Thread-safe. May block on a registration, as dca_qp_claim() does.
 *
 * @param pool         Pool to draw from.
 * @param length       Bytes needed.
 * @param[out] lease   Yours until dca_lease_put().
 * @retval 0           Success.
 * @retval -EINVAL     @p length is 0.
 * @retval -E2BIG      It can never fit under the cap, or in one mem.
 * @retval -EAGAIN     The pool is at its cap, may not grow here, or owes the
 *                     memory to a waiter.
 * @retval -ENOMEM     Mapping, registration or host memory was refused, or
 *                     2^24 leases are out.
 * @retval -EOPNOTSUPP The backend places pages. Or it will never register the
 *                     memory, as for dca_qp_claim().
 * @retval -ENODEV     The device is gone.
 */
DCA_API int dca_lease_get(struct dca_pool *pool, size_t length,
			  struct dca_lease *lease);

/**
 * @brief Lease a buffer, with options.
 *
 * With DCA_LEASE_WAIT, a request that would be refused for lack of memory waits
 * instead. DCA_EVENT_LEASE says when that has ended, and dca_lease_find() then
 * gives the buffer. Whatever happens, the id must be put.
 *
 * Thread-safe. May block on a registration, as dca_qp_claim() does.
 *
 * @param pool          Pool to draw from.
 * @param attr          The request.
 * @param[out] lease    Yours until dca_lease_put().
 * @retval 0            Success.
 * @retval -EINPROGRESS It waits. Only dca_lease::id and its length are set.
 * @retval -EINVAL      An unknown flag, an alignment that is no power of two,
 *                      or another pool's service.
 * @return Or an error of dca_lease_get().
 */
DCA_API int dca_lease_request(struct dca_pool *pool,
			      const struct dca_lease_attr *attr,
			      struct dca_lease *lease);

/**
 * @brief Give a lease back, once the device no longer touches it.
 *
 * One that still waits is cancelled. Thread-safe. Never waits for the device.
 *
 * @param pool     Pool that it came from.
 * @param id       dca_lease::id.
 * @retval 0       Success.
 * @retval -ESTALE No such lease is out, as after a put; nothing changed.
 */
DCA_API int dca_lease_put(struct dca_pool *pool, uint64_t id);

/**
 * @brief Find a lease from its id, as a completion handler must.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param pool       Pool that it came from.
 * @param id         dca_lease::id.
 * @param[out] lease As dca_lease_get() gave it.
 * @retval 0         Success.
 * @retval -ESTALE   No such lease is out.
 * @retval -EINPROGRESS It still waits.
 * @return Or the error of dca_lease_get() with which its wait ended.
 */
DCA_API int dca_lease_find(struct dca_pool *pool, uint64_t id,
			   struct dca_lease *lease);

/**
 * @brief Find the lease that holds an address, for allocators that free by one.
 *
 * Thread-safe. It takes the pool's lock, and time logarithmic in its mems. Never
 * waits for the device. Of leases that dca_lease_share() gave one buffer, it finds any.
 *
 * @param pool       Pool to search.
 * @param addr       Any byte within the lease's length.
 * @param[out] lease As dca_lease_get() gave it.
 * @retval 0         Success.
 * @retval -ENOENT   No lease of this pool that is out holds it.
 */
DCA_API int dca_lease_lookup(struct dca_pool *pool, const void *addr,
			     struct dca_lease *lease);

#endif
