// SPDX-License-Identifier: BSD-2-Clause
/*
 * usage: hammer [SENDS]
 *
 * A thread on each ring of one QP, with nothing else to do, so that the QP is
 * attached, drained and moved between shards under each of them. The test takes
 * no lock, which would hide a race from ThreadSanitizer.
 */
#include <pthread.h>

#include "rig.h"

#define RINGS 3

static struct rig_qp shared;
static uint64_t sends;

static void *hammer(void *arg)
{
	enum dca_ring ring = *(enum dca_ring *)arg;
	struct dca_slot slots[2];

	for (uint32_t seq = 0; seq < sends; seq += LENGTH(slots)) {
		for (uint32_t i = 0; i < LENGTH(slots); i++) {
			require_ok(dca_qp_claim(shared.qp, ring, 1, &slots[i]));
			require_eq(slots[i].seq, seq + i);
			*(uint32_t *)slots[i].addr =
				slots[i].seq * RINGS + ring;
		}
		for (uint32_t i = 0; i < LENGTH(slots); i++) {
			require_eq(*(uint32_t *)slots[i].addr,
				   slots[i].seq * RINGS + ring);
			require_ok(
				dca_qp_complete(shared.qp, ring, slots[i].seq));
		}
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static enum dca_ring rings[RINGS] = { DCA_RING_SEND, DCA_RING_SGE,
					      DCA_RING_RECV };
	static const uint32_t layouts[] = { 0, DCA_QP_SPARSE };
	const struct dca_ring_attr ring = { 64, 64 };
	pthread_t threads[RINGS];

	sends = argument(argc, argv, 1, 400000);
	for (size_t i = 0; i < LENGTH(layouts); i++) {
		require_ok(rig_open_device(RIG_MOCK, 0));
		require_ok(rig_open_pool(&SIZED(dca_pool_attr)));
		require_ok(rig_create_qp(&SIZED(dca_qp_attr, .send = ring,
						.sge = ring, .recv = ring,
						.flags = layouts[i]),
					 &shared));
		for (size_t j = 0; j < RINGS; j++)
			require_ok(pthread_create(&threads[j], NULL, hammer,
						  &rings[j]));
		for (size_t j = 0; j < RINGS; j++)
			require_ok(pthread_join(threads[j], NULL));
		require_eq(rig_stats().attached_bytes, 0);
		rig_destroy_qp(&shared);
		rig_close();
	}
	return 0;
}
