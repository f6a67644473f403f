/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief Help for a send path: waiting, completion tokens, unsignaled sends.
 *
 * Each part is optional, and costs nothing until it is used.
 */
#ifndef LIBDCA_RDMA_SEND_H
#define LIBDCA_RDMA_SEND_H

#include <stdbool.h>
#include <stdint.h>

#include <libdca/qp.h>

/** A token fills this many low bits of a wr_id; the rest are the caller's. */
#define DCA_TOKEN_BITS 56

/**
 * @brief Queue for the memory that the last claim or attach was refused.
 *
 * Waiters are served in order, control QPs first. One that is only over its
 * destination's cap stands aside. When a QP's turn comes, memory is held for
 * it, the wake hook runs and dca_pool_next_ready() gives the QP. The caller
 * must then claim or call dca_qp_cancel_wait(). If that claim is refused after
 * all, the QP is back at the front of the queue.
 *
 * While any QP waits, one that has gone round its ring without draining is
 * refused with -EAGAIN until it drains or its own turn comes.
 *
 * Thread-safe. Returns at once, and never allocates.
 *
 * @param qp       QP that got -EAGAIN or -ENOMEM.
 * @retval 0       It is queued, or was already.
 * @retval -EPIPE  It is quiesced.
 * @retval -ENODEV The device is gone.
 */
DCA_API int dca_qp_wait(struct dca_qp *qp);

/**
 * @brief Leave the queue, passing any turn on to the next waiter.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param qp       QP that may be waiting.
 * @retval 0       It does not wait now.
 * @retval -EINVAL @p qp is NULL.
 */
DCA_API int dca_qp_cancel_wait(struct dca_qp *qp);

/**
 * @brief Take the next waiter whose turn has come.
 *
 * Each turn is told once. When the device is lost every waiter is told, and
 * its claim gives -ENODEV. Thread-safe. Never waits for the device.
 *
 * @param pool     Pool to ask.
 * @param[out] qp  The QP that should claim now.
 * @retval 0       Success.
 * @retval -ENOENT There is none. The wake hook runs when there is.
 */
DCA_API int dca_pool_next_ready(struct dca_pool *pool, struct dca_qp **qp);

/**
 * @brief Make a wr_id that names a slot and may outlive its QP.
 *
 * It holds the QP's place in the pool (24 bits), the ring (2), the low bits of
 * seq (21) and a generation (9), which changes at each reset and destroy.
 * Thread-safe. Never blocks.
 *
 * @param qp   QP that claimed the slot.
 * @param ring Which ring.
 * @param seq  The slot's seq, or dca_qp_last_seq().
 * @return The token. For bad arguments, one that is refused with -EINVAL.
 */
DCA_API uint64_t dca_qp_token(const struct dca_qp *qp, enum dca_ring ring,
			      uint32_t seq);

/**
 * @brief Do dca_qp_complete() for a token.
 *
 * Unlike calls that name the QP, it may run during that QP's reset or destroy.
 * Serialise it with other completions on the ring. Never waits for the device.
 *
 * @param pool           Pool of the QP.
 * @param token          From dca_qp_token(). The top 8 bits are ignored.
 * @param[out] user_data The QP's dca_qp_attr::user_data. May be NULL.
 * @retval 0             Success.
 * @retval -ESTALE       The QP has been reset or destroyed since, or the slot
 *                       is not claimed; nothing changed.
 * @retval -EINVAL       The token names no ring.
 */
DCA_API int dca_pool_complete(struct dca_pool *pool, uint64_t token,
			      uint64_t *user_data);

/**
 * @brief Ask whether the send just claimed should be signaled.
 *
 * Thread-safe. Never blocks.
 *
 * @param qp QP about to post.
 * @return Whether its send ring is three quarters full, or other QPs wait.
 */
DCA_API bool dca_qp_should_signal(const struct dca_qp *qp);

/**
 * @brief Find QPs whose send slots have not been retired for idle_ns.
 *
 * Their last send was probably unsignaled: post a signaled zero-length request
 * that carries dca_qp_last_seq(). A stall is timed from the first call that
 * sees it, and reported once each idle_ns. So call this now and then, and again
 * at once if it fills @p qps. It visits only attached QPs.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param pool     Pool to search.
 * @param now_ns   The caller's clock.
 * @param max      Room in @p qps, at least 1.
 * @param[out] qps The stalled QPs.
 * @return How many were stored, or -EINVAL.
 */
DCA_API int dca_pool_find_stalled(struct dca_pool *pool, uint64_t now_ns,
				  uint32_t max, struct dca_qp **qps);

#endif
