// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * A device that executes the sends of examples/hns. It reads each WQE as late
 * as it can, at the poll, and through the pages that the allocator gave the QP.
 * So a wrong page table, a wrong ATTACH offset or an early free shows as a bad
 * WQE or a wrong digest.
 */
#include "standin.h"

#define OWNER_BIT (1U << 7)
#define SIGNALED_BIT (1U << 8)
#define SGES_IN_WQE 2U

enum region {
	SQ,
	EXT_SGE
};

static uint32_t le32_at(const uint8_t *bytes)
{
	return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 |
	       (uint32_t)bytes[3] << 24;
}

static uint32_t sq_depth(const struct standin_qp *qp)
{
	return qp->shape.region_size[SQ] / STANDIN_WQE_SIZE;
}

static const uint8_t *next_entry(struct standin_qp *qp, enum region region,
				 uint32_t entry_size)
{
	const uint32_t size = qp->shape.region_size[region];
	uint32_t at = qp->cursor[region];

	if (!qp->buffer || at >= size || at % entry_size)
		return NULL;
	qp->cursor[region] = (at + entry_size) % size;
	if (region == EXT_SGE)
		at += qp->shape.region_size[SQ];
	return qp->buffer[at / STANDIN_PAGE_SIZE]->bytes +
	       at % STANDIN_PAGE_SIZE;
}

static bool read_payload(struct standin_qp *qp, const uint8_t *sge)
{
	uint64_t address = le32_at(sge + 8) | (uint64_t)le32_at(sge + 12) << 32;
	uint32_t left = le32_at(sge);
	uint8_t chunk[256];

	while (left) {
		const uint32_t size =
			left < sizeof(chunk) ? left : (uint32_t)sizeof(chunk);

		if (standin_host_read(chunk, address, size))
			return false;
		qp->digest = standin_digest(qp->digest, chunk, size);
		address += size;
		left -= size;
	}
	return true;
}

static bool is_ours(const struct standin_qp *qp, uint32_t header)
{
	const uint32_t qp_num = (header >> 5 & 3) | (header >> 13 & 0x3ffff)
							    << 2;
	const bool even_lap = qp->executed / sq_depth(qp) % 2 == 0;

	return qp_num == qp->qp_num && !!(header & OWNER_BIT) == even_lap;
}

static bool execute(struct standin_qp *qp, bool *signaled)
{
	const uint8_t *wqe = next_entry(qp, SQ, STANDIN_WQE_SIZE);
	uint32_t sges;

	if (!wqe || !is_ours(qp, le32_at(wqe)))
		return false;
	*signaled = le32_at(wqe) & SIGNALED_BIT;
	sges = le32_at(wqe + 4);
	if (sges >
	    SGES_IN_WQE + qp->shape.region_size[EXT_SGE] / STANDIN_SGE_SIZE)
		return false;
	for (size_t i = 0; i < sges; i++) {
		const uint8_t *sge =
			i < SGES_IN_WQE ?
				wqe + 32 + i * STANDIN_SGE_SIZE :
				next_entry(qp, EXT_SGE, STANDIN_SGE_SIZE);

		if (!sge || !read_payload(qp, sge))
			return false;
	}
	return true;
}

void standin_doorbell(struct standin *standin, struct standin_qp *qp,
		      uint32_t head)
{
	qp->posted += (head - qp->posted) % (2 * sq_depth(qp));
	if (qp->posted != qp->executed && !standin_linked(&qp->running))
		standin_move_last(&standin->running, &qp->running);
}

int standin_poll(struct standin *standin, struct standin_cqe *cqe)
{
	while (standin_linked(&standin->running)) {
		struct standin_qp *qp = standin_container(
			standin->running.next, struct standin_qp, running);
		uint32_t status = STANDIN_CQE_OK;
		bool signaled = false;

		if (qp->state == STANDIN_ERR) {
			status = STANDIN_CQE_FLUSHED;
		} else if (qp->state != STANDIN_RTS ||
			   !execute(qp, &signaled)) {
			status = STANDIN_CQE_BAD_WQE;
			standin_modify_qp(standin, qp, STANDIN_ERR);
		}
		*cqe = (struct standin_cqe){
			.qp_num = qp->qp_num,
			.wqe_index = qp->executed++ % sq_depth(qp),
			.status = status,
			.digest = qp->digest,
		};
		standin_unlink(&qp->running);
		if (qp->executed != qp->posted)
			standin_move_last(&standin->running, &qp->running);
		if (signaled || status != STANDIN_CQE_OK)
			return 0;
	}
	return -EAGAIN;
}
