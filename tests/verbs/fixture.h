/* SPDX-License-Identifier: BSD-2-Clause */
/* A backend and a pool on the mock NIC, and a caller that posts to it. */
#ifndef TESTS_VERBS_FIXTURE_H
#define TESTS_VERBS_FIXTURE_H

#include "binding.h"

#define POOL_CAP (4 * MIB)
#define IDLE_NS UINT64_C(1000)
#define CHAIN 8

/* A suite of one case, with the fixture around each test. */
Suite *backend_suite(const char *name, TCase **tests);
/* Starts again, for a test that has changed the device's settings. */
void reopen(const struct dca_verbs_attr *attr);
/* What the pool has registered its memory with. */
uint32_t pool_access(void);
/* Calls of ibv_alloc_mw() since the backend's own probe. */
uint64_t window_allocations(void);
/* Each such call then leaves -ENOMEM in errno, as some providers do. */
void refuse_windows_with_negative_errno(bool refuses);
/* Each of these settings must give -EINVAL, and no backend. */
void assert_all_invalid(const struct dca_verbs_attr *attrs, size_t count);

/* Builds a bind over a new lease, and puts the lease. */
struct ibv_send_wr build_bind(struct ibv_qp *qp, size_t length);
/* Also posts and completes it. */
struct ibv_send_wr expose(struct ibv_qp *qp, size_t length);
/* Also releases it. */
struct ibv_send_wr make_dirty(struct ibv_qp *qp, size_t length);
/* Builds the one invalidation that there must be. */
struct ibv_send_wr build_invalidation(void);
void run_request(struct ibv_qp *qp, const struct ibv_send_wr *wr);
/* Reports a successful receive that invalidated @rkey. */
int report_invalidation(uint32_t rkey);
/* Posts and completes all that is due, and counts it. */
int flush(uint32_t flags);
uint64_t maintain(uint64_t now_ns);

#endif
