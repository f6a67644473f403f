/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A verbs device in a few pages, put in place by the linker's --wrap. It fails
 * the test when a rule of type 2 windows is broken. With Soft-RoCE's vendor id
 * those include that no window is invalidated twice.
 */
#ifndef TESTS_VERBS_FAKE_H
#define TESTS_VERBS_FAKE_H

#include "helpers.h"

#define FAKE_QPS 8
#define FAKE_MORE_PDS 2
#define SOFT_ROCE_VENDOR_ID 0xffffff

/* Check's own assertions write to a pipe even when they hold. */
#define require(condition)                                      \
	do {                                                    \
		if (!(condition))                               \
			ck_abort_msg("device: %s", #condition); \
	} while (0)

enum fake_call {
	FAKE_QUERY_DEVICE,
	FAKE_REG_MR,
	FAKE_DEREG_MR,
	FAKE_ALLOC_MW,
	FAKE_DEALLOC_MW,
	FAKE_CALLS,
};

/* The ways in which providers fail a verb that returns an int. */
enum fake_error_style {
	FAKE_POSITIVE,
	FAKE_NEGATIVE, /* and errno is not set */
	FAKE_MINUS_ONE,
	FAKE_STYLES,
};

struct fake {
	struct ibv_device device;
	struct ibv_context context;
	struct ibv_pd pd, more_pds[FAKE_MORE_PDS];
	struct ibv_qp qps[FAKE_QPS];
	struct ibv_device_attr limits;
	int errors[FAKE_CALLS]; /* each such call fails, while this is set */
	const struct ibv_pd *failing_pd; /* if set, only its regions fail */
	enum fake_error_style error_style;
	unsigned int calls[FAKE_CALLS];
	unsigned int regions, windows, peak_windows;
	unsigned int last_access;
	unsigned int failing_allocation; /* 1 fails the next malloc or calloc */
	size_t allocated_bytes; /* by those two, freed or not */
};

extern struct fake fake;

void fake_reset(void);
/* What a verb that has just failed, with errno set, returns. */
int fake_refusal(void);
/* From now on every call answers EIO, as after the device's removal. */
void fake_die(void);
/* Frees what a dead device would not. */
void fake_bury(void);
/* Carries out one bind or invalidation. */
void fake_execute(struct ibv_qp *qp, const struct ibv_send_wr *wr);
void fake_peer_invalidate(uint32_t rkey);
/* Whether @lkey is that of a region on @pd which holds the lease. */
bool fake_key_reaches(const struct ibv_pd *pd, uint32_t lkey,
		      const struct dca_lease *lease);
/* Whether some peer can reach some byte of the lease. */
bool fake_is_exposed(const struct dca_lease *lease);

#endif
