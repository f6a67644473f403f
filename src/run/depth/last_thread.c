// SPDX-License-Identifier: BSD-2-Clause
/*
 * A process whose main() calls pthread_exit() ends with its last thread. Ours would
 * keep it alive for ever, so one more watches for the end of the program's own.
 */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../common/util.h"

#define WATCH_PERIOD_NS (20 * NS_PER_MS)

static bool is_programs(long tid)
{
	char path[64], line[64] = "";
	FILE *file;

	if (tid <= 0 || tid == gettid())
		return false;
	(void)snprintf(path, sizeof(path), "/proc/self/task/%ld/stat", tid);
	file = fopen(path, "re");
	/* One that has just ended may have started another, so it counts. */
	if (!file)
		return true;
	if (!fgets(line, sizeof(line), file))
		line[0] = 0;
	(void)fclose(file);
	/* main() stays as a zombie, once its own destructors have run. */
	return !strstr(line, ") Z ") &&
	       (tid == getpid() || !strstr(line, "(" THREAD_NAME ")"));
}

static bool program_has_threads(void)
{
	DIR *tasks = opendir("/proc/self/task");
	const struct dirent *task;
	bool found = !tasks;

	while (!found && (task = readdir(tasks)))
		found = is_programs(strtol(task->d_name, NULL, 10));
	if (tasks)
		closedir(tasks);
	return found;
}

static void *watch(void *unused)
{
	(void)unused;
	/* A list can miss a thread while others end, so it takes two in a row. */
	for (int empty = 0; empty < 2;
	     empty = program_has_threads() ? 0 : empty + 1)
		nap(WATCH_PERIOD_NS);
	exit(EXIT_SUCCESS);
}

static void start_watching(void *unused)
{
	pthread_t watcher;

	(void)unused;
	if (!access("/proc/self/task", R_OK))
		start_thread_without_signals(&watcher, watch, NULL);
}

/* A key's destructor runs at pthread_exit(), and not at exit(). */
__attribute__((constructor)) static void await_mains_exit(void)
{
	static pthread_key_t key;

	if (gettid() == getpid() && !pthread_key_create(&key, start_watching))
		pthread_setspecific(key, &key);
}
