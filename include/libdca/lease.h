/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief Leases: registered buffers that belong to no ring.
 *
 * They are got and put in any order, from any thread, under the pool's cap.
 * Sizes up to 8 KiB are rounded up to a power of two and kept together in
 * slabs, so they do not break up the runs that larger ones need.
 */
#ifndef LIBDCA_RDMA_LEASE_H
#define LIBDCA_RDMA_LEASE_H

#include <stddef.h>
#include <stdint.h>

#include <libdca/api.h>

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
 *                     memory to a waiting QP.
 * @retval -ENOMEM     Mapping, registration or host memory was refused, or
 *                     2^24 leases are out.
 * @retval -EOPNOTSUPP The backend places pages.
 * @retval -ENODEV     The device is gone.
 */
DCA_API int dca_lease_get(struct dca_pool *pool, size_t length,
			  struct dca_lease *lease);

/**
 * @brief Give a lease back, once the device no longer touches it.
 *
 * Thread-safe. Never waits for the device.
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
 */
DCA_API int dca_lease_find(struct dca_pool *pool, uint64_t id,
			   struct dca_lease *lease);

#endif
