// SPDX-License-Identifier: BSD-2-Clause
/* How each provider differs, as read from rdma-core's source and the kernel's. */
#include <string.h>

#include "settings.h"

#define MELLANOX 0x02c9
#define SOFT_ROCE 0xffffff

#define POWER_OF_TWO_LESS_ONE (DCA_NIC_ROUNDS_UP | DCA_NIC_SPARE_ENTRY)
#define PLAIN_CALLS_ONLY (DCA_NIC_NO_RESIZE_CQ | DCA_NIC_NO_WR_CALLS)

#define IRDMA                                                                \
	(POWER_OF_TWO_LESS_ONE | DCA_NIC_CLAIMS_SIG_ALL | PLAIN_CALLS_ONLY | \
	 DCA_NIC_HIDES_TYPE_2 | DCA_NIC_CLEANS_CQS | DCA_NIC_HIDES_PSN)
#define QEDR                                                                  \
	(DCA_NIC_CLAIMS_SIG_ALL | DCA_NIC_NEGATIVE_POSTS | PLAIN_CALLS_ONLY | \
	 DCA_NIC_NO_WINDOWS)
#define IWARP                                                        \
	(DCA_NIC_IWARP | DCA_NIC_NEGATIVE_POSTS | PLAIN_CALLS_ONLY | \
	 DCA_NIC_NO_WINDOWS | DCA_NIC_HIDES_PSN)
#define RXE                                                                   \
	(POWER_OF_TWO_LESS_ONE | DCA_NIC_CAP_AS_ASKED | DCA_NIC_FREES_EARLY | \
	 DCA_NIC_INVALIDATES_ONCE | DCA_NIC_NO_SQE | DCA_NIC_VAGUE_ERRORS)

/* A name that ends in -old is that provider before a fix that some still lack. */
static const struct provider {
	const char *name;
	struct dca_nic_attr attr;
} providers[] = {
	{ "mlx4",
	  { .flags = DCA_NIC_NO_WR_CALLS | DCA_NIC_CLEANS_CQS,
	    .vendor_id = MELLANOX,
	    .min_send_wr = 31 } },
	{ "mlx5",
	  { .flags = DCA_NIC_ROUNDS_UP | DCA_NIC_CLEANS_CQS,
	    .vendor_id = MELLANOX,
	    .min_inline_data = 60 } },
	{ "hns",
	  { .flags = DCA_NIC_ROUNDS_UP | DCA_NIC_NO_RESIZE_CQ |
		     DCA_NIC_NO_WINDOWS | DCA_NIC_CLEANS_CQS,
	    .vendor_id = 0x19e5,
	    .min_send_wr = 64 } },
	{ "bnxt_re",
	  { .flags = DCA_NIC_CAP_AS_ASKED | DCA_NIC_DENIES_SIG_ALL |
		     DCA_NIC_FEIGNS_TYPE_2 | DCA_NIC_CLEANS_CQS,
	    .vendor_id = 0x14e4,
	    .queried_wr_extra = 129 } },
	{ "irdma", { .flags = IRDMA, .vendor_id = 0x8086 } },
	{ "irdma-old",
	  { .flags = IRDMA, .vendor_id = 0x8086, .queried_wr_extra = 1 } },
	{ "qedr", { .flags = QEDR, .vendor_id = 0x1077 } },
	{ "qedr-old",
	  { .flags = QEDR | DCA_NIC_QUERIES_NO_DEPTH, .vendor_id = 0x1077 } },
	{ "cxgb4", { .flags = IWARP, .vendor_id = 0x1425, .min_send_wr = 7 } },
	{ "cxgb4-old",
	  { .flags = IWARP | DCA_NIC_CLAIMS_SIG_ALL,
	    .vendor_id = 0x1425,
	    .min_send_wr = 7 } },
	{ "erdma",
	  { .flags = IWARP | DCA_NIC_ROUNDS_UP | DCA_NIC_CAP_AS_ASKED |
		     DCA_NIC_CLAIMS_SIG_ALL | DCA_NIC_OVERWRITES |
		     DCA_NIC_NO_SRQ,
	    .vendor_id = 0x1ded,
	    .queried_wr_factor = 4 } },
	{ "efa",
	  { .flags = DCA_NIC_SRD | DCA_NIC_ROUNDS_UP | DCA_NIC_CLAIMS_SIG_ALL |
		     DCA_NIC_NO_RESIZE_CQ | DCA_NIC_NO_SRQ | DCA_NIC_NO_WINDOWS,
	    .vendor_id = 0x1d0f } },
	{ "mana",
	  { .flags = DCA_NIC_NO_QUERY_QP | DCA_NIC_CAP_AS_ASKED |
		     PLAIN_CALLS_ONLY | DCA_NIC_NO_SRQ | DCA_NIC_NO_BIND,
	    .vendor_id = 0x1414 } },
	{ "ionic",
	  { .flags = POWER_OF_TWO_LESS_ONE | DCA_NIC_NO_RESIZE_CQ |
		     DCA_NIC_NO_SRQ | DCA_NIC_CLEANS_CQS,
	    .vendor_id = 0x1dd8 } },
	{ "rxe",
	  { .flags = RXE | DCA_NIC_FLUSHES_FAULTS, .vendor_id = SOFT_ROCE } },
	{ "rxe-6.1",
	  { .flags = RXE | DCA_NIC_IGNORES_IN_ERR, .vendor_id = SOFT_ROCE } },
	{ "siw",
	  { .flags = IWARP | DCA_NIC_ROUNDS_UP | DCA_NIC_CAP_AS_ASKED |
		     DCA_NIC_CLAIMS_SIG_ALL | DCA_NIC_FREES_EARLY |
		     DCA_NIC_REFUSES_IN_ERR,
	    .vendor_id = 0x626d74 } },
};

const char *dca_nic_provider(uint32_t index)
{
	return index < ARRAY_SIZE(providers) ? providers[index].name : NULL;
}

const struct dca_nic_attr *dca__nic_find_provider(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(providers); i++) {
		if (!strcmp(name, providers[i].name))
			return &providers[i].attr;
	}
	return NULL;
}
