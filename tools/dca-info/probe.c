// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "probe.h"

/* The first complaint is the nearest to the cause. */
void keep_reason(void *context, enum dca_log_level level, const char *message)
{
	struct verdict *verdict = context;

	if (level != DCA_LOG_DEBUG && !*verdict->why)
		*verdict = unusable("%s", message);
}

bool probe_backend(struct dca_backend *backend, struct verdict *verdict,
		   struct dca_pool **pool)
{
	struct dca_pool_attr attr = {
		.struct_size = sizeof(attr),
		.min_size = 1,
		.log = keep_reason,
		.context = verdict,
	};
	int ret;

	*verdict = (struct verdict){ .usable = USABLE_NO };
	ret = dca_pool_create(backend, &attr, pool);
	if (!ret)
		*verdict = (struct verdict){ .usable = USABLE_YES };
	else if (!*verdict->why)
		*verdict = unusable("creating a pool: %s", strerror(-ret));
	return !ret;
}
