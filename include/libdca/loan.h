/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief Loans: short-lived send buffers, for a service that keeps its own queues.
 *
 * A borrower is a QP with no rings. Its loans are repaid in any order, and count
 * as attached bytes. The caller makes one call at a time on a borrower. These are
 * the fastest way to pool memory because nothing is checked: programs want leases.
 */
#ifndef LIBDCA_RDMA_LOAN_H
#define LIBDCA_RDMA_LOAN_H

#include <stdbool.h>
#include <stdint.h>

#include <libdca/api.h>

/** One connection's account with the pool. */
struct dca_borrower;

/** @brief One borrowed buffer. This struct never grows. */
struct dca_loan {
	void *addr; /**< Contiguous, in one mem, on a 64-byte boundary. */
	void *handle; /**< For dca_repay(). Never NULL. */
	uint32_t lkey; /**< Of that mem. */
	uint32_t length; /**< As asked for. */
};

/**
 * @brief Create a borrower. It pins nothing.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param service       Gets its turns, from dca_service_poll().
 * @param control       Whether it is as a QP with DCA_QP_CONTROL.
 * @param dest_gid      DCA_GID_SIZE bytes that name the peer; all zeros is none.
 * @param user_data     Given back with DCA_EVENT_TURN.
 * @param[out] borrower The new borrower.
 * @retval 0            Success.
 * @return Or an error of dca_qp_create().
 */
DCA_API int dca_borrower_create(struct dca_service *service, bool control,
				const uint8_t *dest_gid, uint64_t user_data,
				struct dca_borrower **borrower);

/**
 * @brief Free a borrower, and end its wait.
 *
 * Thread-safe beside other borrowers. Never waits for the device. In a forked
 * child it may have loans.
 *
 * @param borrower Borrower to free.
 * @retval 0       Success.
 * @retval -EBUSY  It has loans; nothing changed.
 */
DCA_API int dca_borrower_destroy(struct dca_borrower *borrower);

/**
 * @brief Borrow a buffer.
 *
 * Thread-safe beside other borrowers. May block on a registration.
 *
 * @param borrower  Who pays for it.
 * @param length    Bytes needed; at least 1.
 * @param[out] loan The buffer.
 * @retval 0        Success. This ends any wait, with no event.
 * @return Or an error of dca_qp_claim().
 */
DCA_API int dca_borrow(struct dca_borrower *borrower, uint32_t length,
		       struct dca_loan *loan);

/**
 * @brief Give a buffer back, once the device no longer touches it.
 *
 * Thread-safe beside other borrowers. Never waits for the device.
 *
 * @param borrower Who borrowed it.
 * @param handle   dca_loan::handle, which is then no longer valid.
 */
DCA_API void dca_repay(struct dca_borrower *borrower, void *handle);

/**
 * @brief Queue for what was last refused, as dca_qp_wait() does.
 *
 * Thread-safe beside other borrowers. Never waits for the device.
 *
 * @param borrower Who waits.
 * @retval 0       One DCA_EVENT_TURN will come.
 * @retval -ENODEV The device is gone.
 */
DCA_API int dca_borrower_wait(struct dca_borrower *borrower);

/**
 * @brief End a wait or a turn, as dca_qp_cancel_wait() does.
 *
 * Thread-safe beside other borrowers. Never waits for the device.
 *
 * @param borrower Who waits. It need not.
 * @retval 0       Success.
 */
DCA_API int dca_borrower_cancel_wait(struct dca_borrower *borrower);

/**
 * @brief Ask whether a borrower that has loans should take more.
 *
 * Where a cap or a limit on pinning applies, a quarter of what senders can have
 * is kept for those that have nothing. One may hold twice what it leaves of the
 * rest. So a peer that stalls cannot take the pool from the others.
 *
 * Thread-safe. It waits for the pool's lock only if the answer may be no.
 *
 * @param service Service that asks.
 * @param held    Bytes that the borrower has.
 * @param length  Bytes that it wants.
 * @return Whether that is within its share.
 */
DCA_API bool dca_is_fair_share(struct dca_service *service, uint64_t held,
			       uint32_t length);

/**
 * @brief Ask whether an address is sure to be none that the program may use.
 *
 * That is so if it lies in the pool and in no lease, and no QP there has rings.
 * Thread-safe. Takes the pool's lock. Never waits for the device.
 *
 * @param service Service that asks.
 * @param addr    Any address.
 * @return Whether it is free pool memory, or on loan.
 */
DCA_API bool dca_is_free_or_on_loan(struct dca_service *service,
				    const void *addr);

#endif
