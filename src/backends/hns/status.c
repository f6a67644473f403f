// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>

#include "status.h"

#define QPS_PER_BYTE 4

struct hns_dcan {
	const struct hns_bits *owner;
	bool locked; /* By us, rather than by the kernel. */
};

/*
 * The kernel numbers bits within native 64-bit words. Working on the right
 * half of one needs no 64-bit atomics on a 32-bit machine.
 */
static uint32_t word_of(uint32_t dcan)
{
	return (dcan / 32) ^ (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
}

static uint32_t mask_of(uint32_t dcan)
{
	return 1U << (dcan % 32);
}

static bool is_set(const uint32_t *half, uint32_t dcan)
{
	return __atomic_load_n(&half[word_of(dcan)], __ATOMIC_ACQUIRE) &
	       mask_of(dcan);
}

int dca__hns_status_init(struct hns_status *status,
			 const struct dca_hns_attr *attr)
{
	const uint64_t size = attr->status_size;
	uint64_t qps = attr->status_qps;
	uint32_t *words = attr->status;

	if (!words != !size || (uintptr_t)words % sizeof(uint64_t) ||
	    size % (2 * sizeof(uint64_t)) || size > UINT32_MAX)
		return -EINVAL;
	if (!qps)
		qps = size * QPS_PER_BYTE;
	if (qps > size * QPS_PER_BYTE || qps > DCA_MAX_QPS)
		return -EINVAL;

	*status = (struct hns_status){ .mutex = PTHREAD_MUTEX_INITIALIZER };
	if (!words)
		return 0;
	status->dcans = calloc((size_t)qps, sizeof(*status->dcans));
	if (!status->dcans)
		return -ENOMEM;
	status->attached_half = words;
	status->lock_half = words + size / 2 / sizeof(*words);
	status->qps = (uint32_t)qps;
	return 0;
}

void dca__hns_status_fini(struct hns_status *status)
{
	pthread_mutex_destroy(&status->mutex);
	free(status->dcans);
}

/* Returns the dcan's record with the mutex held, or NULL if it is not ours. */
static struct hns_dcan *enter(struct hns_status *status,
			      const struct hns_bits *bits)
{
	if (bits->dcan == HNS_NO_DCAN)
		return NULL;
	pthread_mutex_lock(&status->mutex);
	if (status->dcans[bits->dcan].owner == bits)
		return &status->dcans[bits->dcan];
	pthread_mutex_unlock(&status->mutex);
	return NULL;
}

static void leave(struct hns_status *status)
{
	pthread_mutex_unlock(&status->mutex);
}

/* What to answer when enter() finds nothing. */
static int not_owner(const struct hns_bits *bits)
{
	return bits->dcan == HNS_NO_DCAN ? 0 : -EPIPE;
}

bool dca__hns_status_assign(struct hns_status *status, struct hns_bits *bits,
			    uint32_t dcan)
{
	struct hns_dcan *record;
	bool had_owner;

	if (dcan >= status->qps)
		return false;
	record = &status->dcans[dcan];
	pthread_mutex_lock(&status->mutex);
	had_owner = record->owner != NULL;
	record->owner = bits;
	/*
	 * The kernel cleared the lock bit as it assigned the dcan. If the last
	 * owner has set it since, nobody but its heir can clear it.
	 */
	record->locked = record->locked && is_set(status->lock_half, dcan);
	leave(status);
	bits->dcan = dcan;
	return had_owner;
}

static void clear_lock(struct hns_status *status, uint32_t dcan)
{
	if (!status->dcans[dcan].locked)
		return;
	__atomic_fetch_and(&status->lock_half[word_of(dcan)], ~mask_of(dcan),
			   __ATOMIC_RELEASE);
	status->dcans[dcan].locked = false;
}

void dca__hns_status_forget(struct hns_status *status, struct hns_bits *bits)
{
	struct hns_dcan *record = enter(status, bits);

	if (record) {
		clear_lock(status, bits->dcan);
		record->owner = NULL;
		leave(status);
	}
	bits->dcan = HNS_NO_DCAN;
}

bool dca__hns_status_displaced(struct hns_status *status,
			       const struct hns_bits *bits)
{
	if (!enter(status, bits))
		return not_owner(bits) != 0;
	leave(status);
	return false;
}

int dca__hns_status_lock(struct hns_status *status, const struct hns_bits *bits)
{
	struct hns_dcan *record = enter(status, bits);
	const uint32_t mask = mask_of(bits->dcan);
	uint32_t before;
	bool locked;

	if (!record)
		return not_owner(bits);
	before = __atomic_fetch_or(&status->lock_half[word_of(bits->dcan)],
				   mask, __ATOMIC_ACQUIRE);
	locked = record->locked || !(before & mask);
	record->locked = locked;
	leave(status);
	return locked ? 0 : -EAGAIN;
}

void dca__hns_status_unlock(struct hns_status *status,
			    const struct hns_bits *bits)
{
	if (!enter(status, bits))
		return;
	clear_lock(status, bits->dcan);
	leave(status);
}

bool dca__hns_status_attached(struct hns_status *status,
			      const struct hns_bits *bits)
{
	bool attached;

	if (!enter(status, bits))
		return false;
	attached = is_set(status->attached_half, bits->dcan);
	leave(status);
	return attached;
}

int dca__hns_status_watch(struct hns_status *status,
			  const struct hns_bits *bits,
			  struct dca_attachment *answer)
{
	if (!enter(status, bits))
		return not_owner(bits);
	/* A buffer that was attached before RTR never gets its bit. */
	if (is_set(status->attached_half, bits->dcan)) {
		answer->watch = &status->attached_half[word_of(bits->dcan)];
		answer->watch_mask = mask_of(bits->dcan);
	}
	leave(status);
	return 0;
}
