/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief Queue pairs: rings that hold pool memory only while slots are claimed.
 *
 * The caller serialises claims and cancels on one ring, and completions on one
 * ring, and makes no call naming a QP during that QP's reset or destroy. All
 * else may run at once, a claim beside a completion of the same ring included.
 *
 * A slot holds what its last owner left, unless the pool has DCA_POOL_SCRUB.
 */
#ifndef LIBDCA_RDMA_QP_H
#define LIBDCA_RDMA_QP_H

#include <stdint.h>

#include <libdca/api.h>

/** The buffer is one contiguous run. */
#define DCA_QP_DIRECT (1U << 0)
/** Only the bytes claimed are backed, each slot on a 64-byte boundary. */
#define DCA_QP_SPARSE (1U << 1)
/**
 * May use the control reserve, goes ahead of other waiters, and has no
 * destination cap.
 */
#define DCA_QP_CONTROL (1U << 2)
/** Completions come in any order, and each retires only the slot it names. */
#define DCA_QP_UNORDERED (1U << 3)

/** Values of dca_ring. */
#define DCA_RING_COUNT 3
/** Bytes in a GID. */
#define DCA_GID_SIZE 16

/** A QP's rings, in the order in which they lie in its buffer. */
enum dca_ring {
	DCA_RING_SEND, /**< Send requests or their payloads. */
	DCA_RING_SGE, /**< Extended scatter entries. */
	DCA_RING_RECV, /**< Receives. Posted ones keep the QP attached. */
};

/** @brief The size of one ring. This struct never grows. */
struct dca_ring_attr {
	uint32_t depth; /**< Slots that can be claimed at once; 0 is no ring. */
	uint32_t slot_size; /**< Most bytes in a slot. */
};

/** @brief Settings of a QP. */
struct dca_qp_attr {
	uint64_t struct_size; /**< sizeof(struct dca_qp_attr). */
	struct dca_ring_attr send; /**< DCA_RING_SEND. */
	struct dca_ring_attr sge; /**< DCA_RING_SGE. */
	struct dca_ring_attr recv; /**< DCA_RING_RECV. */
	uint32_t qp_num; /**< For dca_pool_find_qp(); 0 is none. */
	uint32_t flags; /**< DCA_QP_DIRECT and the like. */
	uint64_t user_data; /**< Given back by dca_qp_user_data(). */
	uint8_t dest_gid[DCA_GID_SIZE]; /**< The peer; all zeros is none. */
	/** Gets the QP's turns in place of the program; see service.h. */
	struct dca_service *service;
	void *reserved; /**< NULL. */
};

/** @brief One claimed slot. This struct never grows. */
struct dca_slot {
	void *addr; /**< Contiguous, in one mem, and fixed while claimed. */
	uint32_t lkey; /**< Of that mem; unused if the device places pages. */
	uint32_t seq; /**< Counts from 0 on each ring, and wraps at 2^32. */
};

/**
 * @brief Create a QP. It pins nothing.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param pool         Pool to draw from.
 * @param attr         Settings.
 * @param[out] qp      The new QP.
 * @retval 0           Success.
 * @retval -EINVAL     No ring, a ring with slots of 0 bytes, an unknown flag,
 *                     both DIRECT and SPARSE, a number over DCA_MAX_QP_NUM, or
 *                     another pool's service.
 * @retval -E2BIG      A limit is passed, or the buffer (one slot, if sparse)
 *                     can never fit under the caps that apply to it.
 * @retval -EEXIST     Another QP of the pool has that number.
 * @retval -EOPNOTSUPP The backend places pages, and creates its QPs itself.
 * @retval -ENOMEM     Out of host memory.
 * @retval -ENODEV     The device is gone.
 */
DCA_API int dca_qp_create(struct dca_pool *pool, const struct dca_qp_attr *attr,
			  struct dca_qp **qp);

/**
 * @brief Free a QP whose memory the device no longer touches.
 *
 * Claimed slots, any hold and any place in the queue are dropped. Thread-safe
 * beside other QPs. Waits for a backend op that is running on this QP.
 *
 * @param qp       QP to destroy.
 * @retval 0       Success.
 * @retval -EINVAL @p qp is NULL.
 */
DCA_API int dca_qp_destroy(struct dca_qp *qp);

/**
 * @brief Take the next slots of a ring, all or none.
 *
 * Attaches the QP and grows the pool as needed, so it may block on a
 * registration, its own or another thread's. A QP that has its whole buffer
 * never does. Serialise it with other claims and cancels on the ring.
 *
 * @param qp         QP to claim on.
 * @param ring       Which ring.
 * @param count      How many slots; 0 does nothing.
 * @param[out] slots Room for @p count slots.
 * @retval 0         Success.
 * @retval -ENOSPC   The ring is full.
 * @retval -EAGAIN   The pool is at a cap, may not grow here, or owes the turn
 *                   to a waiter. Retry later, or call dca_qp_wait().
 * @retval -ENOMEM   Mapping, registration or host memory was refused.
 * @retval -E2BIG    @p count is over the depth, or can never fit under a cap.
 * @retval -EINVAL   The QP has no such ring.
 * @retval -EPIPE    The QP is quiesced, or the device has dropped its buffer.
 * @retval -EOPNOTSUPP The backend will never register the memory. It may also
 *                   say so with -EINVAL or -ENOSYS, and the log has the cause.
 * @retval -EPROTO   A device that places pages gave an impossible answer.
 * @retval -ENODEV   The device is gone.
 */
DCA_API int dca_qp_claim(struct dca_qp *qp, enum dca_ring ring, uint32_t count,
			 struct dca_slot *slots);

/**
 * @brief Take one slot of which only @p length bytes are needed.
 *
 * On a sparse QP only those bytes are backed. It blocks, fails and is
 * serialised as dca_qp_claim() is.
 *
 * @param qp        QP to claim on.
 * @param ring      Which ring.
 * @param length    Bytes needed; 0 counts as 1.
 * @param[out] slot The slot.
 * @retval 0        Success.
 * @retval -E2BIG   @p length is over the slot size.
 * @return Or an error of dca_qp_claim().
 */
DCA_API int dca_qp_claim_bytes(struct dca_qp *qp, enum dca_ring ring,
			       uint32_t length, struct dca_slot *slot);

/**
 * @brief Give back the newest slots, which were never posted, and rewind seq.
 *
 * Serialise it with claims on the ring. Never waits for the device.
 *
 * @param qp       QP that claimed them.
 * @param ring     Which ring.
 * @param count    How many slots.
 * @retval 0       Success.
 * @retval -EINVAL Fewer than @p count are claimed, one of them has retired, or
 *                 @p ring is no dca_ring.
 */
DCA_API int dca_qp_cancel(struct dca_qp *qp, enum dca_ring ring,
			  uint32_t count);

/**
 * @brief Retire every slot up to and including @p seq.
 *
 * Call it whatever the completion's status. When the last slot retires the QP
 * is drained and its pages are free. Serialise it with other completions on the
 * ring. Never waits for the device.
 *
 * This is right only where requests complete in order. Where they may not, as
 * on EFA's SRD, create the QP with DCA_QP_UNORDERED and signal every request.
 * Then only that slot retires, and a ring is full when its oldest claimed slot
 * is a whole depth behind.
 *
 * @param qp       QP that claimed them.
 * @param ring     Which ring.
 * @param seq      A claimed slot's; or if ordered, the last one retired.
 * @retval 0       Success.
 * @retval -ESTALE That slot is not claimed; nothing changed.
 * @retval -EINVAL @p ring is no dca_ring.
 */
DCA_API int dca_qp_complete(struct dca_qp *qp, enum dca_ring ring,
			    uint32_t seq);

/**
 * @brief Get the newest seq claimed, for a request that has no slot.
 *
 * Thread-safe. Never blocks.
 *
 * @param qp   QP to ask.
 * @param ring Which ring.
 * @return That seq; UINT32_MAX before the first claim, or for bad arguments.
 */
DCA_API uint32_t dca_qp_last_seq(const struct dca_qp *qp, enum dca_ring ring);

/**
 * @brief Find a claimed slot from its seq.
 *
 * On a sparse QP it walks from the nearest of the oldest slot, the newest and
 * the last one found. Thread-safe. Never waits for the device.
 *
 * @param qp          QP that claimed it.
 * @param ring        Which ring.
 * @param seq         The slot's seq.
 * @param[out] slot   As the claim gave it.
 * @param[out] length Bytes that may be used there. May be NULL.
 * @retval 0          Success.
 * @retval -ESTALE    That slot is not claimed.
 * @retval -EPIPE     The device has dropped the buffer.
 * @retval -EINVAL    @p ring is no dca_ring.
 */
DCA_API int dca_qp_find_slot(struct dca_qp *qp, enum dca_ring ring,
			     uint32_t seq, struct dca_slot *slot,
			     uint32_t *length);

/**
 * @brief Back the whole buffer, and hold it until dca_qp_detach().
 *
 * Thread-safe. Blocks as dca_qp_claim() does. Holds do not nest.
 *
 * @param qp      QP to attach.
 * @retval 0      Success.
 * @retval -EBUSY The QP is sparse and has claimed slots.
 * @retval -E2BIG The QP is sparse and its whole buffer can never fit.
 * @return Or an error of dca_qp_claim().
 */
DCA_API int dca_qp_attach(struct dca_qp *qp);

/**
 * @brief End the hold of dca_qp_attach(), if there is one.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param qp      QP to detach.
 * @retval 0      Success.
 * @retval -EBUSY Slots are claimed; the hold stays.
 */
DCA_API int dca_qp_detach(struct dca_qp *qp);

/**
 * @brief Stop new work before the real QP goes to ERR or RESET or is destroyed.
 *
 * Required where the device places pages, optional elsewhere. Afterwards the
 * backend is not called for the QP, claims give -EPIPE and the QP no longer
 * waits; flush completions still retire slots.
 *
 * Thread-safe. Waits for a backend op that is running on this QP.
 *
 * @param qp       QP to quiesce.
 * @retval 0       Success.
 * @retval -EINVAL @p qp is NULL.
 */
DCA_API int dca_qp_quiesce(struct dca_qp *qp);

/**
 * @brief Make a QP as new, once the device no longer touches its memory.
 *
 * Drops what dca_qp_destroy() drops, and the destination. Earlier tokens go
 * stale, and seq never rewinds, so a late completion frees nothing.
 * Thread-safe beside other QPs. Waits for a backend op running on this QP.
 *
 * @param qp       QP to reset.
 * @retval 0       Success.
 * @retval -EINVAL @p qp is NULL.
 */
DCA_API int dca_qp_reset(struct dca_qp *qp);

/**
 * @brief Name the QP's peer.
 *
 * QPs to one GID share one index and one dca_pool_attr::dest_max_size. What the
 * QP has attached moves with it. Thread-safe. Waits for a backend op that is
 * running on this QP.
 *
 * @param qp       QP that has connected.
 * @param gid      DCA_GID_SIZE bytes; NULL or all zeros is no destination.
 * @retval 0       Success.
 * @retval -E2BIG  The buffer can never fit under the destination cap.
 * @retval -EBUSY  The QP is waiting.
 * @retval -ENOMEM Out of host memory.
 */
DCA_API int dca_qp_set_dest(struct dca_qp *qp, const uint8_t *gid);

/**
 * @brief Get dca_qp_attr::user_data.
 *
 * Thread-safe. Never blocks.
 *
 * @param qp QP to ask.
 * @return The value, or 0 if @p qp is NULL.
 */
DCA_API uint64_t dca_qp_user_data(const struct dca_qp *qp);

/**
 * @brief Find a QP by its number, in constant time.
 *
 * Thread-safe, also beside the creation and destruction of other QPs. Never
 * waits for the device.
 *
 * @param pool     Pool to search.
 * @param qp_num   As in dca_qp_attr::qp_num.
 * @param[out] qp  The QP.
 * @retval 0       Success.
 * @retval -ENOENT No QP has that number.
 */
DCA_API int dca_pool_find_qp(struct dca_pool *pool, uint32_t qp_num,
			     struct dca_qp **qp);

#endif
