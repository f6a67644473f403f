/* SPDX-License-Identifier: BSD-2-Clause */
/* These examples exit where a library would return the error. */
#ifndef EXAMPLES_VERBS_MUST_H
#define EXAMPLES_VERBS_MUST_H

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* For libdca's negative errno, and for the positive one of most verbs. */
static inline void must(int result, const char *what)
{
	if (result)
		errx(EXIT_FAILURE, "%s: %s", what, strerror(abs(result)));
}

/* For calls that give -1 and set errno, as rdma_cm's do. */
static inline int must_sys(int result, const char *what)
{
	if (result < 0)
		err(EXIT_FAILURE, "%s", what);
	return result;
}

static inline void *must_get(void *result, const char *what)
{
	if (!result)
		err(EXIT_FAILURE, "%s", what);
	return result;
}

#endif
