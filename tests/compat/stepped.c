// SPDX-License-Identifier: BSD-2-Clause
/* What 1.1.0's tests on its fake device need of today's library. */
#include <stdlib.h>
#include <string.h>

#include "../verbs/wrapped.h"

/* The release's headers lack it. */
#define DCA_POOL_NO_THREAD (1ULL << 6)

int create_pool_with_no_thread(struct dca_backend *of,
			       const struct dca_pool_attr *given,
			       struct dca_pool **created);
void close_at_once(struct link link);

/* run.py names each between colons. */
static bool is_skipped(const char *test)
{
	const char *names = getenv("DCA_TEST_SKIP");
	const char *found = names ? strstr(names, test) : NULL;

	return found && found[-1] == ':' && found[strlen(test)] == ':';
}

/* They step the device by hand, and count what it holds between their calls. */
int create_pool_with_no_thread(struct dca_backend *of,
			       const struct dca_pool_attr *given,
			       struct dca_pool **created)
{
	struct dca_pool_attr attr = *given;

	if (is_skipped(tcase_name()))
		ck_abort_msg("skipped");
	if (!(attr.flags & DCA_POOL_WORKER))
		attr.flags |= DCA_POOL_NO_THREAD;
	return dca_pool_create(of, &attr, created);
}

/* A close waits 250 ms for a device that stands still, unless the QP has failed. */
void close_at_once(struct link link)
{
	move_to_err(link.real);
	close_link(link);
}

/* The fake has no such verb, and libibverbs would follow a NULL pointer. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int ibv_resize_cq(struct ibv_cq *real, int size)
{
	(void)real;
	(void)size;
	return EOPNOTSUPP;
}
