/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The device under test. in_guest.c has the kernel's, and on_mock.c the mock
 * NIC. Each also has the suite of the tests that its device can run.
 */
#ifndef TESTS_PARITY_DEVICE_H
#define TESTS_PARITY_DEVICE_H

#include "../verbs/helpers.h"
#include "connect.h"
#include "expect.h"

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

struct device {
	const char *name;
	struct ibv_pd *pd;
	bool is_iwarp;
	bool is_srd; /* it has reliable datagrams in place of RC */
	bool has_srq, has_uc, has_windows, resizes_cqs;
	bool hides_depth; /* ibv_query_qp() does not give a send queue's */
	/* No timeout expires on a live peer, however busy the machine is. */
	bool has_exact_timers;
	/* Patient ones, which do not load the machine while a peer is stalled. */
	struct timers timers;
	/* So long with no progress is a hang. DCA_TEST_PATIENCE gives seconds. */
	uint64_t patience_ns;
};

extern struct device device;

/* device.c. The caller fills in what verbs do not tell. */
void open_first_device(void);
/* Fails if the device has seen a fault, or anything is still pinned. */
void close_device(void);
void connect_by_hand(struct ibv_qp *qp, const struct ibv_qp *peer,
		     struct timers timers);

/* The rest are each device's own. */
struct ibv_qp *device_create_qp(struct ibv_qp_init_attr *init);
/* Connects two QPs of any type. Only RC QPs that are not iWARP's have timers. */
void device_connect(struct ibv_qp *one, struct timers its_timers,
		    struct ibv_qp *other, struct timers others_timers);
/*
 * Sends the first PATH_MTU bytes of @message on an idle RC QP, and no more. The
 * peer is left holding a receive. Its completion, if any, has a wr_id of 0.
 */
void device_send_midway(struct ibv_qp *qp, struct ibv_sge message);
/* Lets only @room more bytes be registered. UINT64_MAX lifts the limit. */
void device_limit_memory(uint64_t room);
uint64_t device_pinned_bytes(void);
/* Says what went wrong on the device, such as an overrun; or gives NULL. */
const char *device_fault(void);
/* Forgets the uses of bad keys so far, which the test has made on purpose. */
void device_excuse_bad_keys(void);

#endif
