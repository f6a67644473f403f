/* SPDX-License-Identifier: BSD-2-Clause */
/* Which QPs an SRQ has. No verb tells, but Linux does from 5.13, over netlink. */
#ifndef DCA_VERBS_SRQ_QPS_H
#define DCA_VERBS_SRQ_QPS_H

#include <stdbool.h>

#include <infiniband/verbs.h>

/* The kernel's numbers for an SRQ, which save a search. It starts as zeros. */
struct kernel_srq {
	uint32_t device, number;
	bool is_found;
};

/*
 * Gives how many QPs the SRQ has, or a negative errno. The caller frees
 * *@qp_nums, which ascend. The SRQ is known by @member, the number of one of
 * them. Cancellation must be deferred.
 */
int dca__list_srq_qps(struct ibv_srq *srq, uint32_t member,
		      struct kernel_srq *found, uint32_t **qp_nums);

#endif
