// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "cqe.h"
#include "wqe.h"

#define OPCODE_MASK 0x1fU
/* The one failure that leaves its QP running. */
#define STATUS_GENERAL 0x23U

enum receive_opcode {
	RECEIVED_WRITE_WITH_IMM,
	RECEIVED_SEND,
	RECEIVED_SEND_WITH_IMM,
	RECEIVED_SEND_WITH_INV,
};

static enum ibv_wc_status failure_of(uint32_t status)
{
	static const uint8_t known[] = {
		[0x01] = IBV_WC_LOC_LEN_ERR,
		[0x02] = IBV_WC_LOC_QP_OP_ERR,
		[0x04] = IBV_WC_LOC_PROT_ERR,
		[0x05] = IBV_WC_WR_FLUSH_ERR,
		[0x06] = IBV_WC_MW_BIND_ERR,
		[0x10] = IBV_WC_BAD_RESP_ERR,
		[0x11] = IBV_WC_LOC_ACCESS_ERR,
		[0x12] = IBV_WC_REM_INV_REQ_ERR,
		[0x13] = IBV_WC_REM_ACCESS_ERR,
		[0x14] = IBV_WC_REM_OP_ERR,
		[0x15] = IBV_WC_RETRY_EXC_ERR,
		[0x16] = IBV_WC_RNR_RETRY_EXC_ERR,
		[0x22] = IBV_WC_REM_ABORT_ERR,
		[0x24] = IBV_WC_REM_INV_RD_REQ_ERR,
	};

	return status < sizeof(known) && known[status] ? known[status] :
							 IBV_WC_GENERAL_ERR;
}

/* These two give false for an opcode that no RC request has. */
static bool read_send(uint32_t opcode, struct ibv_wc *wc)
{
	static const uint8_t known[] = {
		[HNS_SEND] = IBV_WC_SEND,
		[HNS_SEND_WITH_INV] = IBV_WC_SEND,
		[HNS_SEND_WITH_IMM] = IBV_WC_SEND,
		[HNS_WRITE] = IBV_WC_RDMA_WRITE,
		[HNS_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[HNS_READ] = IBV_WC_RDMA_READ,
		[HNS_COMPARE_AND_SWAP] = IBV_WC_COMP_SWAP,
		[HNS_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
	};

	if (opcode >= sizeof(known))
		return false;
	wc->opcode = known[opcode];
	if (opcode == HNS_SEND_WITH_IMM || opcode == HNS_WRITE_WITH_IMM)
		wc->wc_flags = IBV_WC_WITH_IMM;
	return true;
}

static bool read_receive(uint32_t opcode, const struct hns_cqe *cqe,
			 struct ibv_wc *wc)
{
	const uint32_t remote = le32toh(cqe->remote_qp);

	wc->src_qp = remote & HNS_QP_NUM_MASK;
	wc->sl = remote >> 24 & 7;
	wc->opcode = opcode == RECEIVED_WRITE_WITH_IMM ?
			     IBV_WC_RECV_RDMA_WITH_IMM :
			     IBV_WC_RECV;
	switch (opcode) {
	case RECEIVED_SEND:
		return true;
	case RECEIVED_WRITE_WITH_IMM:
	case RECEIVED_SEND_WITH_IMM:
		wc->wc_flags = IBV_WC_WITH_IMM;
		wc->imm_data = htobe32(le32toh(cqe->immediate));
		return true;
	case RECEIVED_SEND_WITH_INV:
		wc->wc_flags = IBV_WC_WITH_INV;
		wc->invalidated_rkey = le32toh(cqe->immediate);
		return true;
	default:
		return false;
	}
}

bool dca__rc_read_cqe(const struct hns_cqe *cqe, struct ibv_wc *wc)
{
	const uint32_t header = le32toh(cqe->header);
	const uint32_t opcode = header & OPCODE_MASK;
	const uint32_t status = header >> 8 & 0xff;

	*wc = (struct ibv_wc){ .qp_num = hns_cqe_qp_num(cqe) };
	if (unlikely(status)) {
		wc->status = failure_of(status);
		wc->vendor_err = le32toh(cqe->local_qp) >> 24;
		wc->opcode = hns_cqe_is_receive(cqe) ? IBV_WC_RECV :
						       IBV_WC_SEND;
		return status != STATUS_GENERAL;
	}
	wc->byte_len = le32toh(cqe->byte_count);
	if (!(hns_cqe_is_receive(cqe) ? read_receive(opcode, cqe, wc) :
					read_send(opcode, wc)))
		wc->status = IBV_WC_GENERAL_ERR;
	return false;
}

void dca__rc_move_cqe(struct hns_cqe *to, const struct hns_cqe *from,
		      size_t size)
{
	const uint32_t owner_bit = htole32(HNS_CQE_OWNER);
	const uint32_t owner = to->header & owner_bit;

	memcpy(to, from, size);
	to->header = (to->header & ~owner_bit) | owner;
}
