/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief Controls of the mock NIC, an in-process libibverbs device for tests.
 *
 * These are in libdca-mock-verbs, not in libdca. A program that links it ahead
 * of libibverbs sees one device, mock0, and needs this header only to steer or
 * inspect it. A call that takes a QP, CQ or SRQ gives -EINVAL for NULL, and one
 * that would run or end a request gives -ENODEV once the device is removed.
 */
#ifndef LIBDCA_RDMA_MOCK_NIC_H
#define LIBDCA_RDMA_MOCK_NIC_H

#include <stddef.h>
#include <stdint.h>

#include <infiniband/verbs.h>
#include <libdca/api.h>

/**
 * The QP number of a peer that takes every request, whatever its remote key.
 * Reads and atomics fetch zeros from it.
 */
#define DCA_NIC_SINK 0xfffffeU

/** Nothing runs but in dca_nic_run(), dca_nic_step() and the like. */
#define DCA_NIC_MANUAL (1ULL << 0)
/** The device has no thread, so requests run only as the program polls. */
#define DCA_NIC_NO_THREAD (1ULL << 1)
/** A request runs before its post returns. */
#define DCA_NIC_EAGER (1ULL << 2)
/** No violation is printed. Otherwise the first of each kind is. */
#define DCA_NIC_QUIET (1ULL << 3)
/** The port is down, and nothing arrives. */
#define DCA_NIC_PORT_DOWN (1ULL << 4)
/** A new QP gets the number of the one that was destroyed last. */
#define DCA_NIC_REUSES_QP_NUMS (1ULL << 5)

/** A send queue is rounded up to a power of two. */
#define DCA_NIC_ROUNDS_UP (1ULL << 8)
/** With DCA_NIC_ROUNDS_UP, one entry of that ring cannot be used. */
#define DCA_NIC_SPARE_ENTRY (1ULL << 9)
/** ibv_create_qp() leaves max_send_wr as it was asked for. */
#define DCA_NIC_CAP_AS_ASKED (1ULL << 10)
/** ibv_query_qp() gives EOPNOTSUPP. */
#define DCA_NIC_NO_QUERY_QP (1ULL << 11)
/** ibv_query_qp() gives a max_send_wr of 0. */
#define DCA_NIC_QUERIES_NO_DEPTH (1ULL << 12)
/** ibv_query_qp() gives an sq_sig_all of 1 for every QP. */
#define DCA_NIC_CLAIMS_SIG_ALL (1ULL << 13)
/** ibv_query_qp() gives an sq_sig_all of 0 for every QP. */
#define DCA_NIC_DENIES_SIG_ALL (1ULL << 14)
/** A post that fails gives a negative errno. */
#define DCA_NIC_NEGATIVE_POSTS (1ULL << 15)
/** A post to a full send queue succeeds, and the oldest request is lost. */
#define DCA_NIC_OVERWRITES (1ULL << 16)
/** A place is free once its send has ended or its receive is taken, with no poll. */
#define DCA_NIC_FREES_EARLY (1ULL << 17)
/** Destroying or resetting a QP takes its completions off the CQs. */
#define DCA_NIC_CLEANS_CQS (1ULL << 18)
/** ibv_query_qp() gives the rq_psn that was set, whatever has arrived since. */
#define DCA_NIC_HIDES_PSN (1ULL << 19)

/** ibv_resize_cq() gives EOPNOTSUPP. */
#define DCA_NIC_NO_RESIZE_CQ (1ULL << 24)
/** There are no ibv_wr_*() calls. */
#define DCA_NIC_NO_WR_CALLS (1ULL << 25)
/** There are no SRQs. */
#define DCA_NIC_NO_SRQ (1ULL << 26)
/** There are no memory windows. */
#define DCA_NIC_NO_WINDOWS (1ULL << 27)
/** Type 2 windows are advertised, and cannot be allocated. */
#define DCA_NIC_FEIGNS_TYPE_2 (1ULL << 28)
/** Type 2 windows work, and are not advertised. */
#define DCA_NIC_HIDES_TYPE_2 (1ULL << 29)
/** Windows can be allocated, and a post of a bind gives EINVAL. */
#define DCA_NIC_NO_BIND (1ULL << 30)
/** To invalidate a window that is not bound is a violation. */
#define DCA_NIC_INVALIDATES_ONCE (1ULL << 31)
/**
 * The transport is iWARP. It has no UD and no atomics, a read's buffer needs
 * IBV_ACCESS_REMOTE_WRITE, and a send that finds no receive ends both QPs.
 */
#define DCA_NIC_IWARP (1ULL << 32)
/**
 * There is no RC. efadv_create_driver_qp() makes reliable datagram QPs, whose
 * requests must be signaled, and run out of order.
 */
#define DCA_NIC_SRD (1ULL << 33)

/** A post of a send to a QP in ERR gives ENOTCONN, with NULL for bad_wr. */
#define DCA_NIC_REFUSES_IN_ERR (1ULL << 40)
/** What is posted to a QP in ERR is flushed only by another move to ERR. */
#define DCA_NIC_IGNORES_IN_ERR (1ULL << 41)
/** Each flush of a send is a step of the device, which a stall holds up. */
#define DCA_NIC_LATE_FLUSHES (1ULL << 42)
/** What is flushed gets no completion. */
#define DCA_NIC_DROPS_FLUSHES (1ULL << 43)
/** A failed send moves a UD QP to ERR, not to SQE. */
#define DCA_NIC_NO_SQE (1ULL << 44)
/** An unknown lkey, and any fault of a receive, give IBV_WC_LOC_QP_OP_ERR. */
#define DCA_NIC_VAGUE_ERRORS (1ULL << 45)
/** A request whose own SGEs are at fault completes as if it had been flushed. */
#define DCA_NIC_FLUSHES_FAULTS (1ULL << 46)
/** A move to ERR does not flush the SRQ's receive that a message has taken. */
#define DCA_NIC_LOSES_ARRIVING (1ULL << 47)

/** The verbs that the device counts, and can be told to fail. */
enum dca_nic_call {
	DCA_NIC_OPEN_DEVICE, /**< ibv_open_device(). */
	DCA_NIC_QUERY_DEVICE, /**< ibv_query_device(). */
	DCA_NIC_QUERY_PORT, /**< Queries of the port, its GIDs and P_Keys. */
	DCA_NIC_ALLOC_PD, /**< ibv_alloc_pd(). */
	DCA_NIC_DEALLOC_PD, /**< ibv_dealloc_pd(). */
	DCA_NIC_REG_MR, /**< ibv_reg_mr() and its variants. */
	DCA_NIC_REREG_MR, /**< ibv_rereg_mr(). */
	DCA_NIC_DEREG_MR, /**< ibv_dereg_mr(). */
	DCA_NIC_ALLOC_MW, /**< ibv_alloc_mw(). */
	DCA_NIC_DEALLOC_MW, /**< ibv_dealloc_mw(). */
	DCA_NIC_CREATE_AH, /**< ibv_create_ah(). */
	DCA_NIC_DESTROY_AH, /**< ibv_destroy_ah(). */
	DCA_NIC_CREATE_CHANNEL, /**< ibv_create_comp_channel(). */
	DCA_NIC_CREATE_CQ, /**< ibv_create_cq(). */
	DCA_NIC_RESIZE_CQ, /**< ibv_resize_cq(). */
	DCA_NIC_DESTROY_CQ, /**< ibv_destroy_cq(). */
	DCA_NIC_CREATE_SRQ, /**< ibv_create_srq(). */
	DCA_NIC_MODIFY_SRQ, /**< ibv_modify_srq(). */
	DCA_NIC_QUERY_SRQ, /**< ibv_query_srq(). */
	DCA_NIC_DESTROY_SRQ, /**< ibv_destroy_srq(). */
	DCA_NIC_CREATE_QP, /**< ibv_create_qp(). */
	DCA_NIC_MODIFY_QP, /**< ibv_modify_qp(). */
	DCA_NIC_QUERY_QP, /**< ibv_query_qp(). */
	DCA_NIC_DESTROY_QP, /**< ibv_destroy_qp(). */
	DCA_NIC_POST_SEND, /**< Each request of ibv_post_send(). */
	DCA_NIC_POST_RECV, /**< Each request of a post to a QP or an SRQ. */
	DCA_NIC_POLL_CQ, /**< ibv_poll_cq(). */
	DCA_NIC_NOTIFY_CQ, /**< ibv_req_notify_cq(). */
};

/** What a correct program never does. */
enum dca_nic_violation {
	DCA_NIC_SEND_OVERRUN, /**< A post to a full send queue. */
	DCA_NIC_RECV_OVERRUN, /**< A post to a full receive queue or SRQ. */
	DCA_NIC_CQ_OVERRUN, /**< A completion for a full CQ. */
	DCA_NIC_BAD_KEY, /**< A key that never was, or of another PD or QP. */
	DCA_NIC_STALE_KEY, /**< A key after its deregistration or invalidation. */
	DCA_NIC_BAD_BOUNDS, /**< Bytes outside a region, window or receive. */
	DCA_NIC_BAD_RIGHTS, /**< An access that the key or QP does not grant. */
	DCA_NIC_BAD_REQUEST, /**< A request that its QP cannot carry out. */
	DCA_NIC_NO_RECEIVE, /**< On iWARP, a send that finds no receive. */
	DCA_NIC_STILL_BOUND, /**< Deregistering a region that has a window. */
};

/** How a verb that returns an int gives its error. Providers differ. */
enum dca_nic_error_style {
	DCA_NIC_POSITIVE, /**< The errno, as the man pages have it. */
	DCA_NIC_NEGATIVE, /**< Its negative, with 0 in errno. */
	DCA_NIC_MINUS_ONE, /**< -1, with errno set. */
};

/**
 * @brief How the device behaves. All zeros give a strict RoCE NIC.
 *
 * The hooks run with the device locked, so they must call no verb and nothing
 * of this header.
 */
struct dca_nic_attr {
	uint64_t struct_size; /**< sizeof(struct dca_nic_attr). */
	uint64_t flags; /**< DCA_NIC_MANUAL and the other bits. */
	/** Registration past this gives ENOMEM; 0 is no limit. */
	uint64_t max_registered_bytes;
	uint32_t vendor_id; /**< For ibv_query_device(). */
	uint32_t error_style; /**< A dca_nic_error_style. */
	uint32_t max_mr; /**< Most regions; default 2^20. */
	uint32_t max_mw; /**< Most windows; default 2^20. */
	uint32_t max_cqe; /**< Most entries of a CQ; default 2^22. */
	uint32_t max_wr; /**< Most requests of a QP or SRQ; default 2^15. */
	uint32_t min_send_wr; /**< No send queue is smaller. */
	uint32_t min_inline_data; /**< What each QP gets unasked. */
	uint32_t queried_wr_factor; /**< ibv_query_qp() multiplies by this... */
	uint32_t queried_wr_extra; /**< ...and adds this to max_send_wr. */
	/**
	 * Sees each dca_nic_call first. Unless it gives 0, the call fails with
	 * the negative of that in errno. @c object is the verb's first argument,
	 * or for a post the work request.
	 */
	int (*before_call)(void *context, enum dca_nic_call call,
			   const void *object);
	/** Sees each request that has been carried out, before it completes. */
	void (*on_request)(void *context, struct ibv_qp *qp,
			   const struct ibv_send_wr *wr);
	void *context; /**< Passed to the hooks. */
	void *reserved; /**< Must be NULL. */
};

/** @brief What the device holds, and what it has seen since its last reset. */
struct dca_nic_stats {
	uint64_t struct_size; /**< sizeof(struct dca_nic_stats). */
	uint64_t registered_bytes; /**< The lengths of all regions. */
	uint64_t peak_registered_bytes; /**< The most at any time. */
	uint64_t regions; /**< Registered now. */
	uint64_t windows; /**< Allocated now. */
	uint64_t peak_windows; /**< The most at any time. */
	uint64_t qps; /**< That exist now. */
	uint64_t cqs; /**< That exist now. */
	uint64_t srqs; /**< That exist now. */
	uint64_t requests; /**< Of send queues, that have been carried out. */
	uint64_t rnr_naks; /**< Times that a reliable send found no receive. */
	uint64_t dropped_datagrams; /**< That no QP or receive took. */
	uint64_t cq_events; /**< That armed CQs have raised. */
	uint64_t calls[32]; /**< By dca_nic_call, failed ones too. */
	uint64_t violations; /**< A correct program leaves this at 0. */
	uint64_t violations_of[16]; /**< By dca_nic_violation. */
	char last_violation[128]; /**< The newest one in words, or "". */
};

/** @brief What a key grants. This struct never grows. */
struct dca_nic_grant {
	uint64_t addr; /**< The first address that requests may give. */
	uint64_t length; /**< In bytes. */
	uint32_t access; /**< As registered or bound. */
	uint32_t pd_handle; /**< The ibv_pd::handle of its PD. */
};

/**
 * @brief Get the settings that make the device behave as a provider does.
 *
 * Thread-safe. Never blocks.
 *
 * @param name      A provider's name, such as "mlx5"; or NULL for the settings
 *                  that are in force.
 * @param[out] attr Settings for dca_nic_configure(). Set its @c struct_size.
 * @retval 0        Success.
 * @retval -ENOENT  No provider has that name.
 */
DCA_API int dca_nic_settings(const char *name, struct dca_nic_attr *attr);

/**
 * @brief Name the providers that dca_nic_settings() knows.
 *
 * Thread-safe. Never blocks.
 *
 * @param index Counts from 0.
 * @return      A name, or NULL after the last.
 */
DCA_API const char *dca_nic_provider(uint32_t index);

/**
 * @brief Replace all settings, with effect at once. Queues keep their sizes.
 *
 * Thread-safe. Never blocks.
 *
 * @param attr     Settings, or NULL for the defaults.
 * @retval 0       Success.
 * @retval -EINVAL An unknown flag or error style, or a limit that is too high.
 */
DCA_API int dca_nic_configure(const struct dca_nic_attr *attr);

/**
 * @brief Make the device as it was when the program started.
 *
 * It undoes a removal, zeroes the statistics and reads the environment again.
 * Thread-safe. Never blocks.
 *
 * @retval 0       Success.
 * @retval -EBUSY  The device is open.
 * @retval -EINVAL A variable of the environment is wrong.
 */
DCA_API int dca_nic_reset(void);

/**
 * @brief Read the statistics.
 *
 * Thread-safe. Never blocks.
 *
 * @param[out] stats Set its @c struct_size.
 * @retval 0         Success.
 */
DCA_API int dca_nic_query(struct dca_nic_stats *stats);

/**
 * @brief Make some coming calls of one verb fail, with no effect.
 *
 * It replaces the verb's earlier plan. Thread-safe. Never blocks.
 *
 * @param call     Which verb.
 * @param nth      The first call to fail; 1 is the next.
 * @param count    How many fail in a row: 0 for none, UINT64_MAX for all.
 * @param error    A negative errno, which the verb gives in its own way.
 * @retval 0       Success.
 * @retval -EINVAL An unknown verb, @p nth is 0, or @p error is not negative.
 */
DCA_API int dca_nic_fail(enum dca_nic_call call, uint64_t nth, uint64_t count,
			 int error);

/**
 * @brief Remove the device, as when it is unplugged.
 *
 * Each context gets IBV_EVENT_DEVICE_FATAL, and no request runs or is flushed
 * any more. Posts and polls go on; other verbs give EIO. ibv_close_device()
 * frees what is left. Thread-safe. Never blocks.
 *
 * @retval 0       Success.
 * @retval -ENODEV It has been removed already.
 */
DCA_API int dca_nic_remove(void);

/**
 * @brief Take two new QPs to RTS, connected to one another.
 *
 * They grant all remote access, and retry for ever while the peer has no
 * receive. They give a dead peer up after 34 ms. A datagram QP gets the Q_Key 0.
 * Thread-safe. Never blocks.
 *
 * @param qp       A QP in RESET or INIT.
 * @param peer     Another, or the same; or NULL for DCA_NIC_SINK.
 * @retval 0       Success.
 * @retval -EINVAL One is past INIT, or their types differ.
 * @retval -ENODEV The device has been removed.
 */
DCA_API int dca_nic_connect(struct ibv_qp *qp, struct ibv_qp *peer);

/**
 * @brief Stall a QP: its requests wait, with no timeout. It still receives.
 *
 * Thread-safe. Never blocks.
 *
 * @param qp Any QP.
 * @retval 0 Success.
 */
DCA_API int dca_nic_stall(struct ibv_qp *qp);

/**
 * @brief Stall a QP in mid-message, after the first packet of its oldest request.
 *
 * If that is a send, the peer's QP now holds a receive. Thread-safe. Never
 * blocks.
 *
 * @param qp       An RC QP.
 * @retval 0       Success.
 * @retval -ENOENT It has no request. It is stalled all the same, as it is after
 *                 the errors below.
 * @retval -EAGAIN The peer has no receive, or does not answer.
 * @retval -EIO    The request has failed.
 */
DCA_API int dca_nic_stall_midway(struct ibv_qp *qp);

/**
 * @brief End a stall.
 *
 * Thread-safe. Never blocks.
 *
 * @param qp Any QP.
 * @retval 0 Success.
 */
DCA_API int dca_nic_resume(struct ibv_qp *qp);

/**
 * @brief Kill a QP, as when its peer has been silent for too long.
 *
 * Its oldest request gets IBV_WC_RETRY_EXC_ERR, or if there is none it raises
 * IBV_EVENT_QP_FATAL. It moves to ERR. Thread-safe. Never blocks.
 *
 * @param qp Any QP.
 * @retval 0 Success.
 */
DCA_API int dca_nic_kill(struct ibv_qp *qp);

/**
 * @brief Run all that can run, but for stalled QPs.
 *
 * A QP that waits to retry does so once, as if its time had come. Thread-safe.
 * Never blocks.
 *
 * @return How many requests have ended.
 */
DCA_API int dca_nic_run(void);

/**
 * @brief Run one request now, even if its QP is stalled or waits to retry.
 *
 * Thread-safe. Never blocks.
 *
 * @param qp       Any QP.
 * @param index    Its place among those that have not ended; 0 is the oldest.
 * @retval 0       It has ended: with success, an error or a flush.
 * @retval -ENOENT There is no such request.
 * @retval -EAGAIN The peer has no receive or does not answer, which costs a retry.
 */
DCA_API int dca_nic_step(struct ibv_qp *qp, uint32_t index);

/**
 * @brief Look at a request that has not ended.
 *
 * Thread-safe. Never blocks.
 *
 * @param qp       Any QP.
 * @param index    As for dca_nic_step().
 * @param[out] wr  As posted. Its list and inline bytes last until it ends.
 * @retval 0       Success.
 * @retval -ENOENT There is no such request.
 */
DCA_API int dca_nic_peek(struct ibv_qp *qp, uint32_t index,
			 struct ibv_send_wr *wr);

/**
 * @brief End one request without carrying it out. An error fails its QP.
 *
 * Thread-safe. Never blocks.
 *
 * @param qp       Any QP.
 * @param index    As for dca_nic_step().
 * @param status   What it ends with.
 * @retval 0       Success.
 * @retval -ENOENT There is no such request.
 */
DCA_API int dca_nic_finish(struct ibv_qp *qp, uint32_t index,
			   enum ibv_wc_status status);

/**
 * @brief Add a completion of the test's own to a CQ.
 *
 * Thread-safe. Never blocks.
 *
 * @param cq       Any CQ.
 * @param wc       What a poll is to give.
 * @retval 0       Success.
 * @retval -ENOSPC The CQ has overrun.
 */
DCA_API int dca_nic_complete(struct ibv_cq *cq, const struct ibv_wc *wc);

/**
 * @brief Count the requests of a send queue that have not ended.
 *
 * Thread-safe. Never blocks.
 *
 * @param qp Any QP.
 * @return   That number.
 */
DCA_API int dca_nic_pending_sends(struct ibv_qp *qp);

/**
 * @brief Count the receives on a QP's own queue that no message has taken.
 *
 * Thread-safe. Never blocks.
 *
 * @param qp Any QP.
 * @return   That number.
 */
DCA_API int dca_nic_posted_receives(struct ibv_qp *qp);

/**
 * @brief Count the receives on an SRQ that no message has taken.
 *
 * Thread-safe. Never blocks.
 *
 * @param srq Any SRQ.
 * @return    That number.
 */
DCA_API int dca_nic_srq_receives(struct ibv_srq *srq);

/**
 * @brief Find what a key grants.
 *
 * Thread-safe. Never blocks.
 *
 * @param key        The key of a region, or of a window that is bound.
 * @param[out] grant Its range and rights.
 * @retval 0         Success.
 * @retval -ENOENT   The key is not valid now.
 */
DCA_API int dca_nic_find_key(uint32_t key, struct dca_nic_grant *grant);

/**
 * @brief Say whether any key lets a peer reach any byte of a range.
 *
 * It looks at every region and window. Thread-safe. Never blocks.
 *
 * @param addr   The range's first byte.
 * @param length Its size.
 * @return       1 or 0.
 */
DCA_API int dca_nic_is_exposed(const void *addr, size_t length);

#endif
