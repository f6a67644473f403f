// SPDX-License-Identifier: BSD-2-Clause
/* The mode in which the mock chooses pages itself, and ages them away. */
#include <errno.h>
#include <stdlib.h>

#include "device.h"

#define AGEING_NS 1000000000ULL
#define WATCH_ATTACHED 1U

static uint32_t mem_pages(const struct mock_mem *mem)
{
	return (uint32_t)(mem->length / DCA_PAGE_SIZE);
}

static void unlist_mem(struct mock_device *device, struct mock_mem *mem)
{
	if (list_empty(&mem->link))
		return;
	list_remove(&mem->link);
	device->free_pages -= mem->free_count;
}

static void list_mem(struct mock_device *device, struct mock_mem *mem)
{
	if (!mem->free_count)
		return;
	if (mem->free_count == mem_pages(mem))
		list_add(&device->empty_mems, &mem->link);
	else
		list_add(&device->partial_mems, &mem->link);
	device->free_pages += mem->free_count;
}

void dca__mock_offer_mem(struct mock_device *device, struct mock_mem *mem)
{
	list_init(&mem->link);
	for (uint32_t page = mem_pages(mem); page--;)
		mem->free_pages[mem->free_count++] = page;
	list_mem(device, mem);
}

bool dca__mock_withdraw_mem(struct mock_device *device, struct mock_mem *mem)
{
	if (mem->free_count != mem_pages(mem))
		return false;
	unlist_mem(device, mem);
	return true;
}

static struct mock_page take_page(struct mock_device *device)
{
	struct list *mems = list_empty(&device->partial_mems) ?
				    &device->empty_mems :
				    &device->partial_mems;
	struct mock_page page = { .mem = list_first(mems, struct mock_mem,
						    link) };

	unlist_mem(device, page.mem);
	page.number = page.mem->free_pages[--page.mem->free_count];
	list_mem(device, page.mem);
	device->stats.placed_bytes += DCA_PAGE_SIZE;
	return page;
}

static void give_page(struct mock_device *device, struct mock_page page)
{
	unlist_mem(device, page.mem);
	page.mem->free_pages[page.mem->free_count++] = page.number;
	list_mem(device, page.mem);
	device->stats.placed_bytes -= DCA_PAGE_SIZE;
}

static uint32_t ring_pages(const struct dca_ring_attr *ring)
{
	if (!ring->depth)
		return 0;
	return (ring->depth - 1) / (DCA_PAGE_SIZE / ring->slot_size) + 1;
}

/* With MOCK_RINGS, the pages of the whole buffer. */
static uint32_t pages_before(const struct dca_mock_qp *qp, unsigned int ring)
{
	uint32_t pages = 0;

	while (ring--)
		pages += ring_pages(&qp->rings[ring]);
	return pages;
}

void *dca__mock_placed_slot(const struct dca_mock_qp *qp, enum dca_ring ring,
			    uint32_t seq)
{
	const struct dca_ring_attr *shape = &qp->rings[ring];
	uint32_t position, per_page;
	struct mock_page page;

	if (!qp->pages || !shape->depth)
		return NULL;
	position = seq % shape->depth;
	per_page = DCA_PAGE_SIZE / shape->slot_size;
	page = qp->pages[pages_before(qp, ring) + position / per_page];
	return page.mem->addr + (size_t)page.number * DCA_PAGE_SIZE +
	       (size_t)(position % per_page) * shape->slot_size;
}

void dca__mock_drop_buffer(struct dca_mock_qp *qp)
{
	list_remove(&qp->ageing_link);
	if (!qp->pages)
		return;
	__atomic_store_n(&qp->watch, 0, __ATOMIC_RELEASE);
	for (uint32_t i = pages_before(qp, MOCK_RINGS); i--;)
		give_page(qp->device, qp->pages[i]);
	free(qp->pages);
	qp->pages = NULL;
}

void dca__mock_age(struct mock_device *device)
{
	if (device->now_ns - device->timer_start_ns < AGEING_NS)
		return;
	device->timer_start_ns = device->now_ns;
	list_for_each_safe(node, &device->ageing_qps) {
		struct dca_mock_qp *qp =
			container_of(node, struct dca_mock_qp, ageing_link);

		if (list_empty(&qp->requests))
			dca__mock_drop_buffer(qp);
	}
}

static struct dca_mock_qp *state_qp(void *state)
{
	return *(struct dca_mock_qp **)state;
}

static int attach_qp(struct dca_mock_qp *qp, struct dca_attachment *answer)
{
	uint32_t pages = pages_before(qp, MOCK_RINGS);

	for (unsigned int ring = 0; ring < MOCK_RINGS; ring++) {
		uint32_t size = ring_pages(&qp->rings[ring]) * DCA_PAGE_SIZE;

		if (size && answer->offsets[ring] >= size)
			return dca__mock_fault(qp->device,
					       "offset is outside its ring");
	}

	qp->stopped = false;
	list_remove(&qp->ageing_link);
	answer->pages = 0;
	answer->is_new = 0;
	if (!qp->pages) {
		if (!pages || qp->device->free_pages < pages)
			return 0;
		qp->pages = calloc(pages, sizeof(*qp->pages));
		if (!qp->pages)
			return -ENOMEM;
		for (uint32_t i = 0; i < pages; i++)
			qp->pages[i] = take_page(qp->device);
		__atomic_store_n(&qp->watch, WATCH_ATTACHED, __ATOMIC_RELEASE);
		answer->is_new = 1;
	}
	answer->pages = pages;
	answer->watch = &qp->watch;
	answer->watch_mask = WATCH_ATTACHED;
	return 0;
}

static int mock_attach(void *priv, void *state, struct dca_attachment *answer)
{
	int ret = dca__mock_enter(priv, DCA_MOCK_OP_ATTACH);

	return mock_leave(priv, ret ? ret : attach_qp(state_qp(state), answer));
}

static int detach_qp(struct dca_mock_qp *qp, uint32_t send_index)
{
	struct mock_device *device = qp->device;

	if (qp->stopped)
		return dca__mock_fault(device, "detach of a quiesced QP");
	if (qp->rings[DCA_RING_RECV].depth)
		return dca__mock_fault(device, "detach with a receive ring");
	if (send_index && send_index >= qp->rings[DCA_RING_SEND].depth)
		return dca__mock_fault(device, "index is outside its ring");

	if (list_empty(&qp->ageing_link))
		list_add(&device->ageing_qps, &qp->ageing_link);
	device->timer_start_ns = device->now_ns;
	return 0;
}

static int mock_detach(void *priv, void *state, uint32_t send_index)
{
	int ret = dca__mock_enter(priv, DCA_MOCK_OP_DETACH);

	return mock_leave(priv,
			  ret ? ret : detach_qp(state_qp(state), send_index));
}

static int find_run(struct dca_mock_qp *qp, uint32_t index,
		    struct dca_page_run *run)
{
	uint32_t pages = pages_before(qp, MOCK_RINGS);
	const struct mock_page *first;
	uint32_t count = 1;

	if (qp->stopped)
		return dca__mock_fault(qp->device, "query of a quiesced QP");
	if (!qp->pages || index >= pages)
		return -ENOMEM;

	first = &qp->pages[index];
	while (index + count < pages && first[count].mem == first->mem &&
	       first[count].number == first->number + count)
		count++;
	run->key = first->mem->key;
	run->offset = first->number * DCA_PAGE_SIZE;
	run->pages = count;
	return 0;
}

static int mock_query(void *priv, void *state, uint32_t index,
		      struct dca_page_run *run)
{
	int ret = dca__mock_enter(priv, DCA_MOCK_OP_QUERY);

	return mock_leave(priv,
			  ret ? ret : find_run(state_qp(state), index, run));
}

static int withdraw_empty(struct mock_device *device, const struct dca_mem *any,
			  uint64_t reserved_size, uint64_t *key)
{
	const struct mock_mem *named = dca__mock_find_mem(device, any->addr);
	struct mock_mem *mem;

	if (!named || named->key != any->key)
		return dca__mock_fault(device, "shrink through a dead mem");
	if (list_empty(&device->empty_mems) ||
	    device->free_pages * DCA_PAGE_SIZE <= reserved_size)
		return 0;
	mem = list_first(&device->empty_mems, struct mock_mem, link);
	unlist_mem(device, mem);
	*key = mem->key;
	return list_empty(&device->empty_mems) ? 1 : 2;
}

static int mock_shrink(void *priv, const struct dca_mem *any,
		       uint64_t reserved_size, uint64_t *key)
{
	int ret = dca__mock_enter(priv, DCA_MOCK_OP_SHRINK);

	if (!ret)
		ret = withdraw_empty(priv, any, reserved_size, key);
	return mock_leave(priv, ret);
}

static void mock_stop(void *priv, void *state)
{
	struct mock_device *device = priv;

	pthread_mutex_lock(&device->lock);
	state_qp(state)->stopped = true;
	pthread_mutex_unlock(&device->lock);
}

void dca__mock_set_placing_ops(struct dca_backend_ops *ops)
{
	ops->attach = mock_attach;
	ops->detach = mock_detach;
	ops->query = mock_query;
	ops->shrink = mock_shrink;
	ops->stop = mock_stop;
}
