// SPDX-License-Identifier: BSD-2-Clause
/*
 * Large messages without a copy. The sender exposes a lease and sends an offer;
 * the receiver reads the lease and answers. Every other answer invalidates the
 * key itself; the sender flushes the remaining windows in batches.
 */
#include <endian.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>
#include <rdma/rdma_cma.h>

#include "must.h"

#define TRANSFERS 44
#define MAX_LENGTH (1U << 20)
#define FLUSH_BATCH 8

/* Big-endian. */
struct offer {
	uint64_t addr;
	uint32_t length;
	uint32_t rkey;
};

struct peer {
	struct rdma_cm_id *id;
	struct dca_backend *backend;
	struct dca_pool *pool;
	struct dca_lease mailbox; /* holds one offer */
};

static uint8_t byte_at(uint32_t transfer, size_t offset)
{
	return (uint8_t)(offset % 251 + transfer);
}

static struct ibv_sge sge_of(const struct dca_lease *lease)
{
	return (struct ibv_sge){ .addr = (uintptr_t)lease->addr,
				 .length = (uint32_t)lease->length,
				 .lkey = lease->lkey };
}

static struct ibv_wc await(struct ibv_cq *cq)
{
	struct ibv_cq *notified;
	struct ibv_wc wc;
	void *context;

	must(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
	while (!must_sys(ibv_poll_cq(cq, 1, &wc), "ibv_poll_cq")) {
		must_sys(ibv_get_cq_event(cq->channel, &notified, &context),
			 "ibv_get_cq_event");
		ibv_ack_cq_events(cq, 1);
		must(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
	}
	if (wc.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "%s", ibv_wc_status_str(wc.status));
	return wc;
}

static void post(struct peer *peer, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *refused;

	must(ibv_post_send(peer->id->qp, wr, &refused), "ibv_post_send");
}

static void post_receive(struct peer *peer)
{
	struct ibv_sge sge = sge_of(&peer->mailbox);
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *refused;

	must(ibv_post_recv(peer->id->qp, &wr, &refused), "ibv_post_recv");
}

static void flush(struct peer *peer, struct dca_windows *windows,
		  uint32_t flags)
{
	struct ibv_send_wr chain[FLUSH_BATCH];
	struct ibv_qp *qp;
	int count;

	while ((count = dca_windows_flush(windows, flags, FLUSH_BATCH, chain,
					  &qp)) > 0) {
		post(peer, chain);
		while (count--) {
			struct ibv_wc wc = await(qp->send_cq);

			dca_windows_complete(windows, wc.wr_id, wc.status);
		}
	}
}

static void offer_one(struct peer *peer, struct dca_windows *windows,
		      uint32_t transfer)
{
	struct ibv_sge sge = sge_of(&peer->mailbox);
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND,
				    .sg_list = &sge,
				    .num_sge = 1 };
	uint32_t length = MAX_LENGTH >> transfer % 11;
	struct ibv_send_wr bind;
	struct dca_lease data;
	struct ibv_wc wc;

	must(dca_lease_get(peer->pool, length, &data), "dca_lease_get");
	for (uint32_t i = 0; i < length; i++)
		((uint8_t *)data.addr)[i] = byte_at(transfer, i);
	must(dca_windows_expose(windows, peer->id->qp, data.id,
				IBV_ACCESS_REMOTE_READ, &bind),
	     "dca_windows_expose");
	*(struct offer *)peer->mailbox.addr = (struct offer){
		.addr = htobe64((uintptr_t)data.addr),
		.length = htobe32(length),
		.rkey = htobe32(bind.bind_mw.rkey),
	};

	/* The QP binds before it sends, so the key works when it arrives. */
	post_receive(peer);
	bind.next = &send;
	post(peer, &bind);
	wc = await(peer->id->send_cq);
	dca_windows_complete(windows, wc.wr_id, wc.status);
	await(peer->id->send_cq);

	wc = await(peer->id->recv_cq);
	dca_windows_complete_recv(windows, &wc);
	/* This does nothing if the peer has invalidated the key. */
	dca_windows_release(windows, bind.wr_id);
	/* The pages serve nobody else until the window is invalidated. */
	must(dca_lease_put(peer->pool, data.id), "dca_lease_put");
	flush(peer, windows, 0);
}

static void run_sender(struct peer *peer)
{
	struct dca_windows_stats stats = { .struct_size = sizeof(stats) };
	struct dca_windows *windows;

	must(dca_windows_create(peer->pool, NULL, &windows),
	     "dca_windows_create");
	must_sys(rdma_connect(peer->id, NULL), "rdma_connect");
	for (uint32_t transfer = 0; transfer < TRANSFERS; transfer++)
		offer_one(peer, windows, transfer);
	flush(peer, windows, DCA_WINDOWS_FLUSH_ALL);

	must(dca_windows_query(windows, &stats), "dca_windows_query");
	printf("sender: windows=%" PRIu64 " flushes=%" PRIu64
	       " invalidated_by_us=%" PRIu64 " by_peer=%" PRIu64 "\n",
	       stats.allocations, stats.flushes, stats.local_invalidations,
	       stats.peer_invalidations);
	must(dca_windows_destroy(windows), "dca_windows_destroy");
	must_sys(rdma_disconnect(peer->id), "rdma_disconnect");
}

static uint32_t fetch_one(struct peer *peer, uint32_t transfer)
{
	const struct offer *offer = peer->mailbox.addr;
	struct ibv_send_wr read = { .opcode = IBV_WR_RDMA_READ, .num_sge = 1 };
	struct ibv_send_wr answer = {
		.opcode = transfer % 2 ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND,
	};
	struct dca_lease data;
	struct ibv_sge sge;
	uint32_t length;

	if (await(peer->id->recv_cq).byte_len != sizeof(*offer))
		errx(EXIT_FAILURE, "the peer sent no offer");
	length = be32toh(offer->length);
	if (length > MAX_LENGTH)
		errx(EXIT_FAILURE, "an offer of %u bytes is too long", length);
	must(dca_lease_get(peer->pool, length, &data), "dca_lease_get");

	sge = sge_of(&data);
	read.sg_list = &sge;
	read.wr.rdma.remote_addr = be64toh(offer->addr);
	read.wr.rdma.rkey = answer.invalidate_rkey = be32toh(offer->rkey);
	post(peer, &read);
	await(peer->id->send_cq);
	for (uint32_t i = 0; i < length; i++) {
		if (((uint8_t *)data.addr)[i] != byte_at(transfer, i))
			errx(EXIT_FAILURE, "transfer %u is wrong", transfer);
	}
	must(dca_lease_put(peer->pool, data.id), "dca_lease_put");

	post_receive(peer);
	post(peer, &answer);
	await(peer->id->send_cq);
	return length;
}

static void run_receiver(struct peer *peer)
{
	struct rdma_cm_event *event;
	uint64_t bytes = 0;

	post_receive(peer);
	must_sys(rdma_accept(peer->id, NULL), "rdma_accept");
	for (uint32_t transfer = 0; transfer < TRANSFERS; transfer++)
		bytes += fetch_one(peer, transfer);
	printf("receiver: transfers=%d bytes=%" PRIu64 "\n", TRANSFERS, bytes);

	/* The sender flushes through this connection, so it hangs up first. */
	must_sys(rdma_get_cm_event(peer->id->channel, &event), "disconnect");
	rdma_ack_cm_event(event);
}

static struct rdma_cm_id *open_endpoint(const char *host, const char *port,
					bool passive)
{
	struct rdma_addrinfo *address, hints = {
		.ai_flags = passive ? RAI_PASSIVE : 0,
		.ai_port_space = RDMA_PS_TCP,
	};
	struct ibv_qp_init_attr init = {
		.cap = { .max_send_wr = FLUSH_BATCH,
			 .max_recv_wr = 1,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};
	struct rdma_cm_id *id;

	if (rdma_getaddrinfo(host, port, &hints, &address))
		errx(2, "cannot resolve %s port %s", host, port);
	must_sys(rdma_create_ep(&id, address, NULL, &init), "rdma_create_ep");
	rdma_freeaddrinfo(address);
	return id;
}

static struct rdma_cm_id *await_sender(struct rdma_cm_id *listener)
{
	struct rdma_cm_id *id;

	must_sys(rdma_listen(listener, 1), "rdma_listen");
	puts("receiver: listening");
	fflush(stdout);
	must_sys(rdma_get_request(listener, &id), "rdma_get_request");
	return id;
}

int main(int argc, char **argv)
{
	bool receiver = argc == 4 && !strcmp(argv[1], "receive");
	/* On iWARP, this lets the sender write to the receiver's pool. */
	const struct dca_verbs_attr attr = {
		.struct_size = sizeof(attr),
		.flags = receiver ? DCA_VERBS_READ_SINK : 0,
	};
	struct rdma_cm_id *endpoint;
	struct peer peer;

	if (!receiver && (argc != 4 || strcmp(argv[1], "send") != 0))
		errx(2, "usage: rendezvous receive|send ADDRESS PORT");
	endpoint = open_endpoint(argv[2], argv[3], receiver);
	peer.id = receiver ? await_sender(endpoint) : endpoint;
	must(dca_verbs_backend_create(peer.id->pd, &attr, &peer.backend),
	     "dca_verbs_backend_create");
	must(dca_pool_create(peer.backend, NULL, &peer.pool),
	     "dca_pool_create");
	must(dca_lease_get(peer.pool, sizeof(struct offer), &peer.mailbox),
	     "dca_lease_get");

	if (receiver)
		run_receiver(&peer);
	else
		run_sender(&peer);

	rdma_destroy_qp(peer.id);
	must(dca_lease_put(peer.pool, peer.mailbox.id), "dca_lease_put");
	must(dca_pool_destroy(peer.pool), "dca_pool_destroy");
	must(dca_backend_destroy(peer.backend), "dca_backend_destroy");
	if (receiver)
		rdma_destroy_ep(peer.id);
	rdma_destroy_ep(endpoint);
	return EXIT_SUCCESS;
}
