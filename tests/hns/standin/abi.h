/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the stand-in device shows to user space. The DCA numbers are written out
 * apart from the backend's, so that a slip in either shows.
 */
#ifndef STANDIN_ABI_H
#define STANDIN_ABI_H

#ifdef __KERNEL__
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

#define STANDIN_PAGE_SIZE 4096U
#define STANDIN_NO_DCAN 0xffffffffU
#define STANDIN_NEW_BUFFER 1U
#define STANDIN_CAP_ATTACH (1U << 4)
#define STANDIN_CAP_DETACH (1U << 6)

#define STANDIN_OBJECT_MEM 0x1000
#define STANDIN_FIRST_METHOD 0x1000
#define STANDIN_ATTR_HANDLE 0x1000

/* Counted from STANDIN_FIRST_METHOD. */
enum standin_method {
	STANDIN_REG,
	STANDIN_DEREG,
	STANDIN_SHRINK,
	STANDIN_ATTACH,
	STANDIN_DETACH,
	STANDIN_QUERY,
	STANDIN_METHODS,
};

/* The rest is the stand-in's own, and no part of the hns protocol. */

#define STANDIN_OBJECT_HARDWARE 0x1001
#define STANDIN_METHOD_DOORBELL 0x1000
#define STANDIN_METHOD_POLL 0x1001
#define STANDIN_ATTR_HEAD 0x1001
#define STANDIN_ATTR_CQE 0x1001

/* The values of enum ib_qp_state. */
enum standin_state {
	STANDIN_RESET = 0,
	STANDIN_INIT = 1,
	STANDIN_RTR = 2,
	STANDIN_RTS = 3,
	STANDIN_ERR = 6,
};

struct standin_context_request {
	uint32_t status_qps;
	uint32_t reserved;
};

struct standin_context_reply {
	uint32_t status_qps;
	uint32_t status_size;
};

struct standin_qp_request {
	uint32_t region_size[3]; /* SQ, extended SGE, RQ; whole pages. */
	uint32_t direct;
};

struct standin_qp_reply {
	uint64_t cap_flags;
};

struct standin_modify_reply {
	uint32_t dcan;
	uint32_t reserved;
};

enum standin_cqe_status {
	STANDIN_CQE_OK,
	STANDIN_CQE_FLUSHED,
	STANDIN_CQE_BAD_WQE,
};

struct standin_cqe {
	uint32_t qp_num;
	uint32_t wqe_index;
	uint32_t status;
	uint32_t digest; /* Of every payload byte since the QP's last RESET. */
};

#define STANDIN_EMPTY_DIGEST 2166136261U

/* FNV-1a. */
static inline uint32_t standin_digest(uint32_t digest, const uint8_t *bytes,
				      size_t count)
{
	while (count--)
		digest = (digest ^ *bytes++) * 16777619U;
	return digest;
}

#endif
