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
 * Waiters are served in order, control ones first. When a QP's turn comes,
 * memory is held for it, the wake hook runs, and DCA_EVENT_TURN or
 * dca_pool_next_ready() tells of it. The caller should then claim or call
 * dca_qp_cancel_wait(). A turn that lies unused for idle_ns after that, at most
 * twice as long, passes on. If a claim is refused after all, in its turn or
 * late, the QP is queued again in its old place.
 *
 * The first waiter holds back all who come later, for idle_ns or at most twice
 * that. Then it stands aside, and is served as soon as it fits. One that is only
 * over its destination's cap holds back that destination alone.
 *
 * A turn may be one to register memory. If that has to take the place of empty
 * mems, the turn too holds back the others, until it is used or passes on.
 *
 * While any QP waits, one that has gone round its ring without draining is
 * refused with -EAGAIN until it drains or its own turn comes.
 *
 * Thread-safe. Returns at once, and never fails for lack of memory.
 *
 * @param qp       QP that got -EAGAIN or -ENOMEM.
 * @retval 0       It is queued, or was already.
 * @retval -EPIPE  It is quiesced.
 * @retval -ENODEV The device is gone.
 */
DCA_API int dca_qp_wait(struct dca_qp *qp);

/**
 * @brief Do dca_qp_claim_bytes(), sleeping while the pool is short or the ring full.
 *
 * It waits in the queue, and its turn is told to nobody else. Unless the pool has
 * a worker, it does the pool's upkeep meanwhile. Another thread must complete the
 * slots that it waits for, and may end the wait with dca_qp_quiesce(), though not
 * with pthread_cancel(). Let this call return before the QP is reset or destroyed.
 *
 * Serialise it with other claims and cancels on the ring.
 *
 * @param qp          QP to claim on.
 * @param ring        Which ring.
 * @param length      Bytes needed; 0 counts as 1.
 * @param timeout_ns  The longest sleep; UINT64_MAX is no limit.
 * @param[out] slot   The slot.
 * @retval 0          Success.
 * @retval -ETIMEDOUT Time ran out. The QP waits only if it did before.
 * @retval -EDEADLK   It would sleep with no limit on a single-threaded pool.
 * @return Or an error of dca_qp_claim_bytes() that waiting cannot mend.
 */
DCA_API int dca_qp_claim_wait(struct dca_qp *qp, enum dca_ring ring,
			      uint32_t length, uint64_t timeout_ns,
			      struct dca_slot *slot);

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
 * If another thread may destroy the QP meanwhile, use dca_pool_dispatch(),
 * whose events hold no pointer.
 *
 * @param pool     Pool to ask.
 * @param[out] qp  The QP that should claim now.
 * @retval 0       Success.
 * @retval -ENOENT There is none. The wake hook runs when there is.
 */
DCA_API int dca_pool_next_ready(struct dca_pool *pool, struct dca_qp **qp);

/**
 * @brief Claim one send slot on each of a batch of QPs, as a fan-out does.
 *
 * It fetches the QPs ahead, which pays once they outgrow the processor's caches.
 * Each claim blocks, fails and is serialised as dca_qp_claim_bytes() is.
 *
 * @param qps          The QPs. One that is named twice gets two slots.
 * @param count        How many.
 * @param lengths      Bytes needed on each; or NULL for whole slots.
 * @param[out] slots   Room for @p count, set for each claim that succeeds.
 * @param[out] results Room for @p count: the result of each claim.
 * @retval -EINVAL     @p count is over INT_MAX.
 * @return Or how many succeeded. One that fails does not stop the rest.
 */
DCA_API int dca_qp_claim_many(struct dca_qp *const *qps, uint32_t count,
			      const uint32_t *lengths, struct dca_slot *slots,
			      int *results);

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
 * @return The token, never 0. For bad arguments, one that is refused with
 *         -EINVAL.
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
 * @retval -EINVAL       It is no token. 0 is none.
 */
DCA_API int dca_pool_complete(struct dca_pool *pool, uint64_t token,
			      uint64_t *user_data);

/**
 * @brief Do dca_pool_complete() for each of a batch of tokens, as one poll gives.
 *
 * It fetches their QPs ahead, and takes a sending thread's lock once for a run of
 * them, which pays on a thread that only polls. It blocks and is serialised as
 * dca_pool_complete() is.
 *
 * @param pool           Pool of the QPs.
 * @param count          How many tokens.
 * @param tokens         In the order of their completions.
 * @param[out] user_data Room for @p count, set for each that succeeds. May be NULL.
 * @param[out] results   Room for @p count results. May be NULL.
 * @retval -EINVAL       @p count is over INT_MAX.
 * @return Or how many succeeded. One that fails does not stop the rest.
 */
DCA_API int dca_pool_complete_many(struct dca_pool *pool, uint32_t count,
				   const uint64_t *tokens, uint64_t *user_data,
				   int *results);

/**
 * @brief Ask whether the send just claimed should be signaled.
 *
 * It should if the QP is unordered, if its send ring is three quarters full, or if
 * others wait for memory that it could free. On a sparse QP it also should once
 * the ring holds 4 MiB or a quarter of a cap.
 *
 * Thread-safe. Never blocks.
 *
 * @param qp QP about to post.
 * @return Whether to signal it.
 */
DCA_API bool dca_qp_should_signal(const struct dca_qp *qp);

/**
 * @brief Find QPs whose send slots have not been retired for idle_ns.
 *
 * Their last send was probably unsignaled, and only a signaled request can end
 * that: the manual's send path guide says when one is safe. A stall is timed from
 * the first call that sees it, and reported once each idle_ns; the first time
 * after 4 ms, if others wait for its memory. So call this now and then, and again
 * at once if it fills @p qps. It visits no QP that is idle.
 *
 * Thread-safe. Never waits for the device. If another thread may destroy a QP
 * meanwhile, use DCA_EVENT_STALLED, which holds no pointer.
 *
 * @param pool     Pool to search.
 * @param now_ns   The caller's clock. Dispatch times the same stalls, so use
 *                 CLOCK_MONOTONIC if you call that too.
 * @param max      Room in @p qps, at least 1.
 * @param[out] qps The stalled QPs.
 * @return How many were stored, or -EINVAL.
 */
DCA_API int dca_pool_find_stalled(struct dca_pool *pool, uint64_t now_ns,
				  uint32_t max, struct dca_qp **qps);

#endif
