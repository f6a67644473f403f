// SPDX-License-Identifier: BSD-2-Clause
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "holders.h"
#include "ours.h"
#include "proc.h"

double resident_bytes(void)
{
	malloc_trim(0);
	return 1024.0 * (double)resident_kib();
}

static double bytes_in_flight(struct run *run, uint64_t now_ns)
{
	(void)now_ns;
	return (double)run->bytes_in_flight;
}

static double static_bytes(struct run *run, uint64_t now_ns)
{
	(void)now_ns;
	return (double)run->connections * RING_SIZE;
}

static void open_rings(struct run *run)
{
	run->pool = ucx_open_rings();
}

static void close_rings(struct run *run)
{
	ucx_close(run->pool);
}

static uint64_t get_ring(struct run *run, struct sender *sender,
			 uint32_t length)
{
	(void)length;
	if (sender->head == sender->tail)
		sender->ring = ucx_get(run->pool);
	return 0;
}

static void put_ring(struct run *run, struct sender *sender, uint64_t ticket)
{
	(void)ticket;
	if (sender->tail + 1 == sender->head)
		ucx_put(run->pool, sender->ring);
}

static double ring_bytes(struct run *run, uint64_t now_ns)
{
	(void)now_ns;
	return (double)ucx_bytes(run->pool);
}

static void open_ucx(struct run *run)
{
	run->peer = &ucx_classes;
	run->pool = run->peer->open(run->peaks);
}

static void open_dpdk(struct run *run)
{
	run->peer = &dpdk_classes;
	run->pool = run->peer->open(run->peaks);
}

static void close_peer(struct run *run)
{
	run->peer->close(run->pool);
}

static uint64_t get_buffer(struct run *run, struct sender *sender,
			   uint32_t length)
{
	(void)sender;
	return run->peer->take(run->pool, length);
}

static void put_buffer(struct run *run, struct sender *sender, uint64_t ticket)
{
	(void)sender;
	run->peer->give(run->pool, ticket);
}

static double peer_bytes(struct run *run, uint64_t now_ns)
{
	(void)now_ns;
	return (double)run->peer->bytes(run->pool);
}

static void open_ours(struct run *run)
{
	run->resident_before = resident_bytes();
	run->pool = ours_open_pool(0, 0);
}

static void close_ours(struct run *run)
{
	ours_close_pool(run->pool);
}

static void open_qps(struct run *run, uint32_t flags)
{
	open_ours(run);
	for (uint32_t i = 0; i < run->connections; i++)
		run->senders[i].qp =
			ours_open_qp(run->pool, run->longest, flags);
}

static void open_paged(struct run *run)
{
	open_qps(run, 0);
}

static void open_sparse(struct run *run)
{
	open_qps(run, DCA_QP_SPARSE);
}

static void close_qps(struct run *run)
{
	for (uint32_t i = 0; i < run->connections; i++)
		dca_qp_destroy(run->senders[i].qp);
	close_ours(run);
}

static uint64_t claim(struct run *run, struct sender *sender, uint32_t length)
{
	struct dca_slot slot;

	(void)run;
	require(!dca_qp_claim_bytes(sender->qp, DCA_RING_SEND, length, &slot),
		"dca_qp_claim_bytes");
	return slot.seq;
}

static void complete(struct run *run, struct sender *sender, uint64_t seq)
{
	(void)run;
	require(!dca_qp_complete(sender->qp, DCA_RING_SEND, (uint32_t)seq),
		"dca_qp_complete");
}

static uint64_t get_lease(struct run *run, struct sender *sender,
			  uint32_t length)
{
	struct dca_lease lease;

	(void)sender;
	require(!dca_lease_get(run->pool, length, &lease), "dca_lease_get");
	return lease.id;
}

static void put_lease(struct run *run, struct sender *sender, uint64_t id)
{
	(void)sender;
	require(!dca_lease_put(run->pool, id), "dca_lease_put");
}

static double our_bytes(struct run *run, uint64_t now_ns)
{
	require(!dca_pool_maintain(run->pool, now_ns, NULL),
		"dca_pool_maintain");
	return (double)ours_stats(run->pool).registered_bytes +
	       resident_bytes() - run->resident_before;
}

const struct holder hold_nothing_more = { .name = "bytes in flight",
					  .colour = "#000",
					  .bytes = bytes_in_flight };
const struct holder hold_static_rings = { .name = "static rings",
					  .colour = "#777",
					  .bytes = static_bytes };
const struct holder hold_ucx_rings = {
	.name = "ucs_mpool of rings",
	.colour = "#a98600",
	.open = open_rings,
	.close = close_rings,
	.start = get_ring,
	.finish = put_ring,
	.bytes = ring_bytes,
};
const struct holder hold_ucx_buffers = {
	.name = "ucs_mpool per size",
	.colour = "#c0570b",
	.open = open_ucx,
	.close = close_peer,
	.start = get_buffer,
	.finish = put_buffer,
	.bytes = peer_bytes,
};
const struct holder hold_dpdk_buffers = {
	.name = "rte_mempool per size",
	.colour = "#b71c4a",
	.open = open_dpdk,
	.close = close_peer,
	.start = get_buffer,
	.finish = put_buffer,
	.bytes = peer_bytes,
};
const struct holder hold_paged = {
	.name = "libdca, plain rings",
	.colour = "#1565c0",
	.open = open_paged,
	.close = close_qps,
	.start = claim,
	.finish = complete,
	.bytes = our_bytes,
};
const struct holder hold_sparse = {
	.name = "libdca, sparse",
	.colour = "#1b7f4b",
	.open = open_sparse,
	.close = close_qps,
	.start = claim,
	.finish = complete,
	.bytes = our_bytes,
};
const struct holder hold_leases = {
	.name = "libdca, leases",
	.colour = "#6a3fb5",
	.open = open_ours,
	.close = close_ours,
	.start = get_lease,
	.finish = put_lease,
	.bytes = our_bytes,
};
