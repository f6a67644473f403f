// SPDX-License-Identifier: BSD-2-Clause
/* The mock device itself: registration, planned failures, clock and counts. */
#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "device.h"

int dca__mock_enter(struct mock_device *device, enum dca_mock_op op)
{
	struct mock_failure *failure = &device->failures[op];

	pthread_mutex_lock(&device->lock);
	device->stats.calls[op]++;
	if (!failure->count)
		return 0;
	if (failure->calls_before) {
		failure->calls_before--;
		return 0;
	}
	failure->count--;
	return failure->error;
}

int dca__mock_fault(struct mock_device *device, const char *what)
{
	struct dca_mock_stats *stats = &device->stats;

	stats->faults++;
	(void)snprintf(stats->last_fault, sizeof(stats->last_fault), "%s",
		       what);
	return -EFAULT;
}

/* Ranges that overlap are equal, so one tree finds addresses and clashes. */
static int compare_ranges(const void *left, const void *right)
{
	const struct mock_mem *a = left;
	const struct mock_mem *b = right;
	uintptr_t a_start = (uintptr_t)a->addr;
	uintptr_t b_start = (uintptr_t)b->addr;

	if (a_start < b_start)
		return b_start - a_start < a->length ? 0 : -1;
	return a_start - b_start < b->length ? 0 : 1;
}

struct mock_mem *dca__mock_find_mem(struct mock_device *device, void *addr)
{
	const struct mock_mem byte = { .addr = addr, .length = 1 };
	struct mock_mem **found = tfind(&byte, &device->mems, compare_ranges);

	return found ? *found : NULL;
}

static bool is_mapped(void *addr)
{
	unsigned char resident;

	return !mincore(addr, 1, &resident) || errno != ENOMEM;
}

static int add_mem(struct mock_device *device, struct dca_mem *mem)
{
	size_t pages = mem->length / DCA_PAGE_SIZE;
	size_t stack = mock_places_pages(device) ? pages * sizeof(uint32_t) : 0;
	uint32_t page_size = device->attr.page_size;
	struct dca_mock_stats *stats = &device->stats;
	struct mock_mem *record, **node;

	if (page_size < DCA_PAGE_SIZE)
		page_size = DCA_PAGE_SIZE;
	if (!pages || ((uintptr_t)mem->addr | mem->length) % page_size ||
	    !is_mapped(mem->addr))
		return dca__mock_fault(device, "mem is not whole mapped pages");

	record = calloc(1, sizeof(*record) + stack);
	if (!record)
		return -ENOMEM;
	record->addr = mem->addr;
	record->length = mem->length;
	node = tsearch(record, &device->mems, compare_ranges);
	if (!node || *node != record) {
		free(record);
		return node ? dca__mock_fault(device, "mems overlap") : -ENOMEM;
	}

	record->key = mem->key;
	record->lkey = ++device->last_lkey;
	mem->lkey = record->lkey;
	mem->handle = record->lkey;
	if (mock_places_pages(device))
		dca__mock_offer_mem(device, record);

	stats->mems++;
	stats->pinned_bytes += mem->length;
	if (stats->peak_bytes < stats->pinned_bytes)
		stats->peak_bytes = stats->pinned_bytes;
	return 0;
}

static int mock_reg_mem(void *priv, struct dca_mem *mem)
{
	struct mock_device *device = priv;
	const struct dca_mock_attr *attr = &device->attr;
	int ret = dca__mock_enter(device, DCA_MOCK_OP_REG);
	uint64_t pinned = device->stats.pinned_bytes;
	uint64_t mems = device->stats.mems;

	if (ret)
		return mock_leave(device, ret);
	if ((!attr->max_mems || mems < attr->max_mems) &&
	    (!attr->max_pinned_bytes ||
	     mem->length <= attr->max_pinned_bytes - pinned))
		return mock_leave(device, add_mem(device, mem));

	pthread_mutex_unlock(&device->lock);
	dca_mem_log(mem, DCA_LOG_WARNING,
		    "mock: no room for %zu bytes: %" PRIu64
		    " pinned (limit %" PRIu64 ") in %" PRIu64
		    " mems (limit %" PRIu32 ")",
		    mem->length, pinned, attr->max_pinned_bytes, mems,
		    attr->max_mems);
	return -ENOMEM;
}

static int remove_mem(struct mock_device *device, const struct dca_mem *mem)
{
	struct mock_mem *record = dca__mock_find_mem(device, mem->addr);

	if (!record || record->lkey != mem->handle || record->key != mem->key)
		return dca__mock_fault(device, "mem is not registered");
	if (!is_mapped(record->addr))
		return dca__mock_fault(device, "mem unmapped while registered");
	if (mock_places_pages(device) &&
	    !dca__mock_withdraw_mem(device, record))
		return dca__mock_fault(device, "mem deregistered while in use");

	device->stats.mems--;
	device->stats.pinned_bytes -= record->length;
	tdelete(record, &device->mems, compare_ranges);
	free(record);
	return 0;
}

static int mock_dereg_mem(void *priv, const struct dca_mem *mem)
{
	int ret = dca__mock_enter(priv, DCA_MOCK_OP_DEREG);

	return mock_leave(priv, ret ? ret : remove_mem(priv, mem));
}

/* Mems are left after a lost device or a fork, and flushes if none polled. */
static void mock_close(void *priv)
{
	struct mock_device *device = priv;

	list_for_each_safe(node, &device->flushed)
		free(container_of(node, struct mock_request, device_link));
	tdestroy(device->mems, free);
	pthread_cond_destroy(&device->reader_left);
	pthread_mutex_destroy(&device->lock);
	free(device);
}

static const struct dca_backend_ops mock_ops = {
	.struct_size = sizeof(mock_ops),
	.name = "mock",
	.reg_mem = mock_reg_mem,
	.dereg_mem = mock_dereg_mem,
	.close = mock_close,
};

struct mock_device *dca__mock_device(const struct dca_backend *backend)
{
	return dca_backend_priv(backend, &mock_ops);
}

int dca_mock_backend_create(const struct dca_mock_attr *attr,
			    struct dca_backend **backend)
{
	struct dca_backend_ops ops = mock_ops;
	struct dca_mock_attr settings;
	struct mock_device *device;
	int ret;

	ret = dca_struct_read(attr, sizeof(settings), &settings);
	if (ret)
		return ret;
	if (settings.flags & ~DCA_MOCK_PLACES_PAGES)
		return -EINVAL;

	device = calloc(1, sizeof(*device));
	if (!device)
		return -ENOMEM;
	pthread_mutex_init(&device->lock, NULL);
	pthread_cond_init(&device->reader_left, NULL);
	device->attr = settings;
	list_init(&device->queue);
	list_init(&device->flushed);
	list_init(&device->partial_mems);
	list_init(&device->empty_mems);
	list_init(&device->ageing_qps);

	ops.page_size = settings.page_size;
	ops.max_mems = settings.max_mems;
	if (mock_places_pages(device))
		dca__mock_set_placing_ops(&ops);
	ret = dca_backend_create(&ops, device, backend);
	if (ret)
		mock_close(device);
	return ret;
}

int dca_mock_fail(struct dca_backend *backend, enum dca_mock_op op,
		  uint64_t nth, uint64_t count, int error)
{
	struct mock_device *device = dca__mock_device(backend);

	if (!device || (unsigned int)op >= MOCK_OPS || !nth || error >= 0)
		return -EINVAL;

	pthread_mutex_lock(&device->lock);
	device->failures[op] = (struct mock_failure){ nth - 1, count, error };
	return mock_leave(device, 0);
}

int dca_mock_advance(struct dca_backend *backend, uint64_t now_ns)
{
	struct mock_device *device = dca__mock_device(backend);

	if (!device)
		return -EINVAL;

	pthread_mutex_lock(&device->lock);
	if (device->now_ns < now_ns)
		device->now_ns = now_ns;
	dca__mock_age(device);
	return mock_leave(device, 0);
}

int dca_mock_query(struct dca_backend *backend, struct dca_mock_stats *stats)
{
	struct mock_device *device = dca__mock_device(backend);

	if (!device || !stats)
		return -EINVAL;

	pthread_mutex_lock(&device->lock);
	return mock_leave(device, dca_struct_write(&device->stats,
						   sizeof(*stats), stats));
}
