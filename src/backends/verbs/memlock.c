// SPDX-License-Identifier: BSD-2-Clause
/* How much the kernel will let this process pin. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "../../common/privilege.h"
#include "../../common/sync.h"
#include "device.h"

/* The program's own regions and the providers' queues count too. */
uint64_t dca__verbs_pinned_bytes(void)
{
	static const char key[] = "VmPin:";
	int cancel_state = defer_cancel();
	FILE *status = fopen("/proc/self/status", "re");
	uint64_t kib = 0;
	char line[128];

	while (status && fgets(line, sizeof(line), status)) {
		if (!strncmp(line, key, sizeof(key) - 1))
			kib = strtoull(line + sizeof(key) - 1, NULL, 10);
	}
	if (status)
		fclose(status);
	allow_cancel(cancel_state);
	return kib * 1024;
}

void dca__verbs_describe_memlock(char *text, size_t size)
{
	struct rlimit memlock;

	if (getrlimit(RLIMIT_MEMLOCK, &memlock) ||
	    memlock.rlim_cur == RLIM_INFINITY)
		snprintf(text, size, "RLIMIT_MEMLOCK is unlimited");
	else
		snprintf(text, size, "RLIMIT_MEMLOCK is %ju bytes",
			 (uintmax_t)memlock.rlim_cur);
}

uint64_t dca__verbs_pin_limit(struct verbs_device *device)
{
	uint64_t ours = atomic_load(&device->registered_bytes), limit;
	struct rlimit memlock;

	/* A reg hook may pin nothing, as for a dma-buf or on-demand paging. */
	if (device->attr.reg || getrlimit(RLIMIT_MEMLOCK, &memlock) ||
	    memlock.rlim_cur == RLIM_INFINITY || has_ipc_lock()) {
		dca_backend_set_room(device->backend, UINT64_MAX);
		return UINT64_MAX;
	}
	limit = sub_or_zero(memlock.rlim_cur,
			    sub_or_zero(dca__verbs_pinned_bytes(), ours));
	/* A mem is charged once for each PD. */
	dca_backend_set_room(device->backend,
			     sub_or_zero(limit, ours) / device->domain_count);
	return limit / device->domain_count;
}
