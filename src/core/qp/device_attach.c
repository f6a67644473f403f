// SPDX-License-Identifier: BSD-2-Clause
/* Having the device attach a QP, and learning which pages it chose. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "device_placer.h"
#include "supply.h"

#define MAX_GROWTHS 4U
/* Other threads' growths are tried too, but not for ever. */
#define MAX_ATTACHES 16U

static int op_failed(struct qp_set *set, const char *op, int ret)
{
	if (ret == -EAGAIN || ret == -EBUSY || ret == -EINTR) {
		set->device->stats.refused_backend++;
		set->device->stats.backend_error = ret;
		return -EAGAIN;
	}
	ret = dca__op_failed(set->device, op, ret);
	return ret == -ENOBUFS ? -ENOMEM : ret;
}

static int send_attach(struct dca_qp *qp, struct dca_attachment *answer)
{
	const struct layout *layout = qp_layout(qp);
	struct qp_set *set = set_of(layout->store);
	int ret = dca__device_check(set->device);

	if (ret)
		return ret;
	*answer = (struct dca_attachment){ .struct_size = sizeof(*answer) };
	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		const struct ring_geometry *geometry = &layout->rings[ring];
		uint32_t head = qp_cursor(qp, ring)->head;

		answer->offsets[ring] =
			slot_offset(geometry, head & (geometry->depth - 1)) -
			geometry->offset;
	}

	dca__op_begin(set->device);
	ret = set->device->backend->ops.attach(set->device->backend->priv,
					       qp_placed(qp)->state, answer);
	dca__op_end(set->device);
	return ret ? op_failed(set, "attach", ret) : 0;
}

/* What is free to the core may not be to the device yet, so at least one page is missing. */
static int report_shortage(const struct request *request,
			   struct shortage *shortage)
{
	uint64_t missing = sub_or_zero(request->pages,
				       request->set->heap->mems.free_pages);

	*shortage = (struct shortage){ max_u64(missing, 1), 1, false };
	return NO_PAGES;
}

/* The device is short. Gives NO_PAGES if growing again makes sense. */
static int handle_shortage(struct request *request, struct shortage *shortage)
{
	struct qp_set *set = request->set;

	/* Waiting cannot help if what is stranded leaves too little of the cap. */
	if (request->pages + set->device->stats.stranded_bytes / DCA_PAGE_SIZE >
	    set->device->config.cap_pages)
		return -E2BIG;
	if (set->device_placer.fruitless_growths >= MAX_GROWTHS) {
		set->device->stats.refused_backoff++;
		return -ENOMEM;
	}
	/* Other QPs took the new mems, so growing works: let the caller retry. */
	if (request->growths == MAX_GROWTHS ||
	    request->attaches == MAX_ATTACHES)
		return refuse(&set->device->stats.refused_turn);
	return report_shortage(request, shortage);
}

static bool run_is_free(const struct mem *mem, uint32_t first, uint32_t pages)
{
	return dca__pagemap_run(&mem->map, first, pages) == pages;
}

/* Gives the mem if the run can be true, and otherwise NULL. */
static struct mem *check_run(struct qp_set *set, const struct dca_page_run *run,
			     uint64_t most)
{
	struct mem *mem = dca__mem_find(set->heap, run->key);
	uint32_t first = run->offset / DCA_PAGE_SIZE;

	if (!mem || (mem->state != MEM_LIVE && mem->state != MEM_PENDING) ||
	    run->offset % DCA_PAGE_SIZE || first >= mem->map.pages ||
	    !run->pages || run->pages > most ||
	    run->pages > mem->map.pages - first)
		return NULL;
	if (!run_is_free(mem, first, run->pages))
		dca__placer_audit(set, NULL);
	return run_is_free(mem, first, run->pages) ? mem : NULL;
}

static int read_page_table(struct dca_qp *qp, struct extents *extents)
{
	const struct layout *layout = qp_layout(qp);
	struct qp_set *set = set_of(layout->store);
	struct dca_page_run run;
	struct mem *mem;
	int ret;

	for (uint32_t page = 0; page < layout->pages; page += run.pages) {
		if (set->device->lost)
			return -ENODEV;
		run = (struct dca_page_run){ 0 };
		dca__op_begin(set->device);
		ret = set->device->backend->ops.query(
			set->device->backend->priv, qp_placed(qp)->state, page,
			&run);
		dca__op_end(set->device);
		if (ret)
			return op_failed(set, "query", ret);

		mem = check_run(set, &run, layout->pages - page);
		if (!mem) {
			device_log(set->device, DCA_LOG_ERROR,
				   "page %" PRIu32
				   " of a buffer cannot start %" PRIu32
				   " pages at byte %" PRIu32 " of mem %" PRIu64,
				   page, run.pages, run.offset, run.key);
			return dca__op_failed(set->device, "query", -EPROTO);
		}
		if (dca__extents_take(extents, mem, run.offset / DCA_PAGE_SIZE,
				      run.pages, USE_RINGS))
			return -ENOMEM;
	}
	return set->device->lost ? -ENODEV : 0;
}

static void scrub(const struct extents *extents)
{
	for (uint32_t i = 0; i < extents->count; i++)
		memset(extents->items[i].addr, 0,
		       (size_t)bytes_in(extents->items[i].pages));
}

static int fill_buffer(struct dca_qp *qp, struct buffer *buffer,
		       const struct dca_attachment *answer)
{
	struct placed *placed = qp_placed(qp);
	struct qp_set *set = qp_set(qp);
	struct extents extents = { 0 };
	int ret;

	/* Upkeep must now watch for this QP to go idle, and then detach it. */
	set->device->upkeep_wanted |= !set->device_placer.sampling;
	set->device_placer.sampling = true;
	list_move_tail(&set->device_placer.attached, &placed->node);
	placed->seen_drained = false;
	placed->unscrubbed |= answer->is_new != 0;
	set->device_placer.fruitless_growths = 0;

	if (answer->pages != buffer->layout->pages) {
		device_log(set->device, DCA_LOG_ERROR,
			   "the device attached %" PRIu32
			   " pages, not %" PRIu64,
			   answer->pages, buffer->layout->pages);
		return dca__op_failed(set->device, "attach", -EPROTO);
	}
	ret = read_page_table(qp, &extents);
	if (ret)
		dca__extents_undo(&extents);
	else
		dca__buffer_fill(buffer, &extents);
	free(extents.items);
	if (ret)
		return ret;

	if (placed->unscrubbed && pool_flag(set->device, DCA_POOL_SCRUB))
		scrub(&buffer->extents);
	placed->unscrubbed = false;
	dca__buffer_watch(buffer, answer->watch, answer->watch_mask);
	buffer->is_placed = true;
	return 0;
}

static bool is_over_cap(const struct request *request,
			struct shortage *shortage)
{
	*shortage = (struct shortage){ NO_MEM_HELPS, 1, true };
	return request->pages >
	       dca__account_room(request->set->heap, request->account);
}

int dca__placed_grant(struct request *request, struct shortage *shortage)
{
	struct heap *heap = request->set->heap;

	if (is_over_cap(request, shortage))
		return NO_PAGES;
	if (request->pages > heap_spare_pages(heap))
		return report_shortage(request, shortage);
	dca__account_charge(heap, request->account, request->pages);
	return 0;
}

/* If the pool cannot grow, a waiter's turn depends on the free pages. */
static bool takes_pages_of_a_turn(const struct request *request)
{
	const struct qp_set *set = request->set;

	return set->queue.turns && !waiter_has_turn(qp_waiter(request->qp)) &&
	       !dca__heap_grows_freely(set->heap) &&
	       request->pages > heap_spare_pages(set->heap);
}

static int ask_device(struct request *request, struct buffer *buffer,
		      struct shortage *shortage)
{
	const struct resizer *resizer = &request->set->heap->resizer;
	struct dca_attachment answer;
	uint64_t mems_added;

	/* A mem that came while the device was being asked may be enough. */
	do {
		int ret;

		mems_added = resizer->mems_added;
		request->attaches++;
		ret = send_attach(request->qp, &answer);
		if (ret)
			return ret;
		if (answer.pages)
			return fill_buffer(request->qp, buffer, &answer);
	} while (resizer->mems_added != mems_added &&
		 request->attaches < MAX_ATTACHES);
	return handle_shortage(request, shortage);
}

static int take_from_device(struct request *request, struct shortage *shortage)
{
	struct dca_qp *qp = request->qp;
	struct heap *heap = request->set->heap;
	struct buffer *buffer;
	int ret;

	if (is_over_cap(request, shortage))
		return NO_PAGES;
	if (takes_pages_of_a_turn(request))
		return refuse(&heap->device->stats.refused_turn);
	buffer = dca__buffer_new(qp_layout(qp));
	if (!buffer)
		return -ENOMEM;
	/* Charged first, as other claims are admitted during the ops. */
	dca__account_charge(heap, request->account, request->pages);
	request->set->device_placer.attaching++;
	ret = ask_device(request, buffer, shortage);
	request->set->device_placer.attaching--;
	if (ret) {
		dca__account_refund(heap, request->account, request->pages);
		dca__buffer_free(buffer);
		return heap->device->lost ? -ENODEV : ret;
	}
	heap_note_peak(heap);
	request->buffer = buffer;
	return 0;
}

int dca__placed_attach(struct request *request)
{
	struct qp_set *set = request->set;
	bool *busy = &qp_placed(request->qp)->busy;
	int ret;

	request->take = take_from_device;
	dca__job_begin(set->device, busy);
	do {
		uint32_t growths = request->growths;

		ret = dca__supply(request);
		set->device_placer.fruitless_growths +=
			request->growths - growths;
	} while (ret == LOOK_AGAIN);
	dca__job_end(set->device, busy);
	set->device_placer.pressed |= ret == -ENOMEM || request->hit_limit;
	return ret;
}
