/* SPDX-License-Identifier: BSD-2-Clause */
/* The least that a backend can be, for tests that script one op of their own. */
#ifndef TESTS_PLAIN_OPS_H
#define TESTS_PLAIN_OPS_H

#include "fixture.h"

static inline int plain_reg(void *priv, struct dca_mem *mem)
{
	(void)priv;
	mem->lkey = (uint32_t)mem->key;
	return 0;
}

static inline int plain_dereg(void *priv, const struct dca_mem *mem)
{
	(void)priv;
	(void)mem;
	return 0;
}

static inline struct dca_backend_ops plain_ops(void)
{
	return SIZED(dca_backend_ops, .name = "plain", .reg_mem = plain_reg,
		     .dereg_mem = plain_dereg);
}

#endif
