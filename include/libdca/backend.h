/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief What a backend implements, and what it may ask of the core.
 *
 * A backend needs only reg_mem and dereg_mem. Ops return 0 or a negative errno;
 * -ENODEV tells the pool that the device is gone. They run with no lock held,
 * perhaps at once but never for one QP or one mem, and call nothing of the pool
 * but dca_mem_log() and dca_backend_set_room().
 *
 * What is marked experimental serves devices that place pages themselves. It
 * has not run on such hardware, so later releases may add to what it asks of a
 * new backend; one written against this header keeps working.
 */
#ifndef LIBDCA_RDMA_BACKEND_H
#define LIBDCA_RDMA_BACKEND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <libdca/lease.h>
#include <libdca/qp.h>

/** The CPU may not read or write what map_mem supplies, as with GPU memory. */
#define DCA_BACKEND_NO_CPU_ACCESS (1ULL << 0)

/** @brief One mapped and registered range. The core allocates it. */
struct dca_mem {
	uint64_t struct_size; /**< sizeof(struct dca_mem). */
	void *addr; /**< On a system page boundary. */
	size_t length; /**< A whole number of units. */
	uint64_t key; /**< Not 0, no address, and never reused by a backend. */
	uint64_t handle; /**< The backend's own, set by reg_mem. */
	uint32_t lkey; /**< Set by reg_mem, and given out with each slot. */
	uint32_t reserved; /**< Zero. */
};

/** @brief Experimental. The question and answer of an attach. */
struct dca_attachment {
	uint64_t struct_size; /**< sizeof(struct dca_attachment). */
	/** In: byte position of each ring's next slot, within that ring. */
	uint32_t offsets[DCA_RING_COUNT];
	/** Out: pages in the buffer, or 0 if the pool is short. */
	uint32_t pages;
	/** Out: not 0 if these are new pages rather than the QP's last ones. */
	uint32_t is_new;
	/** Out: the bits of @c watch that stay set while the buffer lives. */
	uint32_t watch_mask;
	/**
	 * Out, optional: a word that the device shares. The core reads it
	 * before each claim, until the QP's next detach or stop, or the return
	 * of dca_backend_set_lost().
	 */
	const uint32_t *watch;
	void *reserved; /**< NULL. */
};

/** @brief Experimental. Consecutive pages of a buffer, in one mem. */
struct dca_page_run {
	uint64_t key; /**< dca_mem::key. */
	uint32_t offset; /**< In bytes, from the start of the mem. */
	uint32_t pages; /**< How many. */
};

/** @brief A backend's ops and limits. All but the first four are optional. */
struct dca_backend_ops {
	uint64_t struct_size; /**< sizeof(struct dca_backend_ops). */
	const char *name; /**< Shown in dumps. It is copied. */
	/**
	 * Pin the range, and set its handle and lkey. -EINVAL, -EOPNOTSUPP and
	 * -ENOSYS mean that waiting will not help, and reach claims and leases.
	 * Any other failure reaches them as -ENOMEM.
	 */
	int (*reg_mem)(void *priv, struct dca_mem *mem);
	/** Undo reg_mem. On failure the mem stays mapped and is tried again. */
	int (*dereg_mem)(void *priv, const struct dca_mem *mem);

	/**
	 * Supply the memory: set mem->addr for mem->length bytes. A failure
	 * reaches claims and leases as one of reg_mem does.
	 */
	int (*map_mem)(void *priv, struct dca_mem *mem);
	/** Undo map_mem. Give both or neither. */
	void (*unmap_mem)(void *priv, const struct dca_mem *mem);
	/** Free @p priv, as the backend is destroyed. */
	void (*close)(void *priv);

	/**
	 * Experimental, as are the next four; give all five or none. Have the
	 * device back a QP's whole buffer, and keep it from ageing. @p state is
	 * the QP's own, from dca_placed_qp_create(). -EAGAIN, -EBUSY and -EINTR
	 * are passing, and reach the claim as -EAGAIN.
	 */
	int (*attach)(void *priv, void *state, struct dca_attachment *answer);
	/**
	 * Let the device take a drained QP's pages. @p send_index is the send
	 * head modulo the depth. It returns 0 at once and frees later.
	 */
	int (*detach)(void *priv, void *state, uint32_t send_index);
	/** Find the run of pages that starts at page @p index of the buffer. */
	int (*query)(void *priv, void *state, uint32_t index,
		     struct dca_page_run *run);
	/**
	 * If free bytes exceed @p reserved_size, withdraw an empty mem and give
	 * its key. @p any is a live mem. Returns as dca_pool_shrink() does.
	 */
	int (*shrink)(void *priv, const struct dca_mem *any,
		      uint64_t reserved_size, uint64_t *key);
	/** Let go of a QP at quiesce, or at a reset or destroy without one. */
	void (*stop)(void *priv, void *state);
	void *reserved; /**< NULL. */

	uint64_t unit_size; /**< The default unit. */
	uint32_t page_size; /**< A larger system page to pretend; 2^n bytes. */
	uint32_t max_mems; /**< Most mems in each pool. */
	uint64_t flags; /**< DCA_BACKEND_* flags. */
	/**
	 * Experimental. How long after the latest detach the device frees the
	 * buffers of all; default 1 s. The core leaves it that long.
	 */
	uint64_t free_delay_ns;
	/**
	 * Experimental. Asked just before stop: has the device taken this QP's
	 * buffer from it without freeing the pages, for as long as the pool lives?
	 */
	bool (*is_stranded)(void *priv, void *state);
	void *reserved2; /**< NULL. */
};

/**
 * @brief Create a backend from its ops.
 *
 * Thread-safe. Never blocks. On failure close is not called.
 *
 * @param ops          They are copied.
 * @param priv         Passed to every op.
 * @param[out] backend The new backend.
 * @retval 0           Success.
 * @retval -EINVAL     The name or a needed op is missing, the page size is no
 *                     power of two, or a flag is unknown.
 * @retval -ENOMEM     Out of host memory.
 */
DCA_API int dca_backend_create(const struct dca_backend_ops *ops, void *priv,
			       struct dca_backend **backend);

/**
 * @brief Close and free a backend.
 *
 * No other call may name it meanwhile. Blocks only if its close op does.
 *
 * @param backend Backend to destroy.
 * @retval 0      Success.
 * @retval -EBUSY Pools are left; nothing changed.
 */
DCA_API int dca_backend_destroy(struct dca_backend *backend);

/**
 * @brief Report that the device is gone, as after IBV_EVENT_DEVICE_FATAL.
 *
 * In every pool of the backend, claims then give -ENODEV and each waiter is
 * told. Cancel, complete, reset and destroy still work.
 *
 * Thread-safe, but it counts as a call on each single-threaded pool. Waits for
 * ops that are running, so it is not for use inside an op or a hook.
 *
 * @param backend  Backend of that device.
 * @retval 0       Success.
 * @retval -EINVAL @p backend is NULL.
 */
DCA_API int dca_backend_set_lost(struct dca_backend *backend);

/**
 * @brief Say how many more bytes the system will let the backend pin.
 *
 * Its pools share that out as they do a cap. They still ask the backend for more.
 * Thread-safe, also inside an op. Never blocks.
 *
 * @param backend  Backend that knows.
 * @param bytes    UINT64_MAX, as at first, if there is no limit.
 * @retval 0       Success.
 * @retval -EINVAL @p backend is NULL.
 */
DCA_API int dca_backend_set_room(struct dca_backend *backend, uint64_t bytes);

/**
 * @brief Have a pool destroy its backend as it is destroyed itself.
 *
 * It is for a backend that has no other pool. No other call may name the pool
 * meanwhile. Never blocks.
 *
 * @param pool     The new owner.
 * @retval 0       Success.
 * @retval -EINVAL @p pool is NULL.
 */
DCA_API int dca_pool_adopt_backend(struct dca_pool *pool);

/**
 * @brief Get a backend's private pointer, if the backend is of a given kind.
 *
 * Thread-safe. Never blocks.
 *
 * @param backend Backend to ask. May be NULL.
 * @param ops     Ops of that kind. Their reg_mem tells kinds apart.
 * @return What dca_backend_create() was given, or NULL for another kind.
 */
DCA_API void *dca_backend_priv(const struct dca_backend *backend,
			       const struct dca_backend_ops *ops);

/**
 * @brief Get the backend of a pool.
 *
 * Thread-safe. Never blocks.
 *
 * @param pool Pool to ask.
 * @return Its backend, or NULL if @p pool is NULL.
 */
DCA_API struct dca_backend *dca_pool_backend(const struct dca_pool *pool);

/**
 * @brief Send a line to the log of the pool that owns a mem.
 *
 * For use inside an op. Never waits for the device.
 *
 * @param mem    The very pointer that the op was given.
 * @param level  How much it matters.
 * @param format As for printf(). Lines are cut at 199 bytes.
 */
DCA_API __attribute__((format(printf, 3, 4))) void
dca_mem_log(const struct dca_mem *mem, enum dca_log_level level,
	    const char *format, ...);

/**
 * @brief Take a second lease on a buffer, which is freed when both are put.
 *
 * A backend that exposes a lease keeps the pages out of use this way.
 * Thread-safe. Never waits for the device.
 *
 * @param pool       Pool that it came from.
 * @param id         A lease that is out.
 * @param[out] lease The same buffer under a new id.
 * @param[out] mem   Its mem, with struct_size set. May be NULL.
 * @retval 0         Success.
 * @retval -ESTALE   No such lease is out.
 * @retval -ENOMEM   Out of host memory.
 * @return           Or, for a lease with no buffer yet, what dca_lease_find()
 *                   gives.
 */
DCA_API int dca_lease_share(struct dca_pool *pool, uint64_t id,
			    struct dca_lease *lease, struct dca_mem *mem);

/**
 * @brief Copy in a caller's struct that begins with struct_size.
 *
 * Thread-safe. Never blocks.
 *
 * @param from     The caller's struct, or NULL for all defaults.
 * @param size     Size of the struct as this code knows it.
 * @param[out] to  The copy, with the fields that the caller lacks zeroed.
 * @retval 0       Success.
 * @retval -EINVAL A bad struct_size, or an unknown tail that is not zero.
 */
DCA_API int dca_struct_read(const void *from, size_t size, void *to);

/**
 * @brief Copy out to a caller's struct that begins with struct_size.
 *
 * Thread-safe. Never blocks.
 *
 * @param from     The struct as this code knows it.
 * @param size     Its size.
 * @param[out] to  The caller's struct. Its struct_size stays.
 * @retval 0       Success.
 * @retval -EINVAL A bad struct_size.
 */
DCA_API int dca_struct_write(const void *from, size_t size, void *to);

/**
 * @brief Experimental. Create a QP whose pages the device places.
 *
 * Depths are powers of two, and a slot's position is its seq modulo the depth.
 * The QP is not detached until dca_placed_qp_allow_detach(), and never if it
 * has a receive ring. Thread-safe. Never waits for the device.
 *
 * @param pool         Pool of a backend that places pages.
 * @param attr         Settings.
 * @param state        The backend's record of the QP. The core keeps a copy,
 *                     passes that to the ops and frees it with the QP.
 * @param state_size   Bytes in @p state, at most 4,096.
 * @param[out] qp      The new QP.
 * @retval 0           Success.
 * @retval -EINVAL     A depth is no power of two, or a slot is over a page.
 * @retval -EOPNOTSUPP DIRECT, SPARSE or UNORDERED, or the backend does not
 *                     place pages.
 * @return Or an error of dca_qp_create().
 */
DCA_API int dca_placed_qp_create(struct dca_pool *pool,
				 const struct dca_qp_attr *attr,
				 const void *state, size_t state_size,
				 struct dca_qp **qp);

/**
 * @brief Experimental. Run a function on a placed QP's state, as an op is run.
 *
 * Thread-safe. Waits for an op that is running on this QP.
 *
 * @param qp       QP to work on.
 * @param ops      Ops of the kind of backend that @p call belongs to.
 * @param call     Gets the backend's priv, the QP's state and @p arg.
 * @param arg      Passed on.
 * @retval -EINVAL The QP is not of that kind.
 * @retval -EPIPE  It is quiesced.
 * @retval -ENODEV The device is gone.
 * @return Or what @p call returns.
 */
DCA_API int dca_placed_qp_call(struct dca_qp *qp,
			       const struct dca_backend_ops *ops,
			       int (*call)(void *priv, void *state, void *arg),
			       void *arg);

/**
 * @brief Experimental. Say whether a drained placed QP may be detached.
 *
 * It holds until said again, across resets too. Thread-safe. Never waits for
 * the device.
 *
 * @param qp       A placed QP.
 * @param allow    True if the device cannot free a buffer just re-attached.
 * @retval 0       Success.
 * @retval -EINVAL The QP is not placed.
 */
DCA_API int dca_placed_qp_allow_detach(struct dca_qp *qp, bool allow);

/**
 * @brief Experimental. Look for buffers that the device has dropped.
 *
 * Every other QP of the pool whose watched bits are clear loses its buffer, and
 * its claims give -EPIPE. Call it when the device gives @p qp the bits that
 * another QP was watching. Thread-safe. Never waits for the device.
 *
 * @param qp       A placed QP.
 * @retval 0       Success.
 * @retval -EINVAL The QP is not placed.
 */
DCA_API int dca_placed_qp_audit(struct dca_qp *qp);

#endif
