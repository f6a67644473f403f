// SPDX-License-Identifier: BSD-2-Clause
#include <stdio.h>

#include <libdca/dca.h>
#include <libdca/mock.h>

int main(void)
{
	struct dca_qp_attr attr = { .struct_size = sizeof(attr),
				    .send = { .depth = 64,
					      .slot_size = 1024 } };
	struct dca_backend *backend;
	struct dca_pool *pool;
	struct dca_slot slot;
	struct dca_qp *qp;

	if (dca_mock_backend_create(NULL, &backend) ||
	    dca_pool_create(backend, NULL, &pool) ||
	    dca_qp_create(pool, &attr, &qp)) /* Pins nothing. */
		return 1;

	if (dca_qp_claim(qp, DCA_RING_SEND, 1, &slot)) /* Attaches the ring. */
		return 1;
	(void)snprintf(slot.addr, attr.send.slot_size, "hello");
	printf("post \"%s\" with lkey %u\n", (char *)slot.addr, slot.lkey);

	/* At its completion the ring's pages are free for any other QP. */
	return dca_qp_complete(qp, DCA_RING_SEND, slot.seq) ||
	       dca_qp_destroy(qp) || dca_pool_destroy(pool) ||
	       dca_backend_destroy(backend);
}
