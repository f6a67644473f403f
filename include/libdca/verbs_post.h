/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief Post and poll on any NIC, with buffers and depth that come from a pool.
 *
 * The caller makes and connects its own QPs and CQs, and wraps them. From then
 * on it posts sends and polls only through these calls. The peer need not use
 * libdca. This header is part of verbs.h.
 *
 * Calls on one dca_verbs_cq and on the QPs that send to it share a lock. They
 * count as calls on the pool, and none is a cancellation point. The pool's hooks
 * may run under that lock, so they must not call this layer, or anything that
 * runs upkeep: dca_pool_dispatch(), dca_pool_maintain(), dca_qp_claim_wait() or
 * dca_service_tend().
 *
 * Destroy each wrapper before what it wraps, and before resetting a QP other than
 * by dca_verbs_qp_reset().
 */
#ifndef LIBDCA_RDMA_VERBS_POST_H
#define LIBDCA_RDMA_VERBS_POST_H

#include <stdint.h>

#include <infiniband/verbs.h>

#include <libdca/qp.h>

/**
 * The caller promises that the peer's QP grants IBV_ACCESS_REMOTE_WRITE. See
 * dca_verbs_qp_attr::signal_every; a broken promise ends the connection.
 */
#define DCA_VERBS_QP_PEER_TAKES_WRITES (1U << 16)
/**
 * The QP uses no pool memory, so it may be on any PD of its CQ's device. An inline
 * request must fit the real queue's limits, and stays inline if it has to wait. It
 * has no reserves, exposures or private receives. Destroying it waits only if
 * requests are held, and leaves the real QP's state alone.
 */
#define DCA_VERBS_QP_NO_POOL (1U << 17)
/**
 * A message that fills under a quarter of its buffer arrives in a lease of its
 * own length, and the buffer is posted again.
 */
#define DCA_VERBS_RECEIVE_FIT (1U << 0)
/** Most completions that the library keeps for a caller who does not poll. */
#define DCA_VERBS_MAX_KEPT (1U << 20)

/** A wrapped completion queue. */
struct dca_verbs_cq;
/** A wrapped queue pair. */
struct dca_verbs_qp;
/** A shared receive queue that the library keeps full of leases. */
struct dca_verbs_srq;

/** @brief Settings of a wrapped CQ. */
struct dca_verbs_cq_attr {
	uint64_t struct_size; /**< sizeof(struct dca_verbs_cq_attr). */
	/**
	 * Most requests of its QPs on the device at once. The default is half of the
	 * CQ, or what receives leave; or any number, if the device can resize it.
	 */
	uint32_t max_sends;
	uint32_t reserved; /**< Zero. */
	/**
	 * The provider's post_send and poll_cq, for a caller that has replaced
	 * them in the context. It must outlive the wrapper. Default: the context's.
	 */
	const struct ibv_context_ops *ops;
	void *reserved2; /**< NULL. */
};

/** @brief Settings of a wrapped QP. */
struct dca_verbs_qp_attr {
	uint64_t struct_size; /**< sizeof(struct dca_verbs_qp_attr). */
	/** Given back with its events, and by dca_verbs_cq_find_qp(). */
	uint64_t user_data;
	/**
	 * How long a post may block before it gives -ENOSPC or -EAGAIN; default
	 * not at all, UINT64_MAX for ever.
	 */
	uint64_t timeout_ns;
	uint32_t depth; /**< Requests outstanding; default the real queue's. */
	/**
	 * Signal one request in so many; default the last of every post. A quiet
	 * tail is ended by an empty RDMA write, so one is left only on iWARP, or on
	 * an RC QP that has DCA_VERBS_QP_PEER_TAKES_WRITES or has completed a write.
	 */
	uint32_t signal_every;
	/** Any of DCA_QP_CONTROL, DCA_QP_UNORDERED and DCA_VERBS_QP_*. */
	uint32_t flags;
	uint32_t reserved; /**< Zero. */
	uint8_t dest_gid[DCA_GID_SIZE]; /**< The peer; all zeros is none. */
	/**
	 * Not 0 for private receives: the library keeps leases of this size posted
	 * on the QP's own receive queue, and refills it as its wrapped receive CQ is
	 * polled. A QP that is in RESET is moved to INIT for that.
	 */
	uint32_t receive_size;
	/** Receives at rest; default @c max_receives. Lower only if peers retry. */
	uint32_t min_receives;
	/** Most that are posted or not yet polled; default the real queue's. */
	uint32_t max_receives;
	uint32_t receive_flags; /**< 0 or DCA_VERBS_RECEIVE_FIT. */
	/**
	 * As ibv_create_qp() left it; believed over ibv_query_qp(). Without it, some
	 * providers' limits are found out by trial, which costs more signals.
	 */
	const struct ibv_qp_init_attr *created;
	void *reserved2; /**< NULL. */
};

/** @brief Settings of an SRQ. */
struct dca_verbs_srq_attr {
	uint64_t struct_size; /**< sizeof(struct dca_verbs_srq_attr). */
	uint32_t buffer_size; /**< The longest message; default 4,096. */
	/**
	 * Receives at rest; default @c max_posted. Less makes the SRQ elastic,
	 * which is for peers that retry for ever.
	 */
	uint32_t min_posted;
	/**
	 * Most that are posted or not yet polled; default 256, or @c min_posted if
	 * that is more. Beyond a @c min_posted that is given, the SRQ keeps within
	 * half of the pool's cap and of RLIMIT_MEMLOCK.
	 */
	uint32_t max_posted;
	uint32_t flags; /**< 0 or DCA_VERBS_RECEIVE_FIT. */
};

/** @brief The state of a wrapped QP. */
struct dca_verbs_qp_stats {
	uint64_t struct_size; /**< sizeof(struct dca_verbs_qp_stats). */
	uint64_t in_flight; /**< Requests on the device. */
	uint64_t held; /**< Requests that wait for room on it. */
	uint64_t pool_bytes; /**< Of its copies and reserves. */
	uint64_t
		receives_posted; /**< Private ones, not known to be consumed. */
	/**
	 * How long it has had requests outstanding and none completed, to a few
	 * milliseconds; else 0.
	 */
	uint64_t stalled_ns;
	uint64_t failures; /**< Requests that have failed or were flushed. */
	uint64_t exposed_bytes; /**< Of exposures whose keys may still work. */
};

/** @brief The figures of a wrapped CQ and of the QPs that send to it. */
struct dca_verbs_cq_stats {
	uint64_t struct_size; /**< sizeof(struct dca_verbs_cq_stats). */
	uint64_t qps; /**< Wrapped now. */
	uint64_t in_flight; /**< Requests on the device now. */
	uint64_t held; /**< Requests that wait for room on it now. */
	uint64_t kept; /**< Completions that wait for the caller's poll now. */
	uint64_t requests; /**< Requests taken. */
	uint64_t copies; /**< Of those, the ones whose bytes were copied. */
	uint64_t copied_bytes; /**< Their bytes. */
	uint64_t held_back; /**< Of those taken, the ones that had to wait. */
	uint64_t own_signals; /**< Signaled though the caller did not ask. */
	uint64_t empty_writes; /**< Sent to end a quiet tail. */
	uint64_t refused_full; /**< Calls that gave -ENOSPC. */
	uint64_t refused_short; /**< Calls that gave -EAGAIN. */
	uint64_t polled; /**< Completions that polls have given the caller. */
	uint64_t hidden; /**< Completions that were not for the caller. */
};

/** @brief The figures of an SRQ. */
struct dca_verbs_srq_stats {
	uint64_t struct_size; /**< sizeof(struct dca_verbs_srq_stats). */
	uint64_t posted; /**< Receives that are not known to be consumed. */
	uint64_t target; /**< How many it aims to have posted. */
	uint64_t peak_posted; /**< The most there ever were. */
	uint64_t receives; /**< Messages that arrived. */
	uint64_t refills; /**< Leases posted. */
	uint64_t refused; /**< Times that the pool had no lease to give. */
	uint64_t growths; /**< Times that the target rose. */
	uint64_t shrinks; /**< Times that it fell. */
	uint64_t taken_back; /**< Posted leases that were withdrawn and put. */
	uint64_t recovered; /**< Leases put once no QP could still hold them. */
	uint64_t
		set_aside; /**< Receives that were begun and not completed, now. */
};

/**
 * @brief Wrap a CQ.
 *
 * The pool gets a standby thread, which posts and polls for a program that does
 * not: see dca_service_stand_by(). The real CQ may be resized from now on.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param pool         A pool of a verbs backend. Must outlive the wrapper.
 * @param cq           Must outlive it too.
 * @param attr         Settings, or NULL for the defaults.
 * @param[out] out     The wrapper.
 * @retval 0           Success.
 * @retval -EINVAL     @c max_sends is over the CQ's size.
 * @retval -EEXIST     The CQ is wrapped already.
 * @retval -EOPNOTSUPP The backend is of another kind.
 * @retval -ENOMEM     Out of host memory, or the thread was refused.
 * @retval -ENODEV     The device is gone.
 */
DCA_API int dca_verbs_cq_create(struct dca_pool *pool, struct ibv_cq *cq,
				const struct dca_verbs_cq_attr *attr,
				struct dca_verbs_cq **out);

/**
 * @brief Free a CQ's wrapper, and the completions that it keeps.
 *
 * No other call may name it meanwhile. Waits for its upkeep, if that is running.
 *
 * @param cq      Wrapper to free. The real CQ stays.
 * @retval 0      Success.
 * @retval -EBUSY A wrapped QP sends or receives privately on it; nothing changed.
 */
DCA_API int dca_verbs_cq_destroy(struct dca_verbs_cq *cq);

/**
 * @brief Poll the real CQ empty, and keep the caller's completions for its poll.
 *
 * Held requests go on as they do in a poll. A caller that a channel has woken can
 * then tell from dca_verbs_cq_query() whether anything came for it.
 *
 * Thread-safe. Blocks as dca_verbs_poll_cq() does.
 *
 * @param cq       CQ to empty.
 * @retval 0       Success.
 * @retval -EINVAL @p cq is NULL.
 */
DCA_API int dca_verbs_cq_collect(struct dca_verbs_cq *cq);

/**
 * @brief Drop the completions of a QP that is not wrapped, and is about to go.
 *
 * Some providers do that as a QP is reset or destroyed, but they cannot reach those
 * that the library has kept. Thread-safe. Blocks as dca_verbs_poll_cq() does.
 *
 * @param cq       CQ to empty of them.
 * @param qp_num   The QP's number.
 * @retval 0       Success.
 * @retval -EINVAL @p cq is NULL.
 */
DCA_API int dca_verbs_cq_purge(struct dca_verbs_cq *cq, uint32_t qp_num);

/**
 * @brief Do ibv_resize_cq(), keeping any room that the library has added.
 *
 * Thread-safe. Blocks on the device.
 *
 * @param cq       CQ to resize.
 * @param size     Entries for the caller.
 * @retval 0       Success.
 * @retval -EINVAL @p size is 0, or less than the completions that wait.
 * @return Or the errno of ibv_resize_cq().
 */
DCA_API int dca_verbs_cq_resize(struct dca_verbs_cq *cq, uint32_t size);

/**
 * @brief Wrap a QP that has no send outstanding. It pins only private receives.
 *
 * If it receives leases, an RNR pause of 655 ms, as rdma_cm sets, is lowered once
 * it is connected. Thread-safe. Blocks on the device, and on registration.
 *
 * @param send_cq  The wrapper of its send CQ.
 * @param qp       On one of the backend's PDs, connected or not.
 * @param attr     Settings, or NULL for the defaults.
 * @param[out] out The wrapper.
 * @retval 0       Success.
 * @retval -EINVAL Another send CQ or PD, no send queue, or an unknown flag; or
 *                 private receives with no receive queue or no wrapped CQ.
 * @retval -E2BIG  The depth is over DCA_MAX_DEPTH; or its receives can never fit
 *                 their queue, their CQ or the pool. The log says what is needed.
 * @retval -EOPNOTSUPP Private receives in memory that the CPU may not touch.
 * @retval -EEXIST The QP is wrapped already.
 * @retval -ENOMEM Out of host memory, or other receives fill the pool.
 * @retval -ENODEV The device is gone.
 * @return Or the errno of ibv_query_qp(), ibv_modify_qp() or ibv_post_recv().
 */
DCA_API int dca_verbs_qp_create(struct dca_verbs_cq *send_cq, struct ibv_qp *qp,
				const struct dca_verbs_qp_attr *attr,
				struct dca_verbs_qp **out);

/**
 * @brief Stop a QP, take back its memory, exposures and receives, and free its wrapper.
 *
 * What was taken goes out first, while the QP completes something every 250 ms,
 * and for a second at most. It then leaves the real QP in ERR; destroy or reset that
 * afterwards. The caller's own receives are flushed only on iWARP and irdma. No wrapped
 * CQ reports a completion of it from then on, and no event is given for it. A call that
 * is blocked on it returns -EPIPE; no other may begin.
 *
 * Thread-safe. Blocks for that, and while the device flushes the QP.
 *
 * @param qp Wrapper to free.
 * @retval 0 Success, also when the device is gone.
 * @return Or the errno of ibv_modify_qp(), or of ending an exposure, if the device
 *         may still touch the QP's memory. The wrapper lives on, and the call can
 *         be repeated.
 */
DCA_API int dca_verbs_qp_destroy(struct dca_verbs_qp *qp);

/**
 * @brief Move a QP that has DCA_VERBS_QP_NO_POOL to RESET, and keep its wrapper.
 *
 * Its requests, its completions that wait on wrapped CQs, and its count of
 * failures are dropped. So a drain that is blocked on it returns 0.
 *
 * Thread-safe, also beside posts. Blocks on the device. Never fails for want of
 * host memory.
 *
 * @param qp       QP to reset.
 * @retval 0       Success.
 * @retval -EINVAL It uses the pool, or receives from a dca_verbs_srq.
 * @return Or the errno of ibv_modify_qp(); nothing changed.
 */
DCA_API int dca_verbs_qp_reset(struct dca_verbs_qp *qp);

/**
 * @brief Wait until every request that the QP has taken has completed.
 *
 * The caller's completions stay for its next poll. Thread-safe. Blocks for
 * @p timeout_ns at most.
 *
 * @param qp          QP to wait for.
 * @param timeout_ns  0 only asks; UINT64_MAX waits for ever.
 * @retval 0          All have succeeded.
 * @retval -EIO       One has failed.
 * @retval -ETIMEDOUT Not yet. One DCA_EVENT_DRAINED says when to ask again.
 * @retval -EOPNOTSUPP Its last request went unsignaled, and nothing can show that
 *                    it is over. That takes a provider that misreports sq_sig_all
 *                    and no dca_verbs_qp_attr::created, or a refusal in mid-chain.
 * @retval -EPIPE     The QP was destroyed while the call was blocked.
 * @retval -ENODEV    The device is gone.
 */
DCA_API int dca_verbs_qp_drain(struct dca_verbs_qp *qp, uint64_t timeout_ns);

/**
 * @brief Read the state of a wrapped QP.
 *
 * Thread-safe. It may poll the QP's CQ, and block as dca_verbs_poll_cq() does. The
 * completions then stay for the caller.
 *
 * @param qp         QP to ask.
 * @param[out] stats With its struct_size set.
 * @retval 0         Success.
 * @retval -EINVAL   A bad struct_size.
 */
DCA_API int dca_verbs_qp_query(struct dca_verbs_qp *qp,
			       struct dca_verbs_qp_stats *stats);

/**
 * @brief Do ibv_post_send(), but with a negative errno.
 *
 * IBV_SEND_INLINE works at any size and with any number of entries: what the real
 * queue cannot take inline at once is copied to the pool. Other requests pass
 * through with their own lkeys.
 * What the real queue has no room for waits, and is posted in order later. If
 * the device refuses it then, it completes with an error and the QP fails.
 *
 * After -ENOSPC or -EAGAIN, one DCA_EVENT_TURN says when to try again.
 *
 * Thread-safe. May block on a registration, and for dca_verbs_qp_attr::timeout_ns.
 *
 * @param qp           QP to post on.
 * @param wr           A chain, which is not changed.
 * @param[out] bad_wr  On failure, the first request not taken. May be NULL.
 * @retval 0           All were taken.
 * @retval -ENOSPC     The QP's depth is used up.
 * @retval -EAGAIN     The pool is short, or the QP has its share of it.
 * @retval -E2BIG      The bytes to copy can never fit. The log names the limit.
 * @retval -EINVAL     Too many entries; an inline read or atomic; or an entry that
 *                     names a spent reserve, reaches past one or would write to one.
 * @retval -ENOMEM     Out of host memory.
 * @retval -EOPNOTSUPP It would copy to memory that the CPU may not touch.
 * @retval -EPIPE      The QP was destroyed while the call was blocked.
 * @retval -ENODEV     The device is gone.
 * @return Or the provider's errno, always negative, or one of dca_qp_claim().
 */
DCA_API int dca_verbs_post_send(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
				struct ibv_send_wr **bad_wr);

/**
 * @brief Get pool memory to fill in place.
 *
 * It comes zeroed, if the CPU may touch the pool. The first post on this QP that
 * names it spends it: any requests of that chain may send parts of it, and it is
 * freed when they have completed. For an RDMA read's bytes, use a lease.
 *
 * Thread-safe. Blocks, and gives turns, as dca_verbs_post_send() does.
 *
 * @param qp       QP that will send it.
 * @param length   Bytes needed.
 * @param[out] sge The memory, with its lkey on the QP's PD.
 * @retval 0       Success.
 * @retval -EAGAIN The pool is short, or the QP has its share of it.
 * @retval -E2BIG  It can never fit. The log names the limit.
 * @retval -ENOMEM Out of host memory.
 * @retval -EPIPE  The QP was destroyed while the call was blocked.
 * @retval -ENODEV The device is gone.
 * @return         Or the error of a registration that can never succeed.
 */
DCA_API int dca_verbs_reserve(struct dca_verbs_qp *qp, uint32_t length,
			      struct ibv_sge *sge);

/**
 * @brief Give back a reserve that was never posted.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param qp       QP that made it.
 * @param sge      As dca_verbs_reserve() gave it, or any entry that begins in it.
 * @retval 0       Success.
 * @retval -EINVAL The QP has no such reserve, or it is spent.
 */
DCA_API int dca_verbs_unreserve(struct dca_verbs_qp *qp,
				const struct ibv_sge *sge);

/**
 * @brief Do ibv_poll_cq().
 *
 * It gives each completion that was asked for and each failure, once and in
 * order. The caller's own receives, and sends of QPs that are not wrapped, pass
 * through. The wr_id of a receive that the library posted is a lease's id: put it
 * when done, unless the receive failed. Fewer than @p max means that the CQ is empty.
 *
 * Thread-safe. May block on a registration, to refill receives. Without
 * DCA_POOL_WORKER, a poll that ends a run of 16 or more empty ones may do the
 * upkeep that is due, at most once a millisecond. It then blocks as
 * dca_pool_dispatch() does.
 *
 * @param cq      CQ to poll.
 * @param max     Room in @p wc.
 * @param[out] wc The completions. All @p max entries may be written to.
 * @return How many were stored; or -EINVAL, or -EIO if the provider failed.
 */
DCA_API int dca_verbs_poll_cq(struct dca_verbs_cq *cq, int max,
			      struct ibv_wc *wc);

/**
 * @brief Find the connection that a completion belongs to.
 *
 * Thread-safe. Never waits for the device. Takes constant time.
 *
 * @param cq             Any wrapped CQ of that device and backend.
 * @param qp_num         ibv_wc::qp_num.
 * @param[out] user_data dca_verbs_qp_attr::user_data of that QP.
 * @retval 0             Success.
 * @retval -ENOENT       No such QP is wrapped.
 */
DCA_API int dca_verbs_cq_find_qp(struct dca_verbs_cq *cq, uint32_t qp_num,
				 uint64_t *user_data);

/**
 * @brief Read the statistics of a wrapped CQ.
 *
 * Thread-safe. Makes no call to the device.
 *
 * @param cq         CQ to ask.
 * @param[out] stats With its struct_size set.
 * @retval 0         Success.
 * @retval -EINVAL   A bad struct_size.
 */
DCA_API int dca_verbs_cq_query(struct dca_verbs_cq *cq,
			       struct dca_verbs_cq_stats *stats);

/**
 * @brief Create an SRQ on the backend's first PD, and post its first leases.
 *
 * Poll its completions through a dca_verbs_cq of the same pool. If the pool is
 * short, the leases are posted as they come. A CQ that is too small for them is
 * resized as a QP of it is wrapped, or else the SRQ keeps within it.
 *
 * Thread-safe. Blocks on the device, and on registration.
 *
 * @param pool         A pool of a verbs backend. Must outlive the SRQ.
 * @param attr         Settings, or NULL for the defaults.
 * @param[out] out     The new SRQ.
 * @retval 0           Success.
 * @retval -EOPNOTSUPP The device has no SRQ, the CPU may not touch the pool, or the
 *                     backend is of another kind.
 * @retval -EINVAL     @c min_posted is over @c max_posted, or an unknown flag.
 * @retval -E2BIG      A count is over the device's limit or DCA_MAX_DEPTH, or
 *                     @c min_posted buffers can never fit in the pool.
 * @retval -ENOMEM     Out of host memory.
 * @retval -ENODEV     The device is gone.
 * @return Or the errno of ibv_create_srq() or ibv_post_srq_recv().
 */
DCA_API int dca_verbs_srq_create(struct dca_pool *pool,
				 const struct dca_verbs_srq_attr *attr,
				 struct dca_verbs_srq **out);

/**
 * @brief Destroy an SRQ, and put every lease that no poll has handed over.
 *
 * No other call may name it meanwhile. Blocks on the device.
 *
 * @param srq     SRQ to destroy.
 * @retval 0      Success, also when the device is gone.
 * @retval -EBUSY A QP still uses it. The SRQ goes on working.
 * @return Or another errno of ibv_destroy_srq().
 */
DCA_API int dca_verbs_srq_destroy(struct dca_verbs_srq *srq);

/**
 * @brief Get the real SRQ, for ibv_create_qp(). Post nothing to it.
 *
 * Thread-safe. Never blocks.
 *
 * @param srq SRQ to ask.
 * @return The handle, or NULL if @p srq is NULL.
 */
DCA_API struct ibv_srq *dca_verbs_srq_handle(const struct dca_verbs_srq *srq);

/**
 * @brief Read the statistics of an SRQ.
 *
 * Thread-safe. Makes no call to the device.
 *
 * @param srq        SRQ to ask.
 * @param[out] stats With its struct_size set.
 * @retval 0         Success.
 * @retval -EINVAL   A bad struct_size.
 */
DCA_API int dca_verbs_srq_query(struct dca_verbs_srq *srq,
				struct dca_verbs_srq_stats *stats);

#endif
