// SPDX-License-Identifier: BSD-2-Clause
#include "ghosts.h"
#include "../base/util.h"

#define GHOST_LIFE_NS (100 * NS_PER_MS)
/* A QP's number has 24 bits. */
#define NO_QP UINT32_MAX

void dca__ghosts_add(struct ghosts *ghosts, uint32_t qp_num)
{
	ghosts->numbers[ghosts->next++ % MOST_GHOSTS] = qp_num;
	ghosts->count += ghosts->count < MOST_GHOSTS;
	ghosts->until_ns = coarse_ns() + GHOST_LIFE_NS;
}

bool dca__ghosts_have(const struct ghosts *ghosts, uint32_t qp_num)
{
	for (uint32_t i = 0; i < ghosts->count; i++) {
		if (ghosts->numbers[i] == qp_num)
			return true;
	}
	return false;
}

void dca__ghosts_forget(struct ghosts *ghosts, uint32_t qp_num)
{
	for (uint32_t i = 0; i < ghosts->count; i++) {
		if (ghosts->numbers[i] == qp_num)
			ghosts->numbers[i] = NO_QP;
	}
}

void dca__ghosts_expire(struct ghosts *ghosts)
{
	if (coarse_ns() >= ghosts->until_ns)
		ghosts->count = ghosts->next = 0;
}
