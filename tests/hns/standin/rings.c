// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * A QP's rings: their sizes, and the decoding and checking of send WQEs.
 * docs/hns-datapath.md gives the formats.
 */
#include "standin.h"

#define MIN_WQES 64U
#define MIN_EXT_SGES 256U
#define SGES_IN_WQE 2U
#define BYTES_IN_WQE 32U
#define ATOMIC_SIZE 8U

/* In the first word of a WQE. */
#define OPCODE_MASK 0x1fU
#define OWNER_BIT (1U << 7)
#define SIGNALED_BIT (1U << 8)
#define SOLICITED_BIT (1U << 11)
#define INLINE_BIT (1U << 12)
#define DIRECT_BIT (1U << 31)
/* In the fourth and fifth. */
#define LOW_24_BITS 0xffffffU
#define INLINE_IN_RING_BIT (1U << 31)

static uint32_t larger(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

/* The least power of two that holds @count, from @least up; 0 stays 0. */
static uint32_t entries_for(uint32_t count, uint32_t least)
{
	while (least < count)
		least *= 2;
	return count ? least : 0;
}

static uint32_t whole_pages(uint32_t size)
{
	return (size + STANDIN_PAGE_SIZE - 1) & ~(STANDIN_PAGE_SIZE - 1);
}

int standin_derive_shape(struct standin_caps *caps, bool exsge,
			 struct standin_qp_request *shape)
{
	uint32_t each = larger(caps->send_sges, SGES_IN_WQE) - SGES_IN_WQE;

	if (caps->send_wqes > STANDIN_MAX_WQES ||
	    caps->recv_wqes > STANDIN_MAX_WQES ||
	    larger(caps->send_sges, caps->recv_sges) > STANDIN_MAX_SGES)
		return -EINVAL;
	caps->send_wqes = entries_for(larger(caps->send_wqes, 1), MIN_WQES);
	caps->recv_wqes = entries_for(caps->recv_wqes, MIN_WQES);
	caps->recv_sges = caps->recv_wqes ?
				  entries_for(larger(caps->recv_sges, 1), 1) :
				  0;
	caps->inline_size = caps->inline_size < STANDIN_MAX_INLINE ?
				    entries_for(caps->inline_size, 1) :
				    STANDIN_MAX_INLINE;
	if (exsge) {
		if (caps->inline_size > BYTES_IN_WQE)
			each = larger(each,
				      caps->inline_size / STANDIN_SGE_SIZE);
		each = entries_for(each, 1);
		caps->inline_size =
			larger(larger(caps->inline_size, BYTES_IN_WQE),
			       each * STANDIN_SGE_SIZE);
	}

	*shape = (struct standin_qp_request){ 0 };
	shape->region_size[STANDIN_SQ] = caps->send_wqes * STANDIN_WQE_SIZE;
	shape->region_size[STANDIN_EXT_SGE] =
		entries_for(caps->send_wqes * each, MIN_EXT_SGES) *
		STANDIN_SGE_SIZE;
	shape->region_size[STANDIN_RQ] = whole_pages(
		caps->recv_wqes * caps->recv_sges * STANDIN_SGE_SIZE);
	return 0;
}

uint32_t standin_sq_depth(const struct standin_qp *qp)
{
	return qp->shape.region_size[STANDIN_SQ] / STANDIN_WQE_SIZE;
}

const uint8_t *standin_entry(const struct standin_qp *qp,
			     enum standin_region region, uint32_t offset)
{
	for (unsigned int before = 0; before < region; before++)
		offset += qp->shape.region_size[before];
	if (qp->own_buffer)
		return qp->own_buffer + offset;
	if (!qp->buffer)
		return NULL;
	return qp->buffer[offset / STANDIN_PAGE_SIZE]->bytes +
	       offset % STANDIN_PAGE_SIZE;
}

static uint32_t le32_at(const uint8_t *bytes)
{
	return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 |
	       (uint32_t)bytes[3] << 24;
}

static uint64_t le64_at(const uint8_t *bytes)
{
	return le32_at(bytes) | (uint64_t)le32_at(bytes + 4) << 32;
}

struct standin_sge standin_read_sge(const uint8_t *entry)
{
	return (struct standin_sge){ .length = le32_at(entry),
				     .key = le32_at(entry + 4),
				     .address = le64_at(entry + 8) };
}

void standin_doorbell(struct standin *standin, struct standin_qp *qp,
		      uint32_t head)
{
	const uint32_t depth = standin_sq_depth(qp);
	const uint32_t waiting = (head - qp->executed) % (2 * depth);

	if (qp->state < STANDIN_RTS)
		standin_host_fault(standin, "a doorbell before RTS");
	else if (waiting > depth || waiting < qp->posted - qp->executed)
		standin_host_fault(standin,
				   "a doorbell's head is out of range");
	else
		qp->posted = qp->executed + waiting;
}

/* Whether ATTACH, if it came since the ring was last read, gave this offset. */
static bool resumes_at(struct standin_qp *qp, enum standin_region region,
		       uint32_t offset)
{
	const uint32_t told = qp->resume_at[region];

	qp->resume_at[region] = STANDIN_NO_OFFSET;
	return told == STANDIN_NO_OFFSET || told == offset;
}

/* These, down to decode(), return NULL or what is wrong. */
static const char *check_dca_fields(const struct standin_qp *qp,
				    const uint8_t *entry)
{
	const uint32_t header = le32_at(entry);
	const uint32_t high_bits = header >> 13 & 0x3ffff;
	const bool even_lap = qp->executed / standin_sq_depth(qp) % 2 == 0;

	if ((high_bits << 2 | (header >> 5 & 3)) != qp->qp_num)
		return "a WQE has another QP's number";
	if (!!(header & OWNER_BIT) != even_lap)
		return "a WQE has the wrong owner bit";
	if (header & DIRECT_BIT || le32_at(entry + 12) & LOW_24_BITS)
		return "a WQE has stale bits";
	return NULL;
}

static const char *check_ext_entries(struct standin_qp *qp, uint32_t first,
				     uint32_t count)
{
	const uint32_t depth =
		qp->shape.region_size[STANDIN_EXT_SGE] / STANDIN_SGE_SIZE;

	if (count > depth || first >= depth)
		return "a WQE reaches beyond the SGE ring";
	if (!resumes_at(qp, STANDIN_EXT_SGE, first * STANDIN_SGE_SIZE))
		return "ATTACH gave the wrong SGE offset";
	return NULL;
}

static const uint8_t *ext_entry(const struct standin_qp *qp, uint32_t index)
{
	return standin_entry(qp, STANDIN_EXT_SGE,
			     index * STANDIN_SGE_SIZE %
				     qp->shape.region_size[STANDIN_EXT_SGE]);
}

static const char *read_inline(struct standin_qp *qp, const uint8_t *entry,
			       struct standin_wqe *wqe)
{
	const bool in_ring = le32_at(entry + 16) & INLINE_IN_RING_BIT;
	const uint32_t first = le32_at(entry + 16) & LOW_24_BITS;
	const uint32_t length = wqe->remote.length;

	if (wqe->opcode >= STANDIN_READ)
		return "a read or atomic is inline";
	if (length > (in_ring ? STANDIN_MAX_INLINE : BYTES_IN_WQE))
		return "inline data is too long";
	if (in_ring) {
		const char *wrong = check_ext_entries(qp, first, entry[15]);

		if (wrong)
			return wrong;
		if (entry[15] !=
		    (length + STANDIN_SGE_SIZE - 1) / STANDIN_SGE_SIZE)
			return "inline data has the wrong count of entries";
	}
	for (uint32_t i = 0; i < length; i++)
		wqe->inline_bytes[i] =
			in_ring ? ext_entry(qp, first + i / STANDIN_SGE_SIZE)
					  [i % STANDIN_SGE_SIZE] :
				  entry[32 + i];
	return NULL;
}

static const char *read_gather(struct standin_qp *qp, const uint8_t *entry,
			       struct standin_wqe *wqe)
{
	const uint32_t first = le32_at(entry + 16) & LOW_24_BITS;
	uint64_t length = 0;

	wqe->sge_count = entry[15];
	if (wqe->sge_count > STANDIN_MAX_SGES)
		return "a WQE has too many SGEs";
	if (wqe->sge_count > SGES_IN_WQE) {
		const char *wrong = check_ext_entries(
			qp, first, wqe->sge_count - SGES_IN_WQE);

		if (wrong)
			return wrong;
	}
	for (uint32_t i = 0; i < wqe->sge_count; i++) {
		wqe->sges[i] = standin_read_sge(
			i < SGES_IN_WQE ?
				entry + 32 + (size_t)i * STANDIN_SGE_SIZE :
				ext_entry(qp, first + i - SGES_IN_WQE));
		if (!wqe->sges[i].length)
			return "a WQE has an empty SGE";
		length += wqe->sges[i].length;
	}
	if (wqe->opcode >= STANDIN_COMPARE_SWAP &&
	    (wqe->sge_count != 1 || length != ATOMIC_SIZE))
		return "an atomic is not one SGE of 8 bytes";
	return length == wqe->remote.length ? NULL :
					      "a WQE's length is not its SGEs'";
}

static const char *decode(struct standin_qp *qp, struct standin_wqe *wqe)
{
	const uint32_t offset =
		qp->executed % standin_sq_depth(qp) * STANDIN_WQE_SIZE;
	const uint8_t *entry = standin_entry(qp, STANDIN_SQ, offset);
	const char *wrong;
	uint32_t header;

	if (!entry)
		return "a send on a QP that has no pages";
	if (!resumes_at(qp, STANDIN_SQ, offset))
		return "ATTACH gave the wrong SQ offset";
	/* Stock libhns gets the owner bit wrong at the ring's last entry. */
	wrong = qp->own_buffer ? NULL : check_dca_fields(qp, entry);
	if (wrong)
		return wrong;
	header = le32_at(entry);
	if ((header & OPCODE_MASK) > STANDIN_FETCH_ADD)
		return "a WQE has an unknown opcode";

	wqe->opcode = (enum standin_opcode)(header & OPCODE_MASK);
	wqe->signaled = header & SIGNALED_BIT;
	wqe->solicited = header & SOLICITED_BIT;
	wqe->is_inline = header & INLINE_BIT;
	wqe->immediate = le32_at(entry + 8);
	wqe->sge_count = 0;
	wqe->remote = (struct standin_sge){ .length = le32_at(entry + 4),
					    .key = le32_at(entry + 20),
					    .address = le64_at(entry + 24) };
	wqe->swap_or_add = le64_at(entry + 48);
	wqe->compare = le64_at(entry + 56);
	return wqe->is_inline ? read_inline(qp, entry, wqe) :
				read_gather(qp, entry, wqe);
}

bool standin_read_wqe(struct standin *standin, struct standin_qp *qp,
		      struct standin_wqe *wqe)
{
	const char *wrong = decode(qp, wqe);

	if (wrong)
		standin_host_fault(standin, wrong);
	return !wrong;
}

uint32_t standin_retire_wqe(struct standin_qp *qp,
			    enum standin_cqe_status status)
{
	if (status != STANDIN_CQE_OK && status != STANDIN_CQE_GENERAL)
		qp->halted = true;
	return qp->executed++ % standin_sq_depth(qp);
}
