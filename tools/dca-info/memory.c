// SPDX-License-Identifier: BSD-2-Clause
/* What this process may pin, and the pages that the system has. */
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <libdca/api.h>

#include "common/privilege.h"
#include "report.h"

#define MM_FOLDER "/sys/kernel/mm"
#define HUGETLB_PREFIX MM_FOLDER "/hugepages/hugepages-"
#define LINE_SIZE 128

/* The line is empty if the file cannot be read. */
static void read_line(const char *folder, const char *name,
		      char line[LINE_SIZE])
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = fopen(path, "re");
	if (!file || !fgets(line, LINE_SIZE, file))
		*line = '\0';
	if (file)
		fclose(file);
}

static uint64_t read_number(const char *folder, const char *name)
{
	char line[LINE_SIZE];

	read_line(folder, name, line);
	return strtoull(line, NULL, 10);
}

static uint64_t limit_bytes(rlim_t limit)
{
	return limit == RLIM_INFINITY ? UNLIMITED : limit;
}

static void report_memlock(struct report *report)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_MEMLOCK, &limit)) {
		report_bytes(report, "memlock_limit", "memlock limit",
			     limit_bytes(limit.rlim_cur));
		report_bytes(report, "memlock_hard_limit", "memlock hard limit",
			     limit_bytes(limit.rlim_max));
	}
	report_text(report, "cap_ipc_lock", "CAP_IPC_LOCK (lifts it)",
		    has_ipc_lock() ? "yes" : "no");
	report_text(report, "user_namespace", "in a user namespace",
		    in_user_namespace() ? "yes" : "no");
}

static void report_transparent_pages(struct report *report)
{
	char line[LINE_SIZE], mode[16];

	/* The line lists every mode, with the chosen one in brackets. */
	read_line(MM_FOLDER, "transparent_hugepage/enabled", line);
	report_text(report, "transparent_huge_pages", "transparent huge pages",
		    sscanf(line + strcspn(line, "["), "[%15[^]]", mode) == 1 ?
			    mode :
			    "unavailable");
}

static void report_hugetlb_size(struct report *report, const char *folder)
{
	uint64_t kib = strtoull(folder + strlen(HUGETLB_PREFIX), NULL, 10);

	report_group(report, NULL, "hugetlb pages");
	report_bytes(report, "page_size", "size", kib * 1024);
	report_count(report, "total", "total",
		     read_number(folder, "nr_hugepages"));
	report_count(report, "free", "free",
		     read_number(folder, "free_hugepages"));
	report_group_end(report);
}

static void report_hugetlb(struct report *report)
{
	glob_t folders;

	report_list(report, "hugetlb");
	if (!glob(HUGETLB_PREFIX "*kB", 0, NULL, &folders)) {
		for (size_t i = 0; i < folders.gl_pathc; i++)
			report_hugetlb_size(report, folders.gl_pathv[i]);
		globfree(&folders);
	} else if (!report->writer.json) {
		report_text(report, NULL, "hugetlb pages", "unavailable");
	}
	report_list_end(report);
}

void report_memory(struct report *report)
{
	report_group(report, "memory", "Memory");
	report_memlock(report);
	report_bytes(report, "system_page_size", "system page",
		     (uint64_t)sysconf(_SC_PAGESIZE));
	report_bytes(report, "device_page_size", "device page", DCA_PAGE_SIZE);
	report_transparent_pages(report);
	report_hugetlb(report);
	report_group_end(report);
}
