// SPDX-License-Identifier: BSD-2-Clause
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../support/proc.h"
#include "helpers.h"

struct dca_backend *backend;
struct dca_pool *pool;
struct dca_windows *windows;
char warnings[4096];

static void keep_warning(void *context, enum dca_log_level level,
			 const char *message)
{
	size_t used;

	(void)context;
	if (level != DCA_LOG_WARNING)
		return;
	used = strlen(warnings);
	snprintf(warnings + used, sizeof(warnings) - used, "%s\n", message);
}

struct dca_pool *new_pool(struct dca_pool_attr attr)
{
	struct dca_pool *created;

	attr.struct_size = sizeof(attr);
	attr.log = keep_warning;
	assert_ok(dca_pool_create(backend, &attr, &created));
	return created;
}

void open_windows(struct dca_windows_attr attr)
{
	attr.struct_size = sizeof(attr);
	assert_ok(dca_windows_create(pool, &attr, &windows));
}

void close_all(void)
{
	if (windows)
		assert_ok(dca_windows_destroy(windows));
	if (pool)
		assert_ok(dca_pool_destroy(pool));
	if (backend)
		assert_ok(dca_backend_destroy(backend));
	windows = NULL;
	pool = NULL;
	backend = NULL;
	warnings[0] = '\0';
}

struct dca_pool_stats pool_stats(void)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	assert_ok(dca_pool_query(pool, &stats));
	return stats;
}

struct dca_windows_stats window_stats(void)
{
	struct dca_windows_stats stats = { .struct_size = sizeof(stats) };

	assert_ok(dca_windows_query(windows, &stats));
	return stats;
}

struct dca_lease get_lease(size_t length)
{
	struct dca_lease lease;

	assert_ok(dca_lease_get(pool, length, &lease));
	return lease;
}

void shrink_fully(struct dca_pool *shrinking)
{
	int ret;

	do
		ret = dca_pool_shrink(shrinking, 0, NULL);
	while (ret > 0);
	assert_ok(ret);
}

void move_to_err(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	assert_ok(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
}

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

uint64_t proc_bytes(const char *path, const char *name)
{
	return read_number(path, name) * KIB;
}

void assert_child_succeeds(int (*body)(void))
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(body());
	ck_assert_int_gt(child, 0);
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_msg(status == 0, "the child ended with status %#x", status);
}
