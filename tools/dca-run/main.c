// SPDX-License-Identifier: BSD-2-Clause
/* dca-run: runs a verbs program with libdca-ibverbs.so in front of libibverbs. */
#include <dlfcn.h>
#include <errno.h>
#include <getopt.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/verbs.h>
#include <libdca/mock_nic.h>

#include "run/base/settings.h"

#define LIBRARY "libdca-ibverbs.so"
#define MOCK_LIBRARY "libdca-mock-verbs.so.1"

/* As env(1) has them, so that they stand apart from the program's own. */
#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static const char usage[] =
	"usage: dca-run [OPTION...] PROGRAM [ARGUMENT...]\n"
	"Runs an unmodified verbs program, whose RC QPs' send queues then share one\n"
	"pool: on an hns device with DCA, and with --depth on any other.\n"
	"\n"
	"  --depth N     give each a real send queue of N; the rest waits in memory\n"
	"  --unit SIZE   the step by which the pool grows; default 16 pages\n"
	"  --cap SIZE    the most that it may pin; default no limit\n"
	"  --floor SIZE  what it pins from the start, and keeps; default 0\n"
	"  --idle TIME   how long an idle QP keeps its pages; default 100ms\n"
	"  --wait TIME   how long a post may wait for pages; default 10s\n"
	"  --summary     at exit, tell what was saved and what was not\n"
	"  --mock[=NAME] use an in-process NIC, which acts as that provider\n"
	"  --help, --version\n"
	"\n"
	"A SIZE is in bytes, or ends in K, M or G. A TIME ends in us, ms or s.\n";

static const struct option options[] = {
	{ "depth", required_argument, NULL, SETTING_DEPTH },
	{ "unit", required_argument, NULL, SETTING_UNIT },
	{ "cap", required_argument, NULL, SETTING_CAP },
	{ "floor", required_argument, NULL, SETTING_FLOOR },
	{ "idle", required_argument, NULL, SETTING_IDLE },
	{ "wait", required_argument, NULL, SETTING_WAIT },
	{ "summary", no_argument, NULL, SETTING_SUMMARY },
	{ "mock", optional_argument, NULL, 'm' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static _Noreturn void fail(const char *what, const char *why)
{
	fprintf(stderr, "dca-run: %s: %s\n", what, why);
	exit(EXIT_OWN_FAILURE);
}

static _Noreturn void print_and_exit(const char *text)
{
	if (fputs(text, stdout) == EOF || fflush(stdout))
		fail("cannot write", strerror(errno));
	exit(EXIT_SUCCESS);
}

static void set_variable(const char *name, const char *value)
{
	if (setenv(name, value, 1))
		fail(name, strerror(errno));
}

/* Adds to one of the loader's lists. What the user put there stays first. */
static void append_to(const char *name, const char *item)
{
	const char *before = getenv(name);
	char *list;

	if (!before)
		before = "";
	if (asprintf(&list, "%s%s%s", before, *before ? ":" : "", item) < 0)
		fail(name, strerror(ENOMEM));
	set_variable(name, list);
	free(list);
}

/* This links dca-run with the library, so that the loader finds it for us. */
__attribute__((used)) static __typeof__(ibv_open_device) *const reference =
	ibv_open_device;

static void preload(const char *name)
{
	void *library = dlopen(name, RTLD_LAZY);
	struct link_map *loaded;
	char *path;

	if (!library || dlinfo(library, RTLD_DI_LINKMAP, &loaded))
		fail(name, dlerror());
	path = realpath(loaded->l_name, NULL);
	if (!path)
		fail(loaded->l_name, strerror(errno));
	if (strchr(path, ':'))
		fail(path, "the loader takes no path with a colon");
	/* LD_PRELOAD is split at spaces too, and LD_LIBRARY_PATH is not. */
	if (strchr(path, ' ')) {
		*strrchr(path, '/') = '\0';
		append_to("LD_LIBRARY_PATH", path);
		append_to("LD_PRELOAD", name);
	} else {
		append_to("LD_PRELOAD", path);
	}
	free(path);
}

static bool wants_mock;

static void choose_mock(const char *provider)
{
	struct dca_nic_attr attr = { .struct_size = sizeof(attr) };

	if (provider)
		set_variable("DCA_MOCK_PROVIDER", provider);
	/* It says which variable is wrong. */
	if (dca_nic_settings(NULL, &attr))
		exit(EXIT_OWN_FAILURE);
	wants_mock = true;
}

static void read_options(int argc, char **argv)
{
	int option;

	while ((option = getopt_long(argc, argv, "+h", options, NULL)) != -1) {
		if (option == 'h')
			print_and_exit(usage);
		if (option == 'V')
			print_and_exit("dca-run " DCA_VERSION_STRING "\n");
		if (option == 'm') {
			choose_mock(optarg);
			continue;
		}
		if (option >= SETTING_COUNT)
			fail("bad usage", "try --help");
		set_variable(dca__setting_variable((enum setting)option),
			     option == SETTING_SUMMARY ? "1" : optarg);
	}
	if (optind >= argc)
		fail("no program given", "try --help");
}

int main(int argc, char **argv)
{
	struct settings settings;
	int error;

	read_options(argc, argv);
	if (!dca__settings_read("dca-run", &settings))
		return EXIT_OWN_FAILURE;
	/* With neither, it would only say that the mock is not an hns device. */
	if (!wants_mock || settings.values[SETTING_DEPTH] ||
	    settings.values[SETTING_SUMMARY])
		preload(LIBRARY);
	if (wants_mock)
		preload(MOCK_LIBRARY);
	execvp(argv[optind], &argv[optind]);
	error = errno;
	fprintf(stderr, "dca-run: %s: %s\n", argv[optind], strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
