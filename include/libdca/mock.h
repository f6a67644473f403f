/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief A strict in-process device, for tests and demos.
 *
 * It counts the bytes that a real device would pin, reads posted slots from
 * pool memory and yields completions. Whatever would corrupt data on a real
 * device is a fault: it is refused and shows in dca_mock_stats::faults.
 *
 * Calls that take a backend give -EINVAL for one of another kind. Posting and
 * polling count as calls on a single-threaded pool.
 */
#ifndef LIBDCA_RDMA_MOCK_H
#define LIBDCA_RDMA_MOCK_H

#include <stdbool.h>
#include <stdint.h>

#include <libdca/qp.h>

/** For dca_mock_attr::flags. The device places and ages pages, as hns does. */
#define DCA_MOCK_PLACES_PAGES (1ULL << 0)

/** For dca_mock_qp_post(). The request yields a completion on success too. */
#define DCA_MOCK_POST_SIGNALED (1U << 0)

/** The device's side of a QP, as an ibv_qp is. */
struct dca_mock_qp;

/** The calls that the device counts, and can be told to fail. */
enum dca_mock_op {
	DCA_MOCK_OP_REG, /**< dca_backend_ops::reg_mem. */
	DCA_MOCK_OP_DEREG, /**< dca_backend_ops::dereg_mem. */
	DCA_MOCK_OP_ATTACH, /**< dca_backend_ops::attach. */
	DCA_MOCK_OP_DETACH, /**< dca_backend_ops::detach. */
	DCA_MOCK_OP_QUERY, /**< dca_backend_ops::query. */
	DCA_MOCK_OP_SHRINK, /**< dca_backend_ops::shrink. */
	DCA_MOCK_OP_POST, /**< dca_mock_qp_post(). */
};

/** @brief What became of one request. This struct never grows. */
struct dca_mock_completion {
	uint64_t wr_id; /**< As posted. */
	uint64_t user_data; /**< The QP's dca_qp_attr::user_data. */
	uint32_t ring; /**< A dca_ring. */
	uint32_t seq; /**< The slot's; with none, the last seq when posted. */
	uint32_t length; /**< As posted. */
	int32_t status; /**< 0, -ECANCELED if flushed, or -EFAULT. */
};

/** @brief Settings of a mock device. */
struct dca_mock_attr {
	uint64_t struct_size; /**< sizeof(struct dca_mock_attr). */
	uint64_t flags; /**< DCA_MOCK_PLACES_PAGES, or 0. */
	/** Registration past this gives -ENOMEM; 0 is no limit. */
	uint64_t max_pinned_bytes;
	/** How long a request waits, on the clock of dca_mock_advance(). */
	uint64_t delay_ns;
	uint32_t max_mems; /**< Most mems, which pools are told; 0 is any. */
	uint32_t page_size; /**< A larger system page to pretend; 2^n bytes. */
	/**
	 * The peer. It gets the bytes of each request that succeeds, signaled
	 * or not, inside dca_mock_poll() and with no lock held.
	 */
	void (*receive)(void *context, const struct dca_mock_completion *from,
			const void *data);
	void *context; /**< Passed to @c receive. */
};

/** @brief What the device has seen, over all its pools. */
struct dca_mock_stats {
	uint64_t struct_size; /**< sizeof(struct dca_mock_stats). */
	uint64_t pinned_bytes; /**< Registered now. */
	uint64_t peak_bytes; /**< The most ever registered. */
	uint64_t mems; /**< Registered now. */
	uint64_t placed_bytes; /**< Pages that the device has given to QPs. */
	uint64_t outstanding; /**< Requests posted and not yet polled. */
	uint64_t delivered_bytes; /**< Read by requests that succeeded. */
	uint64_t calls[8]; /**< By dca_mock_op, failed ones too. */
	uint64_t faults; /**< A correct program leaves this at 0. */
	char last_fault[64]; /**< The newest one in words, or "". */
};

/**
 * @brief Create a mock device. dca_backend_destroy() frees it.
 *
 * Thread-safe. Never blocks.
 *
 * @param attr         Settings, or NULL for the defaults.
 * @param[out] backend The new backend.
 * @retval 0           Success.
 * @retval -EINVAL     An unknown flag, or the page size is no power of two.
 * @retval -ENOMEM     Out of host memory.
 */
DCA_API int dca_mock_backend_create(const struct dca_mock_attr *attr,
				    struct dca_backend **backend);

/**
 * @brief Make some coming calls of one op fail, with no effect.
 *
 * It replaces the op's earlier plan. Thread-safe. Never blocks.
 *
 * @param backend  A mock backend.
 * @param op       Which op.
 * @param nth      The first call to fail; 1 is the next.
 * @param count    How many fail in a row: 0 for none, UINT64_MAX for all.
 * @param error    The negative errno that they give.
 * @retval 0       Success.
 * @retval -EINVAL An unknown op, @p nth is 0, or @p error is not negative.
 */
DCA_API int dca_mock_fail(struct dca_backend *backend, enum dca_mock_op op,
			  uint64_t nth, uint64_t count, int error);

/**
 * @brief Move the device's clock, which starts at 0.
 *
 * Delayed requests become due. A device that places pages frees those of its
 * detached QPs once 1 s has passed with no detach or flush.
 * Thread-safe. Never blocks.
 *
 * @param backend A mock backend.
 * @param now_ns  The new time. A step back counts as no time.
 * @retval 0      Success.
 */
DCA_API int dca_mock_advance(struct dca_backend *backend, uint64_t now_ns);

/**
 * @brief Read what the device has seen.
 *
 * Thread-safe. Never blocks.
 *
 * @param backend    A mock backend.
 * @param[out] stats With its struct_size set.
 * @retval 0         Success.
 * @retval -EINVAL   A bad struct_size.
 */
DCA_API int dca_mock_query(struct dca_backend *backend,
			   struct dca_mock_stats *stats);

/**
 * @brief Create a QP in a pool, and its counterpart on the device.
 *
 * Thread-safe. Never blocks.
 *
 * @param pool         Pool of a mock backend.
 * @param attr         Settings.
 * @param[out] mock_qp For posting. dca_mock_qp_destroy() frees both.
 * @param[out] qp      For claiming and completing.
 * @retval 0           Success.
 * @return Or an error of dca_qp_create(); of dca_placed_qp_create() if the
 *         device places pages.
 */
DCA_API int dca_mock_qp_create(struct dca_pool *pool,
			       const struct dca_qp_attr *attr,
			       struct dca_mock_qp **mock_qp,
			       struct dca_qp **qp);

/**
 * @brief Quiesce, flush and destroy a QP and its counterpart.
 *
 * The flush completions can still be polled. Thread-safe beside other QPs and
 * dca_mock_poll(). Blocks as dca_mock_qp_flush() and dca_qp_destroy() do.
 *
 * @param mock_qp QP to destroy.
 * @retval 0      Success.
 */
DCA_API int dca_mock_qp_destroy(struct dca_mock_qp *mock_qp);

/**
 * @brief Do what a move to ERR does. Call it before dca_qp_reset().
 *
 * Every outstanding request, signaled or not, completes with -ECANCELED, and a
 * device that places pages drops the buffer. The QP can be posted to again.
 * Thread-safe. Waits for a post or poll that is checking a slot of this QP, so
 * it is not for use inside a pool's hook.
 *
 * @param mock_qp QP to flush.
 * @retval 0      Success.
 */
DCA_API int dca_mock_qp_flush(struct dca_mock_qp *mock_qp);

/**
 * @brief Hold back a QP's requests, as a stalled peer does, or let them go.
 *
 * Released requests start their delay anew. Thread-safe. Never blocks.
 *
 * @param mock_qp QP to stall.
 * @param stalled Whether its requests are held back.
 * @retval 0      Success.
 */
DCA_API int dca_mock_qp_stall(struct dca_mock_qp *mock_qp, bool stalled);

/**
 * @brief Post a request that reads the start of a claimed slot.
 *
 * Until it is polled the slot must stay claimed, registered and unchanged. That
 * is checked now, and again when the device reads it. A QP's requests complete
 * in the order posted. Thread-safe. Never blocks.
 *
 * @param mock_qp  QP to post on.
 * @param ring     Ring of the slot.
 * @param slot     As the claim gave it, or NULL for a zero-length request.
 * @param length   Bytes to read.
 * @param wr_id    Given back in the completion.
 * @param flags    DCA_MOCK_POST_SIGNALED, or 0.
 * @retval 0       Success.
 * @retval -EFAULT A fault: the bytes are not this QP's, or the lkey is wrong.
 * @retval -EINVAL An unknown ring or flag, or a length with no slot.
 * @retval -ENOMEM Out of host memory.
 * @return Or the errno given to dca_mock_fail().
 */
DCA_API int dca_mock_qp_post(struct dca_mock_qp *mock_qp, enum dca_ring ring,
			     const struct dca_slot *slot, uint32_t length,
			     uint64_t wr_id, uint32_t flags);

/**
 * @brief Carry out requests that are due, and take their completions.
 *
 * A request that fails always yields one. Retiring the slots is up to the
 * caller. Thread-safe, but order holds only among one thread's polls. Blocks
 * only if a hook does.
 *
 * @param backend          A mock backend.
 * @param max              Room in @p completions; at most INT_MAX.
 * @param[out] completions The completions, oldest first.
 * @return How many were stored, or -EINVAL.
 */
DCA_API int dca_mock_poll(struct dca_backend *backend, uint32_t max,
			  struct dca_mock_completion *completions);

#endif
