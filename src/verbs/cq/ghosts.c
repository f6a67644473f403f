// SPDX-License-Identifier: BSD-2-Clause
#include "ghosts.h"
#include "../base/util.h"

#define GHOST_LIFE_NS (100 * NS_PER_MS)
/* A QP's number has 24 bits. */
#define NO_QP UINT32_MAX
#define ONLY_LEASES (1U << 31)

void dca__ghosts_add(struct ghosts *ghosts, uint32_t qp_num, bool only_leases)
{
	ghosts->numbers[ghosts->next++ % MOST_GHOSTS] =
		qp_num | (only_leases ? ONLY_LEASES : 0);
	ghosts->count += ghosts->count < MOST_GHOSTS;
	ghosts->until_ns = coarse_ns() + GHOST_LIFE_NS;
}

static bool has(const struct ghosts *ghosts, uint32_t number)
{
	for (uint32_t i = 0; i < ghosts->count; i++) {
		if (ghosts->numbers[i] == number)
			return true;
	}
	return false;
}

bool dca__ghosts_have(const struct ghosts *ghosts, uint32_t qp_num)
{
	return has(ghosts, qp_num) || has(ghosts, qp_num | ONLY_LEASES);
}

bool dca__ghosts_hide(struct ghosts *ghosts, const struct ibv_wc *wc,
		      bool is_lease)
{
	if (wc->status == IBV_WC_WR_FLUSH_ERR)
		return is_lease ? dca__ghosts_have(ghosts, wc->qp_num) :
				  has(ghosts, wc->qp_num);
	/* A QP in ERR gives only flushes, so its number has a new owner. */
	dca__ghosts_forget(ghosts, wc->qp_num);
	return false;
}

void dca__ghosts_forget(struct ghosts *ghosts, uint32_t qp_num)
{
	for (uint32_t i = 0; i < ghosts->count; i++) {
		if ((ghosts->numbers[i] & ~ONLY_LEASES) == qp_num)
			ghosts->numbers[i] = NO_QP;
	}
}

void dca__ghosts_expire(struct ghosts *ghosts)
{
	if (coarse_ns() >= ghosts->until_ns)
		ghosts->count = ghosts->next = 0;
}
