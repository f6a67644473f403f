// SPDX-License-Identifier: BSD-2-Clause
/* The tutorial's server on the mock NIC, with clients of plain verbs. */
#undef NDEBUG
#include <assert.h>
#include <stdio.h>

#include <libdca/mock_nic.h>

#include "../verbs/must.h"
#include "server.h"

#define FOR_EVER UINT64_MAX
#define MANY 10000

/* Every message is MESSAGE_SIZE bytes, each of which is its number. */
struct client {
	struct ibv_qp *qp, *far_end; /* the latter is NULL once it is closed */
	struct ibv_cq *cq;
	struct ibv_mr *region; /* of bytes[] */
	uint32_t sent, echoed;
	uint8_t bytes[2][MESSAGE_SIZE]; /* to send, and to receive */
};

static struct server server;

struct ibv_qp *peer_create_qp(void *peer, struct ibv_qp_init_attr *init)
{
	struct client *client = peer;

	client->far_end = must_get(ibv_create_qp(server.pd, init), "QP");
	must(dca_nic_connect(client->qp, client->far_end), "connect");
	return client->far_end;
}

void peer_close(void *peer)
{
	struct client *client = peer;

	must(ibv_destroy_qp(client->far_end), "QP");
	client->far_end = NULL;
}

static struct ibv_sge buffer(struct client *client, int index, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)client->bytes[index], length,
				 client->region->lkey };
}

static void post_receive(struct client *client)
{
	struct ibv_sge sge = buffer(client, 1, MESSAGE_SIZE);
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	must(ibv_post_recv(client->qp, &wr, &bad), "receive");
}

static struct client *connect_client(void)
{
	struct client *client = must_get(calloc(1, sizeof(*client)), "calloc");
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };

	client->cq = ibv_create_cq(server.pd->context, 2, NULL, NULL, 0);
	init.send_cq = init.recv_cq = must_get(client->cq, "CQ");
	client->qp = must_get(ibv_create_qp(server.pd, &init), "QP");
	client->region = ibv_reg_mr(server.pd, client->bytes,
				    sizeof(client->bytes),
				    IBV_ACCESS_LOCAL_WRITE);
	must_get(client->region, "region");
	must_get(connection_open(&server, client), "connection");
	post_receive(client);
	return client;
}

static void free_client(struct client *client)
{
	must(ibv_destroy_qp(client->qp), "QP");
	must(ibv_destroy_cq(client->cq), "CQ");
	must(ibv_dereg_mr(client->region), "region");
	free(client);
}

/* Checks an echo, or else lets the server run. Returns whether a send is over. */
static bool poll_client(struct client *client)
{
	struct ibv_wc wc;

	if (!must_sys(ibv_poll_cq(client->cq, 1, &wc), "poll")) {
		server_step(&server, -1);
		return false;
	}
	assert(wc.status == IBV_WC_SUCCESS);
	if (wc.opcode == IBV_WC_SEND)
		return true;
	assert(wc.byte_len == MESSAGE_SIZE);
	for (int i = 0; i < MESSAGE_SIZE; i++)
		assert(client->bytes[1][i] == (uint8_t)client->echoed);
	client->echoed++;
	post_receive(client);
	return false;
}

static void send_bytes(struct client *client, uint32_t length)
{
	struct ibv_sge sge = buffer(client, 0, length);
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = length > 0,
					.opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED };

	must(ibv_post_send(client->qp, &wr, &bad), "send");
	while (!poll_client(client))
		;
}

static void send_message(struct client *client)
{
	memset(client->bytes[0], (int)client->sent++, MESSAGE_SIZE);
	send_bytes(client, MESSAGE_SIZE);
	server_step(&server, -1);
}

static void await_echoes(struct client *client)
{
	while (client->echoed < client->sent)
		poll_client(client);
}

static void begin(uint64_t cap, uint64_t patience_ns)
{
	server = (struct server){ .pd = server.pd,
				  .cap = cap,
				  .patience_ns = patience_ns };
	server_open(&server);
}

static void end(struct client **clients, int count)
{
	struct dca_nic_stats nic = { .struct_size = sizeof(nic) };

	server_close(&server);
	for (int i = 0; i < count; i++)
		free_client(clients[i]);
	must(dca_nic_query(&nic), "query");
	assert(!nic.violations && !nic.registered_bytes && !nic.qps);
}

static void a_slow_peer_holds_up_nobody(void)
{
	struct client *slow, *quick;

	begin(256 << 10, FOR_EVER);
	slow = connect_client();
	quick = connect_client();

	dca_nic_stall(slow->far_end); /* Replies to it pile up... */
	while (!server.shortages)
		send_message(slow);
	send_message(quick); /* ...and the other is still served. */
	await_echoes(quick);
	assert(slow->echoed == 0 && slow->sent > REAL_DEPTH);

	dca_nic_resume(slow->far_end); /* Nothing was lost. */
	await_echoes(slow);
	end((struct client *[]){ slow, quick }, 2);
}

static void a_stuck_peer_is_dropped(void)
{
	struct client *stuck, *idle;

	begin(1 << 20, 100000000);
	stuck = connect_client();
	idle = connect_client();
	dca_nic_stall(stuck->far_end);
	send_message(stuck);
	while (stuck->far_end)
		server_step(&server, -1);
	assert(server.dropped == 1 && idle->far_end);
	end((struct client *[]){ stuck, idle }, 2);
}

static void a_peer_that_dies_while_it_waits_is_closed(void)
{
	struct client *client;

	begin(256 << 10, FOR_EVER);
	client = connect_client();
	dca_nic_stall(client->far_end);
	while (!server.shortages)
		send_message(client);
	dca_nic_kill(client->far_end);
	while (client->far_end)
		server_step(&server, -1);
	assert(LIST_EMPTY(&server.connections));
	end(&client, 1);
}

static void a_peer_that_leaves_gets_every_echo(void)
{
	struct client *client;

	begin(1 << 20, FOR_EVER);
	client = connect_client();
	dca_nic_stall(client->far_end);
	for (int i = 0; i < 10 * REAL_DEPTH; i++)
		send_message(client);
	send_bytes(client, 0);
	while (!LIST_FIRST(&server.connections)->is_leaving)
		server_step(&server, -1);
	dca_nic_resume(client->far_end);
	await_echoes(client);
	while (client->far_end)
		server_step(&server, -1);
	assert(client->echoed == 10 * REAL_DEPTH);
	end(&client, 1);
}

static void many_connections_pin_only_their_receives(void)
{
	struct dca_pool_stats pool = { .struct_size = sizeof(pool) };
	static struct client *clients[MANY];

	begin(128 << 20, FOR_EVER);
	for (int i = 0; i < MANY; i++)
		clients[i] = connect_client();
	for (int i = 0; i < MANY; i += 10) {
		send_message(clients[i]);
		await_echoes(clients[i]);
	}
	must(dca_pool_query(server.pool, &pool), "query");
	printf("%d connections pin %u MiB\n", MANY,
	       (unsigned int)(pool.registered_bytes >> 20));
	assert(pool.registered_bytes <= 44 << 20);
	end(clients, MANY);
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *nic = must_get(ibv_open_device(*devices), "mock0");

	server.pd = must_get(ibv_alloc_pd(nic), "PD");
	a_slow_peer_holds_up_nobody();
	a_stuck_peer_is_dropped();
	a_peer_that_dies_while_it_waits_is_closed();
	a_peer_that_leaves_gets_every_echo();
	if (argc < 2 || strcmp(argv[1], "--few") != 0)
		many_connections_pin_only_their_receives();
	must(ibv_dealloc_pd(server.pd), "PD");
	ibv_free_device_list(devices);
	return ibv_close_device(nic);
}
