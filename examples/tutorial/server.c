// SPDX-License-Identifier: BSD-2-Clause
#include <fcntl.h>
#include <poll.h>
#include <time.h>

#include "../verbs/must.h"
#include "server.h"

#define CHECK_EVERY_MS 250

static void print_log(void *context, enum dca_log_level level, const char *line)
{
	(void)context;
	if (level <= DCA_LOG_WARNING)
		warnx("%s", line);
}

void server_open(struct server *server)
{
	struct dca_pool_attr attr = { sizeof(attr), .max_size = server->cap,
				      .log = print_log };

	must(dca_verbs_pool_create(server->pd, &attr, &server->pool), "pool");
	server->channel = ibv_create_comp_channel(server->pd->context);
	must_get(server->channel, "channel");
	must_sys(fcntl(server->channel->fd, F_SETFL, O_NONBLOCK), "fcntl");
}

static bool create_queues(struct connection *c)
{
	struct server *server = c->server;
	struct ibv_qp_init_attr init = {
		.cap = { REAL_DEPTH, RECEIVES, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};
	struct dca_verbs_qp_attr attr = {
		.struct_size = sizeof(attr),
		.user_data = (uintptr_t)c,
		.depth = DEPTH,
		.receive_size = MESSAGE_SIZE,
		.max_receives = RECEIVES,
		.created = &init,
	};
	struct ibv_qp *real;

	c->real_cq = ibv_create_cq(server->pd->context, REAL_DEPTH + RECEIVES,
				   c, server->channel, 0);
	if (!c->real_cq || ibv_req_notify_cq(c->real_cq, 0) ||
	    dca_verbs_cq_create(server->pool, c->real_cq, NULL, &c->cq))
		return false;
	init.send_cq = init.recv_cq = c->real_cq;
	real = peer_create_qp(c->peer, &init);
	return real && !dca_verbs_qp_create(c->cq, real, &attr, &c->qp);
}

struct connection *connection_open(struct server *server, void *peer)
{
	struct connection *c = must_get(malloc(sizeof(*c)), "malloc");

	*c = (struct connection){ .server = server, .peer = peer };
	LIST_INSERT_HEAD(&server->connections, c, node);
	if (create_queues(c))
		return c;
	connection_close(c);
	return NULL;
}

void connection_close(struct connection *c)
{
	if (c->message.id)
		must(dca_lease_put(c->server->pool, c->message.id), "put");
	if (c->qp)
		must(dca_verbs_qp_destroy(c->qp), "QP");
	peer_close(c->peer); /* destroys the real QP */
	if (c->cq)
		must(dca_verbs_cq_destroy(c->cq), "CQ");
	if (c->real_cq)
		must(ibv_destroy_cq(c->real_cq), "real CQ");
	LIST_REMOVE(c, node);
	free(c);
}

static void leave(struct connection *c)
{
	c->is_leaving = true;
	if (dca_verbs_qp_drain(c->qp, 0) != -ETIMEDOUT)
		connection_close(c);
}

/* Returns 1 if there is a message to answer, 0 if not, or an error. */
static int receive(struct connection *c)
{
	struct ibv_wc wc;
	int count = dca_verbs_poll_cq(c->cq, 1, &wc);

	if (count < 1)
		return count;
	if (wc.status != IBV_WC_SUCCESS)
		return -EIO;
	must(dca_lease_find(c->server->pool, wc.wr_id, &c->message), "find");
	c->length = wc.byte_len;
	return 1;
}

static int answer(struct connection *c)
{
	struct ibv_sge sge = { (uintptr_t)c->message.addr, c->length, 0 };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_INLINE };
	int ret = dca_verbs_post_send(c->qp, &wr, NULL);

	if (ret)
		return ret;
	must(dca_lease_put(c->server->pool, c->message.id), "put");
	c->message.id = 0;
	c->server->echoes++;
	return 0;
}

static void serve(struct connection *c)
{
	/* That covers all that came before the CQ was armed, and no flood. */
	for (int i = 0; i < 2 * RECEIVES && !c->is_leaving; i++) {
		int ret = c->message.id ? 1 : receive(c);

		if (!ret)
			return;
		if (ret > 0 && !c->length) {
			leave(c);
			return;
		}
		if (ret > 0)
			ret = answer(c);
		c->server->shortages += ret == -EAGAIN;
		if (ret == -EAGAIN || ret == -ENOSPC)
			return; /* until its DCA_EVENT_TURN */
		if (ret) {
			connection_close(c);
			return;
		}
	}
}

static void take_cq_event(struct server *server)
{
	struct ibv_cq *real_cq;
	void *connection;

	if (ibv_get_cq_event(server->channel, &real_cq, &connection))
		return;
	ibv_ack_cq_events(real_cq, 1);
	if (ibv_req_notify_cq(real_cq, 0))
		connection_close(connection);
	else
		serve(connection);
}

static void take_pool_event(struct server *server)
{
	struct dca_event event;

	if (dca_pool_dispatch(server->pool, 1, &event) < 1)
		return;
	if (event.kind == DCA_EVENT_TURN)
		serve((struct connection *)(uintptr_t)event.user_data);
	else if (event.kind == DCA_EVENT_DRAINED)
		leave((struct connection *)(uintptr_t)event.user_data);
}

static void drop_stuck_peers(struct server *server)
{
	struct connection *c, *next;

	for (c = LIST_FIRST(&server->connections); c; c = next) {
		struct dca_verbs_qp_stats stats = { .struct_size =
							    sizeof(stats) };

		next = LIST_NEXT(c, node);
		must(dca_verbs_qp_query(c->qp, &stats), "query");
		if (stats.stalled_ns > server->patience_ns) {
			server->dropped++;
			connection_close(c);
		}
	}
}

static bool check_is_due(struct server *server)
{
	struct timespec now;
	uint64_t now_ns;

	clock_gettime(CLOCK_MONOTONIC, &now);
	now_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	if (now_ns < server->next_check_ns)
		return false;
	server->next_check_ns = now_ns + CHECK_EVERY_MS * UINT64_C(1000000);
	return true;
}

bool server_step(struct server *server, int fd)
{
	struct pollfd fds[] = { { server->channel->fd, POLLIN, 0 },
				{ dca_pool_fd(server->pool), POLLIN, 0 },
				{ fd, POLLIN, 0 } };

	if (poll(fds, 3, CHECK_EVERY_MS) < 0 && errno != EINTR)
		err(EXIT_FAILURE, "poll");
	if (fds[0].revents)
		take_cq_event(server);
	if (fds[1].revents)
		take_pool_event(server);
	if (check_is_due(server))
		drop_stuck_peers(server);
	return fds[2].revents;
}

void server_close(struct server *server)
{
	struct connection *c, *next;

	for (c = LIST_FIRST(&server->connections); c; c = next) {
		next = LIST_NEXT(c, node);
		connection_close(c);
	}
	must(dca_pool_destroy(server->pool), "pool");
	must(ibv_destroy_comp_channel(server->channel), "channel");
}
