/* SPDX-License-Identifier: BSD-2-Clause */
/* The examples' error handling: name the call that failed, and exit. */
#ifndef EXAMPLES_MUST_H
#define EXAMPLES_MUST_H

#include <err.h>
#include <errno.h>
#include <stdlib.h>

#define MUST(call) must_succeed(call, #call)

static inline int must_succeed(int ret, const char *call)
{
	if (ret < 0) {
		errno = -ret;
		err(EXIT_FAILURE, "%s", call);
	}
	return ret;
}

#endif
