/* SPDX-License-Identifier: BSD-2-Clause */
/* The mock NIC with three PDs, and shorthands for its controls. */
#ifndef TESTS_VERBS_DEVICE_H
#define TESTS_VERBS_DEVICE_H

#include <libdca/mock_nic.h>

#include "allocations.h"
#include "helpers.h"

#define PDS 3
#define ERROR_STYLES (DCA_NIC_MINUS_ONE + 1)

/* Check's own assertions write to a pipe even when they hold. */
#define require(condition)                                      \
	do {                                                    \
		if (!(condition))                               \
			ck_abort_msg("failed: %s", #condition); \
	} while (0)

extern struct ibv_context *device;
extern struct ibv_pd *pds[PDS];
extern struct dca_nic_attr nic_attr;
/* Any more fail the test. */
extern unsigned int expected_violations;

#define set_nic(field, value)                            \
	do {                                             \
		nic_attr.field = (value);                \
		assert_ok(dca_nic_configure(&nic_attr)); \
	} while (0)

/* It starts afresh, with those flags. */
void open_device(uint64_t flags);
/* Nothing but PDs may be left, unless the device has been removed. */
void close_device(void);
void remove_device(void);
void set_nic_flag(uint64_t flag, bool is_set);
/* Each such call fails with that errno from now on, or with 0 works again. */
void refuse(enum dca_nic_call call, int error);
struct dca_nic_stats nic_stats(void);
/* Whether @lkey is that of a region on @pd which holds @addr. */
bool key_reaches(const struct ibv_pd *pd, uint32_t lkey, const void *addr);

#endif
