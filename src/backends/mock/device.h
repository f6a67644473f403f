/* SPDX-License-Identifier: BSD-2-Clause */
/* The mock device's records. One lock guards them all. */
#ifndef DCA_MOCK_DEVICE_H
#define DCA_MOCK_DEVICE_H

#include <pthread.h>

#include <libdca/backend.h>
#include <libdca/mock.h>

#include "../../common/list.h"

#define MOCK_OPS (DCA_MOCK_OP_POST + 1)
#define MOCK_RINGS (DCA_RING_RECV + 1)

struct mock_mem {
	char *addr;
	size_t length;
	uint64_t key;
	uint32_t lkey;

	/* The rest serves a device that places pages. */
	struct list link; /* On no list while full, or withdrawn by shrink. */
	uint32_t free_count;
	uint32_t free_pages[]; /* A stack of page numbers. */
};

struct mock_page {
	struct mock_mem *mem;
	uint32_t number;
};

struct mock_request {
	struct list device_link;
	struct list qp_link;
	struct dca_mock_qp *qp; /* NULL once flushed. */
	struct dca_mock_completion completion;
	struct dca_slot slot; /* addr is NULL if it has none. */
	uint64_t posted_ns;
	bool signaled;
	char data[]; /* What the slot held when it was posted. */
};

struct dca_mock_qp {
	struct mock_device *device;
	struct dca_qp *qp;
	struct list requests;
	uint32_t readers; /* Threads that are asking the core about it. */
	bool stalled; /* Its requests are then not on the device's queue. */

	/* The rest serves a device that places pages. */
	bool stopped;
	uint32_t watch; /* The core reads it without our lock. */
	struct dca_ring_attr rings[MOCK_RINGS];
	struct mock_page *pages; /* NULL unless attached. */
	struct list ageing_link;
};

struct mock_failure {
	uint64_t calls_before;
	uint64_t count;
	int error;
};

struct mock_device {
	pthread_mutex_t lock;
	pthread_cond_t reader_left;
	struct dca_mock_attr attr;
	struct dca_mock_stats stats;
	struct mock_failure failures[MOCK_OPS];
	uint64_t now_ns;
	void *mems; /* A tsearch() tree, by address. */
	uint32_t last_lkey;
	struct list queue;
	struct list flushed;

	/* The rest serves a device that places pages. */
	struct list partial_mems, empty_mems;
	uint64_t free_pages; /* In those two lists. */
	struct list ageing_qps;
	uint64_t timer_start_ns;
};

static inline bool mock_places_pages(const struct mock_device *device)
{
	return device->attr.flags & DCA_MOCK_PLACES_PAGES;
}

/* NULL unless the backend is a mock. */
struct mock_device *dca__mock_device(const struct dca_backend *backend);
void dca__mock_set_placing_ops(struct dca_backend_ops *ops);

/* Takes the lock, counts a call and returns the failure planned for it. */
int dca__mock_enter(struct mock_device *device, enum dca_mock_op op);

static inline int mock_leave(struct mock_device *device, int ret)
{
	pthread_mutex_unlock(&device->lock);
	return ret;
}

/* The rest need the lock. */

/* Records a fault and returns -EFAULT. */
int dca__mock_fault(struct mock_device *device, const char *what);
struct mock_mem *dca__mock_find_mem(struct mock_device *device, void *addr);

void dca__mock_offer_mem(struct mock_device *device, struct mock_mem *mem);
/* Fails, changing nothing, if a QP has a page of the mem. */
bool dca__mock_withdraw_mem(struct mock_device *device, struct mock_mem *mem);
/* Where the device's own page table puts a slot; NULL if it is detached. */
void *dca__mock_placed_slot(const struct dca_mock_qp *qp, enum dca_ring ring,
			    uint32_t seq);
void dca__mock_drop_buffer(struct dca_mock_qp *qp);
void dca__mock_age(struct mock_device *device);

#endif
