// SPDX-License-Identifier: BSD-2-Clause
/* A user's program, in C and C++ alike: one send through the mock. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <libdca/dca.h>
#include <libdca/mock.h>
#ifdef WITH_VERBS
#include <libdca/verbs.h>
#endif

static const char message[] = "ping";

static int send_one(struct dca_backend *mock, struct dca_pool *pool)
{
	struct dca_mock_completion done;
	struct dca_mock_qp *mock_qp;
	struct dca_qp_attr attr;
	struct dca_slot slot;
	struct dca_qp *qp;

	memset(&attr, 0, sizeof(attr));
	attr.struct_size = sizeof(attr);
	attr.send.depth = 4;
	attr.send.slot_size = sizeof(message);
	if (dca_mock_qp_create(pool, &attr, &mock_qp, &qp) ||
	    dca_qp_claim(qp, DCA_RING_SEND, 1, &slot))
		return 1;
	memcpy(slot.addr, message, sizeof(message));
	return dca_mock_qp_post(mock_qp, DCA_RING_SEND, &slot, sizeof(message),
				0, DCA_MOCK_POST_SIGNALED) ||
	       dca_mock_poll(mock, 1, &done) != 1 || done.status ||
	       dca_qp_complete(qp, DCA_RING_SEND, done.seq) ||
	       dca_mock_qp_destroy(mock_qp);
}

int main(void)
{
	struct dca_backend *backend;
	struct dca_pool *pool;

#ifdef WITH_VERBS
	/* This makes a static link need libibverbs. */
	if (dca_verbs_backend_create(NULL, NULL, &backend) != -EINVAL)
		return 1;
#endif
	if (dca_mock_backend_create(NULL, &backend) ||
	    dca_pool_create(backend, NULL, &pool) || send_one(backend, pool) ||
	    dca_pool_destroy(pool) || dca_backend_destroy(backend))
		return 1;
	printf("headers %d.%d.%d, library %s\n", DCA_VERSION_MAJOR,
	       DCA_VERSION_MINOR, DCA_VERSION_PATCH, dca_version());
	return 0;
}
