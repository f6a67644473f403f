/* SPDX-License-Identifier: BSD-2-Clause */
/* Lists an SRQ's QPs on the mock NIC as a kernel would, by the linker's --wrap. */
#ifndef TESTS_VERBS_LISTING_H
#define TESTS_VERBS_LISTING_H

#include <stdbool.h>

#include <infiniband/verbs.h>

extern struct listing {
	bool is_off; /* the library is left to ask for itself */
	const struct ibv_qp *omitted; /* from the next list only */
	void (*after_list)(void); /* runs before the library has it */
} listing;

#endif
