/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief Seeing inside a pool: statistics, the state of a QP, and dumps.
 */
#ifndef LIBDCA_RDMA_STATS_H
#define LIBDCA_RDMA_STATS_H

#include <stdint.h>
#include <stdio.h>

#include <libdca/qp.h>

/**
 * @brief A pool's figures.
 *
 * Registered bytes are the sum of attached, leased, free and stale bytes.
 */
struct dca_pool_stats {
	uint64_t struct_size; /**< sizeof(struct dca_pool_stats). */
	uint64_t unit_size; /**< The unit, as rounded. */
	uint64_t idle_ns; /**< As in force. */
	uint64_t registered_bytes; /**< Pinned now. */
	uint64_t peak_bytes; /**< The most ever pinned. */
	uint64_t attached_bytes; /**< Pages that QPs hold. */
	uint64_t leased_bytes; /**< Pages that hold a lease. */
	uint64_t free_bytes; /**< Pages that nobody holds. */
	uint64_t stale_bytes; /**< Free pages of stale mems. */
	uint64_t hugetlb_bytes; /**< Registered from hugetlb pages. */
	uint64_t thp_bytes; /**< Advised to be transparent huge pages. */
	uint64_t mems; /**< Stale ones too. */
	uint64_t stale_mems; /**< Awaiting another deregistration. */
	uint64_t qps; /**< All QPs. */
	uint64_t idle_qps; /**< QPs that hold no memory. */
	uint64_t attached_qps; /**< QPs that hold some. */
	uint64_t waiting_qps; /**< Queued, or given a turn not yet used. */
	uint64_t quiesced_qps; /**< Quiesced and not yet reset. */
	uint64_t dests; /**< Destinations that have a QP. */
	uint64_t leases; /**< Leases out. */
	uint64_t growths; /**< Mems registered. */
	uint64_t shrinks; /**< Mems deregistered. */
	uint64_t refused_cap; /**< -EAGAIN: the cap or control reserve. */
	uint64_t refused_dest; /**< -EAGAIN: a destination's cap. */
	uint64_t refused_mems; /**< -EAGAIN: the limit on mems. */
	uint64_t refused_deferred; /**< -EAGAIN: growth is deferred. */
	uint64_t refused_turn; /**< -EAGAIN: a waiter comes first. */
	uint64_t refused_map; /**< -ENOMEM: mapping failed. */
	uint64_t refused_backend; /**< A backend op failed. */
	uint64_t refused_backoff; /**< -ENOMEM: not tried again so soon. */
	uint64_t longest_wait_ns; /**< From dca_qp_wait() to its turn. */
	uint64_t slowest_reg_ns; /**< The longest registration. */
	int32_t backend_error; /**< Its last failure, negative; or 0. */
	uint32_t device_lost; /**< 1 once the device is gone. */
	/** The most bytes ever attached, leased or cached for reuse at once. */
	uint64_t peak_used_bytes;
	/** How long an empty mem stays: @c idle_ns, or up to 8 times that. */
	uint64_t linger_ns;
	/** Mems that serve nothing new, so that they can be released. */
	uint64_t emptying_mems;
	/** Leases that wait. They count among @c leases too. */
	uint64_t waiting_leases;
	/** Of the free bytes, those that the device has lost for good. */
	uint64_t stranded_bytes;
	uint64_t stranded_qps; /**< QPs that it lost them from. */
};

#define DCA_QP_STATE_ATTACHED (1U << 0) /**< It holds memory. */
#define DCA_QP_STATE_HELD (1U << 1) /**< By dca_qp_attach(). */
#define DCA_QP_STATE_WAITING (1U << 2) /**< Queued, or its turn is unused. */
#define DCA_QP_STATE_QUIESCED (1U << 3) /**< Claims give -EPIPE. */

/** dca_qp_info::dest_index of a QP with no destination. */
#define DCA_NO_DEST UINT32_MAX

/** @brief The state of one QP. */
struct dca_qp_info {
	uint64_t struct_size; /**< sizeof(struct dca_qp_info). */
	uint64_t buffer_size; /**< Bytes in the whole buffer. */
	uint64_t attached_bytes; /**< Bytes that it holds, as whole pages. */
	uint64_t base_addr; /**< Of an attached DCA_QP_DIRECT buffer; or 0. */
	uint32_t claimed[DCA_RING_COUNT]; /**< Slots claimed, by dca_ring. */
	uint32_t state; /**< DCA_QP_STATE_ATTACHED and the like. */
	uint32_t qp_num; /**< As created. */
	uint32_t dest_index; /**< dca_dest_info::index, or DCA_NO_DEST. */
	/** What it holds, exactly: sparse QPs share pages with one another. */
	uint64_t charged_bytes;
};

/** @brief One destination. */
struct dca_dest_info {
	uint64_t struct_size; /**< sizeof(struct dca_dest_info). */
	uint64_t attached_bytes; /**< Bytes that its QPs hold. */
	uint32_t qps; /**< QPs that name it. */
	/** Its own while it has a QP; below the most GIDs ever live at once. */
	uint32_t index;
};

/** The form of a dump. */
enum dca_dump_format {
	DCA_DUMP_TEXT, /**< Lines for a person to read. */
	DCA_DUMP_JSON, /**< One JSON object. */
};

/**
 * @brief Read a pool's statistics.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param pool       Pool to ask.
 * @param[out] stats With its struct_size set.
 * @retval 0         Success.
 * @retval -EINVAL   A bad struct_size.
 */
DCA_API int dca_pool_query(struct dca_pool *pool, struct dca_pool_stats *stats);

/**
 * @brief Read the state of a QP.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param qp        QP to ask.
 * @param[out] info With its struct_size set.
 * @retval 0        Success.
 * @retval -EINVAL  A bad struct_size.
 */
DCA_API int dca_qp_query(struct dca_qp *qp, struct dca_qp_info *info);

/**
 * @brief Look a destination up, in constant time.
 *
 * Thread-safe. Never waits for the device.
 *
 * @param pool      Pool to ask.
 * @param gid       DCA_GID_SIZE bytes.
 * @param[out] info With its struct_size set.
 * @retval 0        Success.
 * @retval -ENOENT  No QP names that GID.
 * @retval -EINVAL  A bad struct_size.
 */
DCA_API int dca_pool_query_dest(struct dca_pool *pool, const uint8_t *gid,
				struct dca_dest_info *info);

/**
 * @brief Write out a pool's statistics, mems, QPs, leases, peers and waiters.
 *
 * Its connections are the wrapped QPs that hold memory or await a completion.
 *
 * Thread-safe. It holds the pool's lock for one record at a time, so beside other
 * threads the records are not all of one moment.
 *
 * @param pool     Pool to show.
 * @param format   Text or JSON.
 * @param out      Where to write.
 * @retval 0       Success.
 * @retval -EINVAL An unknown format.
 * @retval -ENOMEM Out of host memory; nothing was written.
 * @retval -EIO    Writing failed.
 */
DCA_API int dca_pool_dump(struct dca_pool *pool, enum dca_dump_format format,
			  FILE *out);

#endif
