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
#define STANDIN_CAP_RQ_RECORD (1U << 0)
#define STANDIN_CAP_SQ_RECORD (1U << 1)
#define STANDIN_CAP_OWNER (1U << 2)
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

/* The values of enum ib_qp_state. */
enum standin_state {
	STANDIN_RESET = 0,
	STANDIN_INIT = 1,
	STANDIN_RTR = 2,
	STANDIN_RTS = 3,
	STANDIN_ERR = 6,
};

enum standin_cqe_status {
	STANDIN_CQE_OK = 0x00,
	STANDIN_CQE_LOCAL_LENGTH = 0x01,
	STANDIN_CQE_BAD_WQE = 0x02,
	STANDIN_CQE_LOCAL_PROTECTION = 0x04,
	STANDIN_CQE_FLUSHED = 0x05,
	STANDIN_CQE_REMOTE_INVALID = 0x12,
	STANDIN_CQE_REMOTE_ACCESS = 0x13,
	STANDIN_CQE_REMOTE_OPERATION = 0x14,
	STANDIN_CQE_NO_ANSWER = 0x15,
	STANDIN_CQE_NO_RECEIVE = 0x16,
	STANDIN_CQE_GENERAL = 0x23, /* The one error that a QP survives. */
};

/* What a QP is asked to hold, as in struct ibv_qp_cap. */
struct standin_caps {
	uint32_t send_wqes;
	uint32_t send_sges;
	uint32_t inline_size;
	uint32_t recv_wqes; /* 0 with an SRQ. */
	uint32_t recv_sges;
};

/* The buffer that the kernel works out from those. */
struct standin_qp_request {
	uint32_t region_size[3]; /* SQ, extended SGE, RQ; whole pages. */
	uint32_t direct;
};

#endif
