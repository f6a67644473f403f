/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests on the mock NIC and those in a guest share. */
#ifndef TESTS_VERBS_HELPERS_H
#define TESTS_VERBS_HELPERS_H

#include <errno.h>
#include <stdbool.h>

#include <check.h>
#include <libdca/dca.h>
#include <libdca/verbs.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define NS_PER_MS UINT64_C(1000000)
#define READ_WRITE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

/* Check's own assertions make a system call even when they hold. */
#define assert_ok(call)                                             \
	do {                                                        \
		int result_ = (int)(call);                          \
                                                                    \
		if (result_)                                        \
			ck_abort_msg("%s gave %d", #call, result_); \
	} while (0)

extern struct dca_backend *backend;
extern struct dca_pool *pool;
extern struct dca_windows *windows;
/* The warnings of every pool from new_pool(), a line each. */
extern char warnings[4096];

/* These two fill in struct_size. */
struct dca_pool *new_pool(struct dca_pool_attr attr);
void open_windows(struct dca_windows_attr attr);
/* Destroys whichever of the three exist; a leaked lease fails the test. */
void close_all(void);

struct dca_pool_stats pool_stats(void);
struct dca_windows_stats window_stats(void);
struct dca_lease get_lease(size_t length);
void shrink_fully(struct dca_pool *shrinking);
void move_to_err(struct ibv_qp *qp);
uint64_t now_ns(void);
/* The figure in kB that follows @name in a file of /proc, in bytes. */
uint64_t proc_bytes(const char *path, const char *name);
/* Runs @body in a forked child, which must exit with what it returns: 0. */
void assert_child_succeeds(int (*body)(void));

#endif
