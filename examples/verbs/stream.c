// SPDX-License-Identifier: BSD-2-Clause
/*
 * Byte streams over rings that the peer writes. A ring starts at 4 KiB, doubles if
 * it is used up within a tick, and goes back after a tick with no bytes.
 *
 *   writer                          reader
 *   ASK: I hold no ring      --->
 *                            <---   OFFER: this one is yours, and empty
 *   RDMA write, then WROTE   --->
 *                            <---   FREED: those bytes are read
 *                            <---   RECALL: stop writing, and ASK again
 *
 * An ASK follows the writer's last write, so the reader can then swap the ring.
 * At most 4 messages are under way in each direction, as iWARP cannot retry.
 */
#include <endian.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>
#include <rdma/rdma_cma.h>

#include "must.h"

#define SMALLEST_RING 4096U
#define LARGEST_RING (256U * 1024)
#define STREAM_BYTES (1024U * 1024)
#define MOST_UNFREED 2 /* WROTEs */
#define BUSY_AT_ONCE 8 /* connections */
#define RECEIVES 8
#define TICKS_OF_REST 4 /* for the pool to give its memory back */

enum kind {
	ASK,
	OFFER,
	WROTE,
	FREED,
	RECALL
};

/* Big-endian on the wire. */
struct message {
	uint32_t kind, length, rkey, unused;
	uint64_t addr;
};

struct stream {
	struct rdma_cm_id *id;
	struct dca_verbs_qp *qp;
	struct dca_verbs_exposure ring; /* its length is 0 if there is none */
	uint32_t position, ring_start; /* in the stream */
	uint32_t unfreed_writes; /* the writer's */
	uint32_t recent_bytes,
		next_length; /* the reader's; 0 unless recalled */
	bool is_owed_ring;
};

static struct rdma_event_channel *cm;
static struct rdma_addrinfo *address;
static struct ibv_cq *real_cq;
static struct dca_pool *pool;
static struct dca_verbs_cq *cq;
static struct stream *streams;
static uint32_t count, opened, finished, largest_ring, quiet_ticks;
static bool is_reader;

static uint8_t byte_at(uint32_t position)
{
	return (uint8_t)(position * 2654435761U >> 24);
}

static void post(struct stream *stream, struct ibv_send_wr wr,
		 const void *bytes, uint32_t length)
{
	wr.sg_list = &(struct ibv_sge){ (uintptr_t)bytes, length, 0 };
	wr.num_sge = 1;
	wr.send_flags = IBV_SEND_INLINE;
	must(dca_verbs_post_send(stream->qp, &wr, NULL), "post");
}

static void tell(struct stream *stream, enum kind kind, uint32_t length)
{
	struct message message = { htobe32(kind), htobe32(length), 0, 0, 0 };

	if (kind == OFFER) {
		message.rkey = htobe32(stream->ring.rkey);
		message.addr = htobe64(stream->ring.addr);
	}
	post(stream, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, &message,
	     sizeof(message));
}

static uint32_t ring_offset(const struct stream *stream)
{
	return (stream->position - stream->ring_start) % stream->ring.length;
}

static void recall(struct stream *stream, uint32_t next_length)
{
	if (stream->next_length || next_length == stream->ring.length)
		return;
	stream->next_length = next_length;
	tell(stream, RECALL, 0);
}

/* Under a limit it offers a smaller ring; failing that, the next tick tries again. */
static void offer_ring(struct stream *stream)
{
	uint32_t length = MAX(stream->next_length, SMALLEST_RING);
	int ret;

	if (stream->ring.length)
		must(dca_verbs_unexpose(stream->qp, stream->ring.id), "end");
	stream->ring = (struct dca_verbs_exposure){ 0 };
	do {
		ret = dca_verbs_expose(stream->qp, length,
				       IBV_ACCESS_REMOTE_WRITE, &stream->ring);
		stream->is_owed_ring = ret == -ENOMEM || ret == -EAGAIN;
	} while (stream->is_owed_ring && (length /= 2) >= SMALLEST_RING);
	if (stream->is_owed_ring)
		return;
	must(ret, "dca_verbs_expose");
	stream->ring_start = stream->position;
	stream->next_length = 0;
	largest_ring = MAX(largest_ring, length);
	tell(stream, OFFER, length);
}

static void read_some(struct stream *stream, uint32_t length)
{
	const uint8_t *bytes = (uint8_t *)(uintptr_t)stream->ring.addr;

	if (!bytes || length > stream->ring.length - ring_offset(stream))
		errx(EXIT_FAILURE, "the peer names bytes outside its ring");
	bytes += ring_offset(stream);
	for (uint32_t i = 0; i < length; i++) {
		if (bytes[i] != byte_at(stream->position++))
			errx(EXIT_FAILURE, "a byte is wrong");
	}
	finished += stream->position == STREAM_BYTES;
	stream->recent_bytes += length;
	if (MIN(stream->recent_bytes, stream->position - stream->ring_start) >=
	    stream->ring.length)
		recall(stream, MIN(2 * stream->ring.length, LARGEST_RING));
	tell(stream, FREED, length);
}

/* Each write is of half a ring at most, so those that are unfreed never overlap. */
static void write_some(struct stream *stream)
{
	static uint8_t bytes[LARGEST_RING / MOST_UNFREED];
	struct ibv_send_wr write = { .opcode = IBV_WR_RDMA_WRITE };

	while (stream->ring.length && stream->position < STREAM_BYTES &&
	       stream->unfreed_writes < MOST_UNFREED) {
		uint32_t length = MIN(stream->ring.length / MOST_UNFREED,
				      STREAM_BYTES - stream->position);

		write.wr.rdma.rkey = stream->ring.rkey;
		write.wr.rdma.remote_addr =
			stream->ring.addr + ring_offset(stream);
		for (uint32_t i = 0; i < length; i++)
			bytes[i] = byte_at(stream->position++);
		post(stream, write, bytes, length);
		tell(stream, WROTE, length);
		stream->unfreed_writes++;
	}
}

static void on_message(struct stream *stream, const struct message *message)
{
	uint32_t kind = be32toh(message->kind);
	uint32_t length = be32toh(message->length);

	if (is_reader && kind == ASK) {
		offer_ring(stream);
	} else if (is_reader && kind == WROTE) {
		read_some(stream, length);
	} else if (!is_reader && kind == OFFER && length >= SMALLEST_RING &&
		   length <= LARGEST_RING && !(length % MOST_UNFREED)) {
		stream->ring.addr = be64toh(message->addr);
		stream->ring.rkey = be32toh(message->rkey);
		stream->ring.length = length;
		stream->ring_start = stream->position;
		largest_ring = MAX(largest_ring, length);
	} else if (!is_reader && kind == FREED && stream->unfreed_writes) {
		finished += !--stream->unfreed_writes &&
			    stream->position == STREAM_BYTES;
	} else if (!is_reader && kind == RECALL) {
		stream->ring.length = 0;
		tell(stream, ASK, 0);
	} else {
		errx(EXIT_FAILURE, "the peer breaks the protocol");
	}
	if (!is_reader)
		write_some(stream);
}

/* No send is signaled, so a completion is a message or a failure. */
static bool take_completion(void)
{
	struct message message;
	struct dca_lease lease;
	struct ibv_wc wc;
	uint64_t index;

	if (!must_sys(dca_verbs_poll_cq(cq, 1, &wc), "poll"))
		return false;
	/* The reader hangs up at the end, which on iWARP flushes the receives. */
	if (wc.status && finished == count)
		return true;
	if (wc.status || wc.byte_len != sizeof(message))
		errx(EXIT_FAILURE, "no message: %s",
		     ibv_wc_status_str(wc.status));
	must(dca_verbs_cq_find_qp(cq, wc.qp_num, &index), "find the QP");
	must(dca_lease_find(pool, wc.wr_id, &lease), "find the lease");
	memcpy(&message, lease.addr, sizeof(message));
	must(dca_lease_put(pool, lease.id), "put the lease");
	on_message(&streams[index], &message);
	return true;
}

/* Returns whether all bytes have come, and every ring has long been small. */
static bool tick(int timer)
{
	bool is_quiet = finished == count;
	uint64_t ticks;

	must_sys((int)read(timer, &ticks, sizeof(ticks)), "read");
	for (struct stream *at = streams; at < streams + opened; at++) {
		if (at->is_owed_ring)
			offer_ring(at);
		else if (at->ring.length && !at->recent_bytes)
			recall(at, SMALLEST_RING);
		at->recent_bytes = 0;
		is_quiet &= at->ring.length == SMALLEST_RING &&
			    !at->next_length;
	}
	quiet_ticks = is_quiet ? quiet_ticks + 1 : 0;
	return quiet_ticks > TICKS_OF_REST;
}

static struct rdma_cm_id *new_id(void)
{
	struct rdma_cm_id *id;

	must_sys(rdma_create_ep(&id, address, NULL, NULL), "rdma_create_ep");
	must_sys(rdma_migrate_id(id, cm), "rdma_migrate_id");
	return id;
}

static void open_stream(struct rdma_cm_id *id)
{
	struct rdma_conn_param param = { .retry_count = 7,
					 .rnr_retry_count = 7 };
	struct ibv_qp_init_attr init = { .send_cq = real_cq,
					 .recv_cq = real_cq,
					 .cap = { 4, RECEIVES, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	const struct dca_verbs_qp_attr attr = {
		.struct_size = sizeof(attr),
		.user_data = opened,
		.timeout_ns = UINT64_MAX,
		.depth = 16,
		.receive_size = sizeof(struct message),
		.max_receives = RECEIVES,
		.created = &init,
	};
	struct stream *stream = id->context = &streams[opened++];

	stream->id = id;
	must_sys(rdma_create_qp(id, NULL, &init), "rdma_create_qp");
	must(dca_verbs_qp_create(cq, id->qp, &attr, &stream->qp), "wrap");
	must_sys(is_reader ? rdma_accept(id, &param) : rdma_connect(id, &param),
		 "connect");
}

/* Returns whether the peer has hung up. */
static bool take_cm_event(void)
{
	struct rdma_cm_event *taken, event;

	must_sys(rdma_get_cm_event(cm, &taken), "rdma_get_cm_event");
	event = *taken;
	rdma_ack_cm_event(taken);
	if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST && opened < count)
		open_stream(event.id);
	else if (event.event == RDMA_CM_EVENT_DISCONNECTED && finished == count)
		return true;
	else if (event.event != RDMA_CM_EVENT_ESTABLISHED)
		errx(EXIT_FAILURE, "%s", rdma_event_str(event.event));
	else if (!is_reader)
		tell(event.id->context, ASK, 0);
	return false;
}

static void run(void)
{
	const struct itimerspec each_second = { { 1, 0 }, { 1, 0 } };
	int timer = must_sys(timerfd_create(CLOCK_MONOTONIC, 0), "timer");
	struct pollfd fds[] = { { cm->fd, POLLIN, 0 },
				{ real_cq->channel->fd, POLLIN, 0 },
				{ is_reader ? timer : -1, POLLIN, 0 } };
	void *unused;

	must_sys(timerfd_settime(timer, 0, &each_second, NULL), "timer");
	do {
		must(ibv_req_notify_cq(real_cq, 0), "ibv_req_notify_cq");
		while (take_completion())
			;
		while (!is_reader &&
		       opened < MIN(count, finished + BUSY_AT_ONCE))
			open_stream(new_id());
		must_sys(poll(fds, 3, -1), "poll");
		if (fds[1].revents &&
		    !ibv_get_cq_event(real_cq->channel, &real_cq, &unused))
			ibv_ack_cq_events(real_cq, 1);
	} while (!(fds[0].revents && take_cm_event()) &&
		 !(fds[2].revents && tick(timer)));
	close(timer);
}

static long resident_kib(void)
{
	FILE *file = must_get(fopen("/proc/self/smaps_rollup", "r"), "smaps");
	char line[128];
	long kib = 0;

	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, "Rss:", 4))
			kib = strtol(line + 4, NULL, 10);
	}
	fclose(file);
	return kib;
}

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP };
	long wanted = argc == 5 ? strtol(argv[4], NULL, 10) : 0, before;
	struct ibv_comp_channel *channel;
	struct rdma_cm_id *anchor;

	is_reader = wanted && !strcmp(argv[1], "read");
	hints.ai_flags = is_reader ? RAI_PASSIVE : 0;
	if (wanted < 1 || wanted > 2000 ||
	    (!is_reader && strcmp(argv[1], "write") != 0) ||
	    rdma_getaddrinfo(argv[2], argv[3], &hints, &address))
		errx(2, "usage: stream read|write ADDRESS PORT 1..2000");
	count = (uint32_t)wanted;
	cm = must_get(rdma_create_event_channel(), "rdma_cm");
	anchor = new_id();
	if (!anchor->verbs)
		errx(EXIT_FAILURE, "that address names no RDMA device");
	channel = must_get(ibv_create_comp_channel(anchor->verbs), "channel");
	real_cq =
		must_get(ibv_create_cq(anchor->verbs, 32767, NULL, channel, 0),
			 "ibv_create_cq");
	before = resident_kib();
	streams = must_get(calloc(count, sizeof(*streams)), "calloc");
	must(dca_verbs_pool_create(anchor->pd, NULL, &pool), "pool");
	must(dca_verbs_cq_create(pool, real_cq, NULL, &cq), "wrap the CQ");
	if (is_reader) {
		must_sys(rdma_listen(anchor, 4 * BUSY_AT_ONCE), "rdma_listen");
		puts("reader: listening");
		fflush(stdout);
	}

	run();
	printf("%s: streams=%u largest_ring_kib=%u resident_kib_each=%ld\n",
	       is_reader ? "reader" : "writer", finished, largest_ring / 1024,
	       (resident_kib() - before + count - 1) / count);

	for (struct stream *at = streams; at < streams + opened; at++) {
		must(dca_verbs_qp_destroy(at->qp), "dca_verbs_qp_destroy");
		rdma_disconnect(at->id);
		rdma_destroy_ep(at->id);
	}
	must(dca_verbs_cq_destroy(cq), "dca_verbs_cq_destroy");
	must(dca_pool_destroy(pool), "dca_pool_destroy");
	must(ibv_destroy_cq(real_cq), "ibv_destroy_cq");
	must(ibv_destroy_comp_channel(channel), "ibv_destroy_comp_channel");
	rdma_destroy_ep(anchor);
	rdma_destroy_event_channel(cm);
	rdma_freeaddrinfo(address);
	free(streams);
	return EXIT_SUCCESS;
}
