// SPDX-License-Identifier: BSD-2-Clause
/* Loaded after libdca-ibverbs.so, it makes libibverbs look like a later one. */
int ibv_call_of_the_future(void)
{
	return 0;
}
