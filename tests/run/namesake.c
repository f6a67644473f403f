// SPDX-License-Identifier: BSD-2-Clause
/* A plugin that has a function of libibverbs' name, for lookups.c. */
int ibv_resize_cq(void)
{
	return 0;
}
