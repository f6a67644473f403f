/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief The hns backend: WQE rings that the kernel's hns driver places.
 *
 * It is for code that owns the hns context, creates its QPs and writes its
 * WQEs. It has not run on HIP09 hardware; docs/hns.md says what it has run on.
 */
#ifndef LIBDCA_RDMA_HNS_H
#define LIBDCA_RDMA_HNS_H

#include <stdint.h>

#include <libdca/pool.h>
#include <libdca/qp.h>

struct ibv_context;

/** The kernel's reply to the context request granted DCA. */
#define DCA_HNS_GRANTED (1ULL << 0)

/** How the kernel numbers the attributes of REG. */
enum dca_hns_numbering {
	DCA_HNS_NUMBERING_PROBE, /**< Ask the kernel. */
	DCA_HNS_NUMBERING_2021, /**< LEN is 0x1001. */
	DCA_HNS_NUMBERING_LATER, /**< LEN is 0x1002. */
};

/** @brief What the owner of a context hands over. */
struct dca_hns_attr {
	uint64_t struct_size; /**< sizeof(struct dca_hns_attr). */
	/** DCA_HNS_GRANTED, which the kernel's methods take on trust. */
	uint64_t flags;
	uint64_t status_size; /**< The reply's dca_mmap_size. */
	/** The reply's dca_qps. The default is all that the area has room for. */
	uint32_t status_qps;
	uint32_t numbering; /**< A dca_hns_numbering. */
	/** The status area, mapped shared and writable; NULL is none. */
	void *status;
	/** Told why creation failed, and not used afterwards. */
	void (*log)(void *context, enum dca_log_level level,
		    const char *message);
	void *context; /**< Passed to @c log. */
	void *reserved; /**< NULL. */
};

/**
 * Detach the QP even while it has no status bits. The kernel's ageing may then
 * free a buffer that has just been attached again, and give it to another QP.
 */
#define DCA_HNS_QP_UNGUARDED_DETACH (1U << 0)

/** @brief What the kernel said when it created a QP. */
struct dca_hns_qp_attr {
	uint64_t struct_size; /**< sizeof(struct dca_hns_qp_attr). */
	uint64_t cap_flags; /**< From the driver's reply. */
	uint32_t handle; /**< The uverbs handle, not the number; 0 is valid. */
	uint32_t flags; /**< DCA_HNS_QP_UNGUARDED_DETACH. */
};

/**
 * @brief Create a backend on the command fd of an hns context.
 *
 * The fd and the status area are borrowed until the backend is destroyed, or
 * until dca_hns_backend_abandon(). No other DCA pool may use the context.
 *
 * Thread-safe. Blocks on up to three ioctls, which pin nothing. One is a REG
 * that is meant to fail, so the kernel logs an error for each backend.
 *
 * @param fd           A uverbs file that has its context.
 * @param attr         What the kernel said when it created the context.
 * @param[out] backend The new backend.
 * @retval 0           Success.
 * @retval -EOPNOTSUPP The device, kernel or context has no DCA, or REG is
 *                     numbered otherwise. The log hook is told which.
 * @retval -EINVAL     An unknown flag or numbering; a status area that is not
 *                     two halves of aligned 64-bit words, or is too small for
 *                     its QPs, or has over DCA_MAX_QPS of them.
 * @retval -EBADF      @p fd is not open.
 * @retval -ENOMEM     Out of host memory.
 * @retval -ENODEV     The device is gone.
 * @return Or another errno of the kernel's.
 */
DCA_API int dca_hns_backend_create_fd(int fd, const struct dca_hns_attr *attr,
				      struct dca_backend **backend);

/**
 * @brief Do dca_hns_backend_create_fd() for a libibverbs context.
 *
 * A library built without libibverbs lacks this function. It blocks and is
 * thread-safe as dca_hns_backend_create_fd() is.
 *
 * @param context      Must stay open for as long as its fd is borrowed.
 * @param attr         What the kernel said when it created the context.
 * @param[out] backend The new backend.
 * @return As dca_hns_backend_create_fd().
 */
DCA_API int dca_hns_backend_create(struct ibv_context *context,
				   const struct dca_hns_attr *attr,
				   struct dca_backend **backend);

/**
 * @brief Give the context back early, so that it can close under live QPs.
 *
 * It does dca_backend_set_lost(). Once it returns, neither the fd nor the
 * status area is touched again, and closing the context unpins the mems.
 *
 * Thread-safe as dca_backend_set_lost() is, but not beside the destruction of
 * the pool. Waits for ioctls that are running.
 *
 * @param backend  An hns backend.
 * @retval 0       Success.
 * @retval -EINVAL It is of another kind.
 */
DCA_API int dca_hns_backend_abandon(struct dca_backend *backend);

/**
 * @brief Create the rings of a kernel QP that was created without a buffer.
 *
 * Call dca_qp_quiesce() before the kernel QP goes to ERR or RESET or is
 * destroyed. An error completion frees nothing: unless its status is 0x23, which
 * the QP survives, quiesce and then modify the QP to ERR. Do so after a fatal
 * event too. There the kernel has already lost the QP's pages until the context
 * closes; quiescing logs that, and adds to dca_pool_stats::stranded_bytes.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param pool         Pool of an hns backend.
 * @param attr         Its rings must be the kernel's: see dca_hns_fill_qp_rings().
 * @param hns_attr     What the kernel said.
 * @param[out] qp      The new QP.
 * @retval 0           Success.
 * @retval -EINVAL     Another kind of pool, an unknown flag, or rings that
 *                     dca_hns_fill_qp_rings() would not give.
 * @retval -EOPNOTSUPP cap_flags lacks DYNAMIC_CTX_ATTACH, or the QP is DIRECT
 *                     or SPARSE.
 * @return Or an error of dca_qp_create().
 */
DCA_API int dca_hns_qp_create(struct dca_pool *pool,
			      const struct dca_qp_attr *attr,
			      const struct dca_hns_qp_attr *hns_attr,
			      struct dca_qp **qp);

/**
 * @brief Run a command on the kernel's QP while the pool leaves it alone.
 *
 * ATTACH and DETACH hold the QP's handle, and the kernel refuses a modify or
 * query that overlaps them. Send those from @p run, unless the QP is quiesced.
 *
 * Thread-safe. Waits for an ioctl that is running on this QP.
 *
 * @param qp       An hns QP.
 * @param run      Runs once, on this thread, even if the device is gone. It
 *                 must not call into the pool.
 * @param arg      Passed to @p run.
 * @retval -EINVAL Another kind of QP, or @p run is NULL.
 * @return Or what @p run returns.
 */
DCA_API int dca_hns_qp_call(struct dca_qp *qp, int (*run)(void *arg),
			    void *arg);

/**
 * @brief Take the dcan that the kernel gave a QP as it reached RTR.
 *
 * Make no claim on the QP between the modify command and this call. Saying the
 * same dcan again is harmless. Quiesce and reset forget it.
 *
 * Thread-safe. Waits for an ioctl that is running on this QP.
 *
 * @param qp       An hns QP.
 * @param dcan     From the reply. One beyond the status area means no bits.
 * @retval 0       Success.
 * @retval -EAGAIN The kernel holds the QP's lock bit; call again.
 * @retval -EINVAL Another kind of QP, or it has another dcan.
 * @retval -EPIPE  It is quiesced, or its dcan has gone to another QP.
 * @retval -ENODEV The device is gone.
 */
DCA_API int dca_hns_qp_set_dcan(struct dca_qp *qp, uint32_t dcan);

/**
 * @brief Fill in the three rings of a QP from a provider's counts.
 *
 * Each count is rounded up to a power of two, and to the least that the device
 * takes: 64 WQEs, 256 extended SGEs. Ask the kernel for these depths. Its
 * firmware may raise the receive depth further, so call this again with the
 * counts of its reply. Thread-safe. Never blocks.
 *
 * @param send_wqes    Send WQEs, of 64 bytes.
 * @param ext_sges     Extended SGEs, of 16 bytes: @p send_wqes times the 0 to
 *                     64 of each send. As in the kernel, WQEs that rounding
 *                     adds get as many. Any other count is the whole ring's.
 * @param recv_wqes    Receive WQEs; 0 is no receive ring.
 * @param recv_sges    SGEs in each receive WQE.
 * @param[in,out] attr With its struct_size set. Only the rings change.
 * @retval 0           Success.
 * @retval -EINVAL     A struct_size that is bad, or too short for the rings.
 * @retval -E2BIG      A ring is over DCA_MAX_DEPTH, or a WQE is over a page.
 */
DCA_API int dca_hns_fill_qp_rings(uint32_t send_wqes, uint32_t ext_sges,
				  uint32_t recv_wqes, uint32_t recv_sges,
				  struct dca_qp_attr *attr);

/**
 * @brief Turn the pool settings of hnsdv_open_device() into pool attributes.
 *
 * hnsdv's minimum counts free bytes, so it becomes reserved_size; left unset,
 * it means that the pool never shrinks. Thread-safe. Never blocks.
 *
 * @param comp_mask    hnsdv's: bits 1, 2 and 3 say that the next three are
 *                     set. Bit 0 is about the context, and is ignored.
 * @param unit_size    dca_unit_size.
 * @param max_size     dca_max_size.
 * @param min_size     dca_min_size.
 * @param[in,out] attr With its struct_size set. Only unit_size, max_size and
 *                     reserved_size change.
 * @retval 0           Success.
 * @retval -EOPNOTSUPP The unit or the maximum is set to 0, which turns DCA off.
 * @retval -EINVAL     An unknown bit, or a struct_size that is bad or too short.
 * @retval -E2BIG      The unit is over DCA_MAX_MEM_SIZE.
 */
DCA_API int dca_hns_fill_pool_attr(uint64_t comp_mask, uint32_t unit_size,
				   uint64_t max_size, uint64_t min_size,
				   struct dca_pool_attr *attr);

#endif
