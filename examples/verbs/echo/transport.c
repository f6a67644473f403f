// SPDX-License-Identifier: BSD-2-Clause
#include <poll.h>
#include <unistd.h>

#include "endpoint.h"
#include "transport.h"

struct transport transport = { .count = 16, .messages = 20 };
static struct rdma_event_channel *cm;
static struct ibv_cq *real_cq;
static struct dca_pool *pool;
static struct dca_verbs_cq *cq;
static struct dca_verbs_srq *srq;
static struct connection *connections;
static uint32_t opened, closed, waits;
static bool device_gone;

static void parse_options(int argc, char **argv, bool server)
{
	struct rdma_addrinfo hints = { .ai_flags = server ? RAI_PASSIVE : 0,
				       .ai_port_space = RDMA_PS_TCP };
	uint32_t *values[] = { ['c'] = &transport.count,
			       ['d'] = &transport.drop_every,
			       ['m'] = &transport.cap_kib,
			       ['n'] = &transport.messages };
	const char *letters = server ? "c:m:" : "c:m:n:d:";
	int option;

	while ((option = getopt(argc, argv, letters)) > 0 && option != '?') {
		char *end;
		long number = strtol(optarg, &end, 10);

		if (*end || number < 1 || number > 1000000)
			errx(2, "'%s' is no number from 1 to 1000000", optarg);
		*values[option] = (uint32_t)number;
	}
	if (option == '?' || argc - optind != 2)
		errx(2, "usage: [-c CONNECTIONS] [-m CAP_KIB] %sADDRESS PORT",
		     server ? "" : "[-n MESSAGES] [-d DROP_EVERY] ");
	argv += optind;
	if (rdma_getaddrinfo(argv[0], argv[1], &hints, &transport.address))
		errx(2, "cannot resolve %s port %s", argv[0], argv[1]);
}

static struct rdma_cm_id *new_id(void)
{
	struct rdma_cm_id *id;

	must_sys(rdma_create_ep(&id, transport.address, NULL, NULL), "address");
	must_sys(rdma_migrate_id(id, cm), "rdma_migrate_id");
	return id;
}

void transport_open(int argc, char **argv, bool server)
{
	struct dca_pool_attr limits = { sizeof(limits), .unit_size = 65536 };
	struct dca_verbs_srq_attr receives = { sizeof(receives),
					       .buffer_size = MESSAGE_SIZE };
	struct ibv_context *device;

	parse_options(argc, argv, server);
	connections = must_get(
		calloc(transport.count, sizeof(struct connection)), "calloc");
	cm = must_get(rdma_create_event_channel(), "rdma_cm");
	transport.anchor = new_id();
	device = transport.anchor->verbs;
	if (!device)
		errx(EXIT_FAILURE, "that address names no RDMA device");
	receives.min_posted = CREDITS;
	receives.max_posted = transport.count * CREDITS;
	/* On iWARP a message that finds the SRQ empty ends its connection. */
	if (device->device->transport_type == IBV_TRANSPORT_IWARP)
		receives.min_posted = receives.max_posted;
	limits.max_size = transport.cap_kib * UINT64_C(1024);

	real_cq = ibv_create_cq(
		device, 2 * (int)receives.max_posted, NULL,
		must_get(ibv_create_comp_channel(device), "channel"), 0);
	must(ibv_req_notify_cq(must_get(real_cq, "CQ"), 0), "notify");
	must(dca_verbs_pool_create(transport.anchor->pd, &limits, &pool),
	     "pool");
	must(dca_verbs_cq_create(pool, real_cq, NULL, &cq), "CQ");
	must(dca_verbs_srq_create(pool, &receives, &srq), "SRQ");
}

/* An idle connection holds a real queue of 3, and no buffer. */
static void open_connection(struct rdma_cm_id *id, bool accept)
{
	struct connection *connection = &connections[opened];
	struct dca_verbs_qp_attr attr = { sizeof(attr), .user_data = opened,
					  .depth = 2 * CREDITS };
	struct ibv_qp_init_attr init = {
		.send_cq = real_cq,
		.recv_cq = real_cq,
		.srq = dca_verbs_srq_handle(srq),
		.cap = { .max_send_wr = 3, .max_send_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	*connection = (struct connection){ .id = id, .number = opened++ };
	id->context = connection;
	if (!open_endpoint(id, accept, init, cq, attr, &connection->qp))
		return;
	must_get(connection->qp, "QP");
	connection_close(connection);
}

void transport_connect(void)
{
	open_connection(new_id(), false);
}

void connection_close(struct connection *connection)
{
	if (!connection || !connection->qp)
		return;
	must(abort_endpoint(connection->id, connection->qp), "close");
	connection->qp = NULL;
	closed++;
	on_close(connection);
}

bool connection_send(struct connection *to, const void *bytes, size_t length)
{
	struct ibv_sge sge = { (uintptr_t)bytes, (uint32_t)length, 0 };
	struct ibv_send_wr *refused, wr = { .sg_list = &sge,
					    .num_sge = 1,
					    .opcode = IBV_WR_SEND,
					    .send_flags = IBV_SEND_INLINE };
	int ret = dca_verbs_post_send(to->qp, &wr, &refused);

	if (ret == -EAGAIN || ret == -ENOSPC)
		waits++;
	else if (ret)
		connection_close(to);
	return !ret;
}

static void take_cm_event(void)
{
	struct rdma_cm_event *taken, event;

	must_sys(rdma_get_cm_event(cm, &taken), "rdma_get_cm_event");
	event = *taken;
	rdma_ack_cm_event(taken);
	if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		device_gone = !dca_backend_set_lost(dca_pool_backend(pool));
	} else if (event.event == RDMA_CM_EVENT_ESTABLISHED) {
		on_writable(event.id->context);
	} else if (event.event != RDMA_CM_EVENT_CONNECT_REQUEST) {
		connection_close(event.id->context);
	} else if (opened < transport.count) {
		open_connection(event.id, true);
	} else {
		rdma_reject(event.id, NULL, 0);
		rdma_destroy_id(event.id);
	}
}

/* No send is signaled, so a completion is a message or a failure. */
static bool take_completion(void)
{
	struct dca_lease message;
	struct ibv_wc wc;
	uint64_t number;

	if (dca_verbs_poll_cq(cq, 1, &wc) < 1)
		return false;
	must(dca_verbs_cq_find_qp(cq, wc.qp_num, &number),
	     "dca_verbs_cq_find_qp");
	if (wc.status != IBV_WC_SUCCESS) {
		connection_close(&connections[number]);
		return true;
	}
	must(dca_lease_find(pool, wc.wr_id, &message), "dca_lease_find");
	on_message(&connections[number], message.addr, wc.byte_len);
	must(dca_lease_put(pool, message.id), "dca_lease_put");
	return true;
}

static void transport_close(void)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };
	struct ibv_comp_channel *channel = real_cq->channel;

	for (uint32_t i = 0; i < opened; i++)
		connection_close(&connections[i]);
	must(dca_verbs_srq_destroy(srq), "dca_verbs_srq_destroy");
	must(dca_verbs_cq_destroy(cq), "dca_verbs_cq_destroy");
	must(dca_pool_query(pool, &stats), "dca_pool_query");
	must(dca_pool_destroy(pool), "dca_pool_destroy");
	ibv_destroy_cq(real_cq);
	ibv_destroy_comp_channel(channel);
	rdma_destroy_ep(transport.anchor);
	rdma_destroy_event_channel(cm);
	rdma_freeaddrinfo(transport.address);
	free(connections);
	printf("%s: device_gone=%d waits=%u peak_kib=%u\n",
	       program_invocation_short_name, device_gone, waits,
	       (uint32_t)(stats.peak_bytes / 1024));
}

bool transport_run(void)
{
	struct pollfd fds[] = { { cm->fd, POLLIN, 0 },
				{ real_cq->channel->fd, POLLIN, 0 },
				{ dca_pool_fd(pool), POLLIN, 0 } };
	struct dca_event event;
	bool busy = false;
	void *unused;

	while (closed < transport.count && !device_gone) {
		must_sys(poll(fds, 3, busy ? 0 : -1), "poll");
		/* First: closing a connection withdraws its events. */
		if (fds[0].revents)
			take_cm_event();
		if (fds[1].revents &&
		    !ibv_get_cq_event(real_cq->channel, &real_cq, &unused)) {
			ibv_ack_cq_events(real_cq, 1);
			ibv_req_notify_cq(real_cq, 0);
		}
		if (fds[2].revents && dca_pool_dispatch(pool, 1, &event) > 0 &&
		    event.kind == DCA_EVENT_TURN)
			on_writable(&connections[event.user_data]);
		busy = take_completion();
	}
	transport_close();
	return !device_gone;
}
