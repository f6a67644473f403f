// SPDX-License-Identifier: BSD-2-Clause
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "transport.h"

#define NS_PER_MS UINT64_C(1000000)
#define IDLE_NS (50 * NS_PER_MS)
#define UNIT_SIZE (64 * 1024)
#define POLL_BATCH 32

enum source {
	SOURCE_CM,
	SOURCE_CQ,
	SOURCE_DEVICE,
	SOURCE_POOL,
};

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

static void log_line(void *context, enum dca_log_level level, const char *line)
{
	(void)context;
	if (level != DCA_LOG_DEBUG)
		warnx("%s", line);
}

static void wake_loop(void *context)
{
	const struct transport *transport = context;

	eventfd_write(transport->wake_fd, 1);
}

static void watch(struct transport *transport, int fd, enum source source)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u32 = source };

	must_sys(fcntl(fd, F_SETFL, O_NONBLOCK), "fcntl");
	must_sys(epoll_ctl(transport->epoll_fd, EPOLL_CTL_ADD, fd, &event),
		 "epoll_ctl");
}

static struct ibv_context *find_device(struct transport *transport,
				       const struct rdma_addrinfo *address)
{
	struct rdma_cm_id *id;

	/* With no channel, calls on the id wait for their result. */
	must_sys(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP),
		 "rdma_create_id");
	if (address->ai_flags & RAI_PASSIVE)
		must_sys(rdma_bind_addr(id, address->ai_src_addr), "bind");
	else
		must_sys(rdma_resolve_addr(id, NULL, address->ai_dst_addr,
					   RESOLVE_MS),
			 "resolve");
	if (!id->verbs)
		errx(EXIT_FAILURE, "that address names no RDMA device");
	must_sys(rdma_migrate_id(id, transport->events), "rdma_migrate_id");
	transport->anchor = id;
	return id->verbs;
}

static void open_pool(struct transport *transport, uint32_t cap_kib)
{
	const struct dca_pool_attr attr = {
		.struct_size = sizeof(attr),
		.unit_size = UNIT_SIZE,
		.max_size = (uint64_t)cap_kib * 1024,
		.idle_ns = IDLE_NS,
		.flags = DCA_POOL_SINGLE_THREADED,
		.log = log_line,
		.wake = wake_loop,
		.context = transport,
	};
	const uint32_t least = RECEIVE_BUFFERS * MESSAGE_SIZE + UNIT_SIZE;

	/* The SRQ keeps its leases, so a ring would wait for them in vain. */
	if (cap_kib && attr.max_size < least)
		errx(2, "the cap must be at least %u KiB", least / 1024);
	must(dca_verbs_backend_create(transport->pd, NULL, &transport->backend),
	     "dca_verbs_backend_create");
	must(dca_pool_create(transport->backend, &attr, &transport->pool),
	     "dca_pool_create");
}

void transport_open(struct transport *transport, const struct options *options)
{
	int cq_size =
		(int)options->connections * SEND_QUEUE_DEPTH + RECEIVE_BUFFERS;
	struct ibv_context *device;

	transport->room = transport->unfinished = options->connections;
	transport->epoll_fd = must_sys(epoll_create1(EPOLL_CLOEXEC), "epoll");
	transport->wake_fd = must_sys(eventfd(0, EFD_CLOEXEC), "eventfd");
	transport->events = must_get(rdma_create_event_channel(), "rdma_cm");

	device = find_device(transport, options->address);
	transport->pd = must_get(ibv_alloc_pd(device), "ibv_alloc_pd");
	transport->completions = must_get(ibv_create_comp_channel(device),
					  "ibv_create_comp_channel");
	transport->cq = must_get(ibv_create_cq(device, cq_size, NULL,
					       transport->completions, 0),
				 "ibv_create_cq");
	must(ibv_req_notify_cq(transport->cq, 0), "ibv_req_notify_cq");
	open_pool(transport, options->cap_kib);
	receive_open(transport);

	watch(transport, transport->events->fd, SOURCE_CM);
	watch(transport, transport->completions->fd, SOURCE_CQ);
	watch(transport, device->async_fd, SOURCE_DEVICE);
	watch(transport, transport->wake_fd, SOURCE_POOL);
}

static void poll_completions(struct transport *transport)
{
	struct ibv_wc batch[POLL_BATCH];
	struct ibv_cq *cq;
	void *context;
	int count;

	if (ibv_get_cq_event(transport->completions, &cq, &context))
		return;
	ibv_ack_cq_events(cq, 1);
	must(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");

	while ((count = must_sys(ibv_poll_cq(cq, POLL_BATCH, batch), "poll"))) {
		for (int i = 0; i < count; i++) {
			if (request_of(&batch[i]) == REQUEST_RECEIVE)
				receive_completed(transport, &batch[i]);
			else
				send_completed(transport, &batch[i]);
		}
	}
}

static void check_device(struct transport *transport)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(transport->pd->context, &event)) {
		if (event.event_type == IBV_EVENT_DEVICE_FATAL)
			dca_backend_set_lost(transport->backend);
		ibv_ack_async_event(&event);
	}
}

/* Returns when to come back. */
static uint64_t maintain(struct transport *transport, uint64_t now)
{
	uint64_t next;

	must(dca_pool_maintain(transport->pool, now, &next), "maintain");
	send_serve_waiters(transport);
	send_nudge_stalled(transport, now);
	return next < now + IDLE_NS ? next : now + IDLE_NS;
}

void transport_run(struct transport *transport)
{
	uint64_t deadline = 0;

	while (transport->unfinished) {
		uint64_t now = now_ns();
		struct epoll_event event;
		eventfd_t wakes;
		int wait_ms;

		if (now >= deadline)
			deadline = maintain(transport, now);
		wait_ms = deadline > now ?
				  (int)((deadline - now) / NS_PER_MS) + 1 :
				  0;
		if (epoll_wait(transport->epoll_fd, &event, 1, wait_ms) < 1)
			continue;

		switch ((enum source)event.data.u32) {
		case SOURCE_CM:
			connection_handle_events(transport);
			break;
		case SOURCE_CQ:
			poll_completions(transport);
			break;
		case SOURCE_DEVICE:
			check_device(transport);
			break;
		case SOURCE_POOL:
			eventfd_read(transport->wake_fd, &wakes);
			deadline = 0;
			break;
		}
	}
}

static void print_figures(const struct transport *transport)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	must(dca_pool_query(transport->pool, &stats), "dca_pool_query");
	printf("%s: sends=%" PRIu64 " signaled=%" PRIu64 " failed=%" PRIu64
	       " waits=%" PRIu64 " nudges=%" PRIu64 " peak_kib=%" PRIu64 "\n",
	       program_invocation_short_name, transport->sends,
	       transport->signaled, transport->failed_sends, transport->waits,
	       transport->nudges, stats.peak_bytes / 1024);
}

void transport_close(struct transport *transport)
{
	print_figures(transport);
	receive_close(transport);
	must(dca_pool_destroy(transport->pool), "dca_pool_destroy");
	must(dca_backend_destroy(transport->backend), "dca_backend_destroy");
	must(ibv_destroy_cq(transport->cq), "ibv_destroy_cq");
	must(ibv_destroy_comp_channel(transport->completions), "channel");
	must(ibv_dealloc_pd(transport->pd), "ibv_dealloc_pd");
	rdma_destroy_id(transport->anchor);
	rdma_destroy_event_channel(transport->events);
	close(transport->wake_fd);
	close(transport->epoll_fd);
}
