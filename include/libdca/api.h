/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief What every libdca header shares: linkage, handles and limits.
 *
 * Unless they say otherwise, functions return 0 or a negative errno, leave their
 * outputs alone on failure, and give -EINVAL for a NULL handle or output.
 *
 * A struct that begins with @c struct_size may grow. Set that field to the
 * struct's @c sizeof; zero in any other field means its default. A shorter
 * struct works. A longer input works if its unknown tail is zero, and a longer
 * output has its tail zeroed. A size under 8 or over 4,096 is -EINVAL.
 */
#ifndef LIBDCA_RDMA_API_H
#define LIBDCA_RDMA_API_H

/** Marks an exported function, with C linkage under C++. */
#ifdef __cplusplus
#define DCA_API extern "C" __attribute__((visibility("default")))
#elif defined(__has_attribute) && !defined(__clang__)
/* Skipping the PLT stub saves a jump on every send. */
#define DCA_API __attribute__((visibility("default"), noplt))
#else
#define DCA_API __attribute__((visibility("default")))
#endif

/** Bytes in a device page. The system page may be larger. */
#define DCA_PAGE_SIZE 4096U
/** Most slots in one ring. */
#define DCA_MAX_DEPTH (1U << 20)
/** Most bytes in one QP's whole buffer. */
#define DCA_MAX_BUFFER_SIZE (1ULL << 30)
/** Most bytes in one unit, one mem, one lease or one sparse slot. */
#define DCA_MAX_MEM_SIZE (1ULL << 31)
/** Most QPs in one pool. */
#define DCA_MAX_QPS (1U << 24)
/** Largest QP number. */
#define DCA_MAX_QP_NUM 0xffffffU

/** Carries out a pool's decisions on a device. */
struct dca_backend;
/** Registered memory that QPs and leases share. */
struct dca_pool;
/** The rings of one queue pair. */
struct dca_qp;
/** A layer that is built on a pool. */
struct dca_service;

/** How much a log message matters. */
enum dca_log_level {
	DCA_LOG_ERROR, /**< The device is lost or gave a wrong answer. */
	DCA_LOG_WARNING, /**< Something was refused or fell back. */
	DCA_LOG_DEBUG, /**< A mem came or went. */
};

#endif
