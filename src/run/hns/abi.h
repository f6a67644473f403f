/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The hns kernel driver's part of each command, in native byte order. No
 * installed header has DCA's fields; docs/hns-datapath.md describes them.
 */
#ifndef DCA_RC_ABI_H
#define DCA_RC_ABI_H

#include <stdint.h>

#define HNS_CONFIG_EXSGE (1U << 0)
#define HNS_CONFIG_DCA (1U << 3)
#define HNS_COMP_STATUS_AREA (1U << 0)

struct hns_context_request {
	uint32_t config;
	uint32_t comp;
	uint32_t dca_max_qps;
	uint32_t reserved;
};

#define HNS_2021_CAP_DCA (1ULL << 15)
#define HNS_2021_STATUS_PAGE 256U

struct hns_context_request_2021 {
	uint32_t comp;
	uint32_t dca_max_qps;
};

struct hns_context_reply {
	uint32_t qp_tab_size;
	uint32_t cqe_size;
	uint32_t srq_tab_size;
	uint32_t reserved;
	union {
		struct {
			uint32_t config;
			uint32_t max_inline;
			uint8_t unused[8];
			uint32_t dca_qps;
			uint32_t dca_mmap_size;
			uint64_t dca_key;
			uint64_t reset_key;
		} later;
		struct {
			uint64_t cap_flags;
			uint32_t dca_qps;
			uint32_t dca_mmap_size;
		} of_2021;
	};
};

/* In the flags of a CQ's reply, and of an SRQ's request and reply. */
#define HNS_HAS_RECORD (1U << 0)

struct hns_cq_request {
	uint64_t buffer;
	uint64_t record;
	uint32_t cqe_size;
	uint32_t reserved;
};

struct hns_cq_reply {
	uint64_t cqn;
	uint64_t flags;
};

struct hns_srq_request {
	uint64_t buffer;
	uint64_t record;
	uint64_t index_queue;
	uint32_t flags;
	uint32_t reserved;
};

struct hns_srq_reply {
	uint32_t srqn;
	uint32_t flags;
};

struct hns_qp_request {
	uint64_t buffer; /* 0 asks for DCA. */
	uint64_t rq_record;
	uint8_t log2_sq_depth;
	uint8_t log2_sq_stride;
	uint8_t reserved[6];
	uint64_t sq_record;
};

#define HNS_QP_RQ_RECORD (1ULL << 0)
#define HNS_QP_SQ_RECORD (1ULL << 1)
#define HNS_QP_DCA (1ULL << 4)
#define HNS_QP_MAY_DETACH (1ULL << 6)

struct hns_qp_reply {
	uint64_t cap_flags;
	uint64_t direct_key;
};

#define HNS_TC_MODE_DSCP 1
#define HNS_DCAN_NONE UINT32_MAX

union hns_modify_reply {
	struct {
		uint8_t tc_mode;
		uint8_t priority;
		uint8_t reserved[6];
		uint32_t dcan;
		uint32_t reserved2;
	} later;
	struct {
		uint32_t dcan;
	} of_2021;
};

#endif
