// SPDX-License-Identifier: BSD-2-Clause
/* dca-info: what libdca can use on this machine, and why not the rest. */
#include <stdlib.h>
#include <string.h>

#include <libdca/dca.h>
#include <libdca/mock.h>

#include "probe.h"

#define EXIT_USAGE 2

static const char usage[] =
	"usage: dca-info [--json]\n"
	"Shows the RDMA devices, the backends and memory windows that each can use\n"
	"and why not, the memlock limit, page sizes and huge pages.\n";

static struct verdict probe_mock(void)
{
	struct dca_backend *backend;
	struct verdict verdict;
	struct dca_pool *pool;
	int ret = dca_mock_backend_create(NULL, &backend);

	if (ret)
		return unusable("creating it: %s", strerror(-ret));
	if (probe_backend(backend, &verdict, &pool))
		dca_pool_destroy(pool);
	dca_backend_destroy(backend);
	return verdict;
}

int main(int argc, char **argv)
{
	struct report report;
	bool json = false;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--json")) {
			json = true;
		} else if (!strcmp(argv[i], "--help") ||
			   !strcmp(argv[i], "-h")) {
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		} else {
			fprintf(stderr, "dca-info: unknown argument '%s'\n%s",
				argv[i], usage);
			return EXIT_USAGE;
		}
	}

	report_begin(&report, json);
	report_text(&report, "version", "libdca", dca_version());
	report_verdict(&report, "mock", "mock backend", probe_mock());
	report_devices(&report);
	report_memory(&report);
	if (!report_end(&report)) {
		fputs("dca-info: cannot write the report\n", stderr);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
