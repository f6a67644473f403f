/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_wc_read_*(), for an extended CQ that is polled into a struct ibv_wc. */
#ifndef DCA_RUN_CQ_READERS_H
#define DCA_RUN_CQ_READERS_H

#include <infiniband/verbs.h>

/* clang-format off */
#define EACH_CQ_FIELD(apply, arg) \
	apply(arg, enum ibv_wc_opcode, opcode) \
	apply(arg, uint32_t, vendor_err) \
	apply(arg, uint32_t, byte_len) \
	apply(arg, __be32, imm_data) \
	apply(arg, uint32_t, qp_num) \
	apply(arg, uint32_t, src_qp) \
	apply(arg, unsigned int, wc_flags) \
	apply(arg, uint32_t, slid) \
	apply(arg, uint8_t, sl) \
	apply(arg, uint8_t, dlid_path_bits)
/* clang-format on */

#define DEFINE_CQ_READER(current, type, field)         \
	static type read_##field(struct ibv_cq_ex *cq) \
	{                                              \
		return current(cq)->field;             \
	}
#define SET_CQ_READER(cq, type, field) (cq)->read_##field = read_##field;

/* The function @current gives a CQ's struct ibv_wc. */
#define DEFINE_CQ_READERS(current) EACH_CQ_FIELD(DEFINE_CQ_READER, current)
#define SET_CQ_READERS(cq)                       \
	do {                                     \
		EACH_CQ_FIELD(SET_CQ_READER, cq) \
	} while (0)

#endif
