/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef HNS_LAST_LOG_H
#define HNS_LAST_LOG_H

#include <stdio.h>

#include <libdca/api.h>

static char last_log[200];

static void keep_log(void *context, enum dca_log_level level,
		     const char *message)
{
	(void)context;
	(void)level;
	snprintf(last_log, sizeof(last_log), "%s", message);
}

#endif
