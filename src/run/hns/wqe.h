/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Work requests as the device reads them. All fields are little-endian.
 * hns_write_any() can write every request. hns_write_simple() and
 * hns_write_gather() write the usual ones in fewer instructions.
 */
#ifndef DCA_RC_WQE_H
#define DCA_RC_WQE_H

#include <errno.h>
#include <string.h>

#include <infiniband/verbs.h>

#include "doorbell.h"

#define HNS_MAX_MESSAGE (UINT64_C(1) << 31)
#define HNS_SGE_SIZE 16U
#define HNS_SGES_IN_WQE 2U
#define HNS_INLINE_IN_WQE 32U
/* Entries of the SGE ring that this driver lets one request have. */
#define HNS_MAX_EXTENDED 64U

struct hns_sge {
	uint32_t length;
	uint32_t lkey;
	uint64_t addr;
};

struct hns_wqe {
	uint32_t header;
	uint32_t length;
	uint32_t immediate; /* Or the key to invalidate. */
	uint32_t sge_count;
	uint32_t sge_index;
	uint32_t rkey;
	uint64_t remote_addr;
	union {
		struct hns_sge sges[HNS_SGES_IN_WQE];
		uint8_t bytes[HNS_INLINE_IN_WQE];
		struct {
			struct hns_sge result;
			uint64_t operand;
			uint64_t compare;
		} atomic;
	};
};

enum hns_opcode {
	HNS_SEND,
	HNS_SEND_WITH_INV,
	HNS_SEND_WITH_IMM,
	HNS_WRITE,
	HNS_WRITE_WITH_IMM,
	HNS_READ,
	HNS_COMPARE_AND_SWAP,
	HNS_FETCH_AND_ADD,
};

#define HNS_WQE_OWNER (1U << 7)
#define HNS_WQE_SIGNALED (1U << 8)
#define HNS_WQE_STRONG_ORDER (1U << 10)
#define HNS_WQE_SOLICITED (1U << 11)
#define HNS_WQE_INLINE (1U << 12)
#define HNS_SGE_COUNT_SHIFT 24
#define HNS_INLINE_IS_EXTENDED (1U << 31)

/* The most that one request of a QP may carry. */
struct hns_wqe_limits {
	uint32_t sges;
	uint32_t inline_bytes;
};

/* What a request's payload comes to. */
struct hns_payload {
	uint32_t length;
	uint32_t sges; /* Those that are not empty. */
	uint32_t extended; /* Entries of the SGE ring. */
	bool is_inline;
};

/* A request's entries of the SGE ring, which may go on in another page. */
struct hns_extension {
	struct hns_sge *first, *first_end;
	struct hns_sge *rest;
};

/* The opcodes of RC that the device has. Windows and local keys it has not. */
static always_inline bool hns_has_opcode(enum ibv_wr_opcode opcode)
{
	return (unsigned int)opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD ||
	       opcode == IBV_WR_SEND_WITH_INV;
}

/*
 * Whether it is a usual request, and a valid one: one buffer to send, write or
 * read, which if inline fits in the WQE.
 */
static always_inline bool hns_is_simple(const struct ibv_send_wr *wr,
					const struct hns_wqe_limits *limits)
{
	if (wr->num_sge != 1 || (unsigned int)wr->opcode > IBV_WR_RDMA_READ ||
	    !wr->sg_list->length || wr->sg_list->length >= HNS_MAX_MESSAGE)
		return false;
	return !(wr->send_flags & IBV_SEND_INLINE) ||
	       (wr->opcode != IBV_WR_RDMA_READ &&
		wr->sg_list->length <=
			min_u32(limits->inline_bytes, HNS_INLINE_IN_WQE));
}

/* Pages pass between QPs, so each WQE names its own, in these header bits. */
static inline uint32_t hns_header_of_qp(uint32_t qp_num)
{
	return (qp_num & 3) << 5 | (qp_num >> 2 & 0x3ffff) << 13;
}

/* Writes bytes 8 and 20 to 31, and gives the header's opcode. */
static always_inline enum hns_opcode
hns_write_operation(struct hns_wqe *wqe, const struct ibv_send_wr *wr)
{
	enum hns_opcode opcode = HNS_SEND;
	uint32_t immediate = 0, rkey = 0;
	uint64_t remote_addr = 0;

	switch (wr->opcode) {
	case IBV_WR_SEND_WITH_IMM:
		opcode = HNS_SEND_WITH_IMM;
		immediate = be32toh(wr->imm_data);
		break;
	case IBV_WR_SEND_WITH_INV:
		opcode = HNS_SEND_WITH_INV;
		immediate = wr->invalidate_rkey;
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		opcode = HNS_WRITE_WITH_IMM;
		immediate = be32toh(wr->imm_data);
		rkey = wr->wr.rdma.rkey;
		remote_addr = wr->wr.rdma.remote_addr;
		break;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_READ:
		opcode = wr->opcode == IBV_WR_RDMA_READ ? HNS_READ : HNS_WRITE;
		rkey = wr->wr.rdma.rkey;
		remote_addr = wr->wr.rdma.remote_addr;
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		opcode = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ?
				 HNS_COMPARE_AND_SWAP :
				 HNS_FETCH_AND_ADD;
		rkey = wr->wr.atomic.rkey;
		remote_addr = wr->wr.atomic.remote_addr;
		break;
	default:
		break;
	}
	wqe->immediate = htole32(immediate);
	wqe->rkey = htole32(rkey);
	wqe->remote_addr = htole64(remote_addr);
	return opcode;
}

/* The header's bits for a request's send_flags, but for inline. */
static always_inline uint32_t hns_header_of_flags(unsigned int flags)
{
	static const uint16_t bits[] = {
		[IBV_SEND_FENCE] = HNS_WQE_STRONG_ORDER,
		[IBV_SEND_SIGNALED] = HNS_WQE_SIGNALED,
		[IBV_SEND_SIGNALED | IBV_SEND_FENCE] = HNS_WQE_SIGNALED |
						       HNS_WQE_STRONG_ORDER,
		[IBV_SEND_SOLICITED] = HNS_WQE_SOLICITED,
		[IBV_SEND_SOLICITED | IBV_SEND_FENCE] = HNS_WQE_SOLICITED |
							HNS_WQE_STRONG_ORDER,
		[IBV_SEND_SOLICITED | IBV_SEND_SIGNALED] = HNS_WQE_SOLICITED |
							   HNS_WQE_SIGNALED,
		[IBV_SEND_SOLICITED | IBV_SEND_SIGNALED | IBV_SEND_FENCE] =
			HNS_WQE_SOLICITED | HNS_WQE_SIGNALED |
			HNS_WQE_STRONG_ORDER,
	};

	return bits[flags &
		    (IBV_SEND_SOLICITED | IBV_SEND_SIGNALED | IBV_SEND_FENCE)];
}

static always_inline void hns_write_sge(struct hns_sge *to,
					const struct ibv_sge *sge)
{
	to->length = htole32(sge->length);
	to->lkey = htole32(sge->lkey);
	to->addr = htole64(sge->addr);
}

/*
 * Writes all of a WQE but its header, and gives the header's bits that come
 * from the request. @sge_index is the SGE ring's next free entry.
 */
static always_inline uint32_t hns_write_simple(struct hns_wqe *wqe,
					       const struct ibv_send_wr *wr,
					       uint32_t sge_index)
{
	const struct ibv_sge *sge = wr->sg_list;
	const uint32_t header = hns_write_operation(wqe, wr) |
				hns_header_of_flags(wr->send_flags);

	wqe->length = htole32(sge->length);
	wqe->sge_count = htole32(1U << HNS_SGE_COUNT_SHIFT);
	wqe->sge_index = htole32(sge_index);
	if (wr->send_flags & IBV_SEND_INLINE) {
		memcpy(wqe->bytes, (const void *)(uintptr_t)sge->addr,
		       sge->length);
		return header | HNS_WQE_INLINE;
	}
	hns_write_sge(&wqe->sges[0], sge);
	return header;
}

/*
 * The length of a usual gather, and a valid one: two or more buffers to send,
 * write or read, none of them empty or inline. For any other request, 0.
 */
static always_inline uint32_t hns_length_of_gather(
	const struct ibv_send_wr *wr, const struct hns_wqe_limits *limits)
{
	uint64_t length = 0;

	if (wr->num_sge < (int)HNS_SGES_IN_WQE ||
	    (uint32_t)wr->num_sge > limits->sges ||
	    (unsigned int)wr->opcode > IBV_WR_RDMA_READ ||
	    wr->send_flags & IBV_SEND_INLINE)
		return 0;
	for (int i = 0; i < wr->num_sge; i++) {
		if (!wr->sg_list[i].length)
			return 0;
		length += wr->sg_list[i].length;
	}
	return length <= HNS_MAX_MESSAGE ? (uint32_t)length : 0;
}

/* As hns_write_simple(). SGEs beyond the WQE's own go to @extension. */
static always_inline uint32_t hns_write_gather(struct hns_wqe *wqe,
					       const struct ibv_send_wr *wr,
					       uint32_t sge_index,
					       uint32_t length,
					       struct hns_sge *extension)
{
	const struct ibv_sge *sge = wr->sg_list, *end = sge + wr->num_sge;

	wqe->length = htole32(length);
	wqe->sge_count = htole32((uint32_t)wr->num_sge << HNS_SGE_COUNT_SHIFT);
	wqe->sge_index = htole32(sge_index);
	hns_write_sge(&wqe->sges[0], sge++);
	hns_write_sge(&wqe->sges[1], sge++);
	while (sge != end)
		hns_write_sge(extension++, sge++);
	return hns_write_operation(wqe, wr) |
	       hns_header_of_flags(wr->send_flags);
}

/* These copy a request's inline data: to one place, or to the SGE ring. */
void dca__rc_pack(uint8_t *to, const struct ibv_send_wr *wr);
void dca__rc_pack_extended(const struct hns_extension *extension,
			   uint32_t length, const struct ibv_send_wr *wr);

static always_inline bool hns_is_atomic(const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
	       wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* Checks a request. Gives -EOPNOTSUPP for its opcode, or -EINVAL. */
static always_inline int hns_measure(const struct ibv_send_wr *wr,
				     const struct hns_wqe_limits *limits,
				     struct hns_payload *payload)
{
	const bool is_inline = wr->send_flags & IBV_SEND_INLINE;
	uint32_t sges = 0, extended = 0;
	uint64_t length = 0;

	if (!hns_has_opcode(wr->opcode))
		return -EOPNOTSUPP;
	if ((uint32_t)wr->num_sge > limits->sges)
		return -EINVAL;
	for (int i = 0; i < wr->num_sge; i++) {
		length += wr->sg_list[i].length;
		sges += wr->sg_list[i].length != 0;
	}

	if (hns_is_atomic(wr)) {
		if (is_inline || sges != 1 || length != sizeof(uint64_t))
			return -EINVAL;
	} else if (is_inline) {
		if (wr->opcode == IBV_WR_RDMA_READ ||
		    length > limits->inline_bytes)
			return -EINVAL;
		if (length > HNS_INLINE_IN_WQE)
			extended = ((uint32_t)length - 1) / HNS_SGE_SIZE + 1;
	} else {
		if (length > HNS_MAX_MESSAGE)
			return -EINVAL;
		if (sges > HNS_SGES_IN_WQE)
			extended = sges - HNS_SGES_IN_WQE;
	}
	*payload = (struct hns_payload){ (uint32_t)length, sges, extended,
					 is_inline };
	return 0;
}

/* Fills @to up to @end with the next SGEs that are not empty. */
static always_inline const struct ibv_sge *
hns_write_sges(struct hns_sge *to, const struct hns_sge *end,
	       const struct ibv_sge *sge)
{
	for (; to != end; sge++) {
		if (sge->length)
			hns_write_sge(to++, sge);
	}
	return sge;
}

static always_inline void
hns_write_sge_list(struct hns_wqe *wqe, const struct ibv_sge *sge,
		   const struct hns_payload *payload,
		   const struct hns_extension *extension)
{
	sge = hns_write_sges(wqe->sges,
			     wqe->sges + (payload->sges - payload->extended),
			     sge);
	sge = hns_write_sges(extension->first, extension->first_end, sge);
	if (extension->rest)
		hns_write_sges(
			extension->rest,
			extension->rest + payload->extended -
				(extension->first_end - extension->first),
			sge);
}

static always_inline void hns_write_operands(struct hns_wqe *wqe,
					     const struct ibv_send_wr *wr)
{
	const bool swaps = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;

	wqe->atomic.operand =
		htole64(swaps ? wr->wr.atomic.swap : wr->wr.atomic.compare_add);
	wqe->atomic.compare = htole64(swaps ? wr->wr.atomic.compare_add : 0);
}

/* As hns_write_simple(), for any request. @extension starts at @sge_index. */
static always_inline uint32_t
hns_write_any(struct hns_wqe *wqe, const struct ibv_send_wr *wr,
	      uint32_t sge_index, const struct hns_payload *payload,
	      const struct hns_extension *extension)
{
	uint32_t count = payload->sges;

	if (!payload->is_inline) {
		hns_write_sge_list(wqe, wr->sg_list, payload, extension);
		if (hns_is_atomic(wr))
			hns_write_operands(wqe, wr);
	} else if (!payload->extended) {
		dca__rc_pack(wqe->bytes, wr);
	} else {
		dca__rc_pack_extended(extension, payload->length, wr);
		count = payload->extended;
		sge_index |= HNS_INLINE_IS_EXTENDED;
	}
	wqe->length = htole32(payload->length);
	wqe->sge_count = htole32(count << HNS_SGE_COUNT_SHIFT);
	wqe->sge_index = htole32(sge_index);
	return hns_write_operation(wqe, wr) |
	       hns_header_of_flags(wr->send_flags) |
	       (payload->is_inline ? HNS_WQE_INLINE : 0);
}

/* The device may run a WQE as soon as it has its header, before any doorbell. */
static always_inline void hns_commit(struct hns_wqe *wqe, uint32_t header)
{
	dma_write_barrier();
	__atomic_store_n(&wqe->header, htole32(header), __ATOMIC_RELAXED);
}

/* Fills a receive WQE of @room SGEs, which is no fewer than @wr has. */
void dca__rc_write_receive(struct hns_sge *wqe, uint32_t room,
			   const struct ibv_recv_wr *wr);

#endif
