/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A verbs device in a few pages, put in place by the linker's --wrap. It fails
 * the test when a rule of type 2 windows is broken.
 */
#ifndef TESTS_VERBS_FAKE_H
#define TESTS_VERBS_FAKE_H

#include "helpers.h"

#define FAKE_QPS 8

enum fake_call {
	FAKE_QUERY_DEVICE,
	FAKE_REG_MR,
	FAKE_DEREG_MR,
	FAKE_ALLOC_MW,
	FAKE_DEALLOC_MW,
	FAKE_CALLS,
};

struct fake {
	struct ibv_context context;
	struct ibv_pd pd;
	struct ibv_qp qps[FAKE_QPS];
	struct ibv_device_attr limits;
	int errors[FAKE_CALLS]; /* each such call fails, while this is set */
	unsigned int calls[FAKE_CALLS];
	unsigned int regions, windows, peak_windows;
	unsigned int last_access;
	unsigned int failing_allocation; /* 1 fails the next malloc or calloc */
};

extern struct fake fake;

void fake_reset(void);
/* From now on every call answers EIO, as after the device's removal. */
void fake_die(void);
/* Frees what a dead device would not. */
void fake_bury(void);
/* Carries out one bind or invalidation. */
void fake_execute(struct ibv_qp *qp, const struct ibv_send_wr *wr);
void fake_peer_invalidate(uint32_t rkey);
/* Whether some peer can reach some byte of the lease. */
bool fake_is_exposed(const struct dca_lease *lease);

#endif
