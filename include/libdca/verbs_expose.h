/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief Memory that the peer of a wrapped QP reads or writes, on any NIC.
 *
 * The library binds a window where the device has sound ones, and otherwise
 * registers a region of exactly those bytes. The rules of verbs_post.h apply.
 * This header is part of verbs.h.
 */
#ifndef LIBDCA_RDMA_VERBS_EXPOSE_H
#define LIBDCA_RDMA_VERBS_EXPOSE_H

#include <stdint.h>

#include <libdca/verbs_post.h>

/** @brief Memory that is open to a peer. This struct never grows. */
struct dca_verbs_exposure {
	uint64_t
		id; /**< For dca_verbs_unexpose(). Never 0, and never reused. */
	uint64_t addr; /**< For both ends. On a 64-byte boundary. */
	uint32_t length; /**< As asked for. */
	uint32_t lkey; /**< For the caller's own requests, on the QP's PD. */
	uint32_t
		rkey; /**< For the peer. It reaches these bytes and no others. */
	uint32_t reserved; /**< Zero. */
};

/**
 * @brief Get zeroed memory that the QP's peer may access.
 *
 * The key may be sent in the QP's next request or, if the QP is not in RTS yet,
 * by any means. The memory counts toward the pool's cap. The caller sees no
 * completion for it, and it uses none of the QP's depth.
 *
 * Thread-safe. May block on a registration, but never waits for memory.
 *
 * @param qp       A QP that can be the target of RDMA.
 * @param length   Bytes needed; at least 1.
 * @param access   IBV_ACCESS_REMOTE_READ, _WRITE or _ATOMIC, or several.
 * @param[out] out The exposure.
 * @retval 0       Success.
 * @retval -EINVAL No bytes, bad rights, or a UD or raw QP.
 * @retval -EAGAIN The pool is at its cap, or owes the memory to a waiter.
 * @retval -E2BIG  It can never fit under the cap.
 * @retval -ENOMEM The device's regions, RLIMIT_MEMLOCK or host memory are used up.
 *                 The log names the limit.
 * @retval -EOPNOTSUPP The CPU may not touch the pool, or the QP does not use it.
 * @retval -EPIPE  The QP is being destroyed.
 * @retval -ENODEV The device is gone.
 * @return Or another errno of ibv_reg_mr().
 */
DCA_API int dca_verbs_expose(struct dca_verbs_qp *qp, uint32_t length,
			     uint32_t access, struct dca_verbs_exposure *out);

/**
 * @brief End an exposure, once no request of the caller's own uses its memory.
 *
 * A region's key is dead on return, and a window's before the QP's next request
 * is sent. The memory serves nobody else until then. If the device refuses to end
 * it, that is logged and tried again. dca_verbs_qp_destroy() ends all that are left.
 *
 * Thread-safe. May block while the device frees a region or a window.
 *
 * @param qp       QP that made it.
 * @param id       dca_verbs_exposure::id.
 * @retval 0       Success. The memory is no longer the caller's.
 * @retval -ESTALE The QP has no such exposure; nothing changed.
 */
DCA_API int dca_verbs_unexpose(struct dca_verbs_qp *qp, uint64_t id);

#endif
