/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The status area: an attached bit and a lock bit for each dcan, shared with
 * the kernel. A dcan may go to another QP before its last owner is quiesced, so
 * each use of a bit is checked against the dcan's present owner.
 */
#ifndef DCA_HNS_STATUS_H
#define DCA_HNS_STATUS_H

#include <pthread.h>
#include <stdbool.h>

#include <libdca/backend.h>
#include <libdca/hns.h>

#define HNS_NO_DCAN UINT32_MAX

/* A QP's title to a dcan. Its address tells owners apart. */
struct hns_bits {
	uint32_t dcan;
};

struct hns_status {
	/* Makes checking an owner and touching its bit one step. */
	pthread_mutex_t mutex;
	struct hns_dcan *dcans;
	const uint32_t *attached_half;
	uint32_t *lock_half;
	uint32_t qps;
};

int dca__hns_status_init(struct hns_status *status,
			 const struct dca_hns_attr *attr);
void dca__hns_status_fini(struct hns_status *status);

/* Give a dcan to bits that have none. True if another QP still had it. */
bool dca__hns_status_assign(struct hns_status *status, struct hns_bits *bits,
			    uint32_t dcan);
/* Unlock, and give up the dcan. */
void dca__hns_status_forget(struct hns_status *status, struct hns_bits *bits);
/* Whether the dcan has gone to another QP. */
bool dca__hns_status_displaced(struct hns_status *status,
			       const struct hns_bits *bits);

/*
 * Win or keep the lock bit, if there is one. -EAGAIN if the kernel holds it,
 * -EPIPE if displaced.
 */
int dca__hns_status_lock(struct hns_status *status,
			 const struct hns_bits *bits);
/* Clear the lock bit if it is ours. */
void dca__hns_status_unlock(struct hns_status *status,
			    const struct hns_bits *bits);
/* Whether there is an attached bit that is ours, and it is set. */
bool dca__hns_status_attached(struct hns_status *status,
			      const struct hns_bits *bits);
/* Point the answer at the attached bit, if that is set. -EPIPE if displaced. */
int dca__hns_status_watch(struct hns_status *status,
			  const struct hns_bits *bits,
			  struct dca_attachment *answer);

#endif
