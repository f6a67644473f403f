// SPDX-License-Identifier: BSD-2-Clause
#include <sys/mman.h>

#include "events.h"
#include "records.h"

/* A CQ's records double from the first count, by no more than the second. */
#define FIRST_RECORDS 2U
#define MOST_IN_A_CHUNK 255U

struct chunk {
	struct chunk *next;
	uint32_t count;
	uint32_t cold; /* of those, as a trim counts them */
	_Alignas(16) struct record records[];
};

static size_t chunk_size(uint32_t count)
{
	return sizeof(struct chunk) + count * sizeof(struct record);
}

static bool is_mapped(uint32_t count)
{
	return count >= HEAP_RECORDS;
}

static struct chunk *new_chunk(uint32_t count)
{
	void *pages;

	if (!is_mapped(count))
		return calloc(1, chunk_size(count));
	pages = mmap(NULL, chunk_size(count), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return pages == MAP_FAILED ? NULL : pages;
}

struct ibv_send_wr *dca__records_grow(struct dca_verbs_cq *cq)
{
	uint32_t count =
		min_u32(max_u32(cq->records, FIRST_RECORDS), MOST_IN_A_CHUNK);
	struct chunk *chunk = new_chunk(count);

	if (!chunk)
		return NULL;
	chunk->next = cq->chunks;
	chunk->count = count;
	cq->chunks = chunk;
	cq->records += count;
	while (count--) {
		chunk->records[count].chunk = chunk;
		chunk->records[count].wr.next = cq->spare;
		cq->spare = &chunk->records[count].wr;
	}
	return cq->spare;
}

static void free_chunk(struct dca_verbs_cq *cq, struct chunk **link)
{
	struct chunk *chunk = *link;

	*link = chunk->next;
	cq->records -= chunk->count;
	for (uint32_t i = 0; i < chunk->count; i++)
		free(chunk->records[i].extra);
	if (is_mapped(chunk->count))
		munmap(chunk, chunk_size(chunk->count));
	else
		free(chunk);
}

static bool is_unused(const struct chunk *chunk)
{
	return is_mapped(chunk->count) && chunk->cold == chunk->count;
}

bool dca__records_trim(struct dca_verbs_cq *cq)
{
	bool any_were_used = false;

	if (cq->records <= HEAP_RECORDS)
		return false;
	/* A use overwrites the flags. */
	for (struct ibv_send_wr *wr = cq->spare; wr; wr = wr->next) {
		struct record *record = record_of(wr);

		record->chunk->cold += record->flags == COLD;
		any_were_used |= record->flags != COLD;
		record->flags = COLD;
	}
	for (struct ibv_send_wr **link = &cq->spare; *link;) {
		if (is_unused(record_of(*link)->chunk))
			*link = (*link)->next;
		else
			link = &(*link)->next;
	}
	for (struct chunk **link = &cq->chunks; *link;) {
		if (is_unused(*link)) {
			free_chunk(cq, link);
		} else {
			(*link)->cold = 0;
			link = &(*link)->next;
		}
	}
	return any_were_used;
}

void dca__records_free(struct dca_verbs_cq *cq)
{
	while (cq->chunks)
		free_chunk(cq, &cq->chunks);
}

void *dca__record_extra(struct record *request, size_t size)
{
	if (size > request->extra_size) {
		free(request->extra);
		request->extra = malloc(size);
		request->extra_size = request->extra ? size : 0;
	}
	return request->extra;
}

int dca__record_borrow(struct dca_verbs_qp *qp, struct record *record,
		       uint32_t length)
{
	struct hub *hub = qp->cq->hub;
	struct block *loan;
	int result = OVER_SHARE;

	if (!qp->borrower.held || !will_complete(qp) ||
	    qp->attr.flags & DCA_QP_CONTROL ||
	    dca__is_fair_share(hub->pool, qp->borrower.held, length))
		result = dca__borrow(&qp->borrower, length, &loan);
	/* Each of these loans needs a look at its request, or at its lkey. */
	if (!qp->may_copy || qp->pd_index)
		qp->borrower.bins = NULL;
	if (!result) {
		record_lend(record, loan, length);
		if (qp->pd_index)
			dca_verbs_lkey(hub->pool, record->entries[0].lkey,
				       qp->pd_index, &record->entries[0].lkey);
		/* That has ended its wait in the pool, which sends no event. */
		if (qp->awaited)
			dca__event_give(qp, AWAITS_MEMORY);
		return 0;
	}
	if (result != -EAGAIN && result != -ENOMEM && result != OVER_SHARE)
		return dca__hub_note_error(hub, result);
	if (!dca__hub_can_never_lend(hub, length,
				     qp->attr.flags & DCA_QP_CONTROL,
				     result == -ENOMEM))
		return result == OVER_SHARE ? result : -EAGAIN;
	/* A wait for that much would hold up the line for ever. */
	dca_qp_cancel_wait(qp->borrower.qp);
	dca__event_give(qp, AWAITS_MEMORY);
	return -E2BIG;
}
