// SPDX-License-Identifier: BSD-2-Clause
#include <poll.h>
#include <stdlib.h>

#include "mesh.h"

#define BATCH 32
#define SEND_CQ_SIZE 1023
#define RECEIVE_CQ_SIZE 8191
/* A silence this long is a lost wake-up, however slow the guest. */
#define SILENCE_MS 60000
#define MOST_REST_NS (120000 * NS_PER_MS)

struct header {
	uint32_t sender, number;
};

struct mesh mesh;

static struct ibv_cq *create_cq(int size)
{
	struct ibv_cq *cq =
		ibv_create_cq(net.pd->context, size, NULL, mesh.channel, 0);

	ck_assert_ptr_nonnull(cq);
	assert_ok(ibv_req_notify_cq(cq, 0));
	return cq;
}

static void create_end(struct end *end)
{
	struct ibv_qp_init_attr init = {
		.send_cq = mesh.real_sends,
		.recv_cq = mesh.real_receives,
		.srq = dca_verbs_srq_handle(mesh.srq),
		.cap = { .max_send_wr = REAL_DEPTH, .max_send_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
	struct dca_verbs_qp_attr attr = mesh.attr.qp;

	attr.struct_size = sizeof(attr);
	attr.user_data = (uint64_t)(end - mesh.ends);
	attr.depth = DEPTH;
	end->real = ibv_create_qp(net.pd, &init);
	assert_ok(end->real ? 0 : errno);
	assert_ok(dca_verbs_qp_create(mesh.sends, end->real, &attr, &end->qp));
}

void mesh_open(struct mesh_attr attr)
{
	attr.longest = attr.longest ? attr.longest : MESSAGE_SIZE;
	attr.send_cq.struct_size = sizeof(attr.send_cq);
	attr.srq.struct_size = sizeof(attr.srq);
	if (!attr.srq.buffer_size)
		attr.srq.buffer_size = attr.longest;
	mesh = (struct mesh){
		.attr = attr,
		.count = 2 * attr.connections,
		.ends = calloc(attr.connections, 2 * sizeof(*mesh.ends)),
		.channel = ibv_create_comp_channel(net.pd->context),
	};
	ck_assert(mesh.ends && mesh.channel);
	assert_ok(dca_pool_destroy(pool));
	pool = new_pool(attr.pool);

	mesh.real_sends = create_cq(SEND_CQ_SIZE);
	mesh.real_receives = create_cq(RECEIVE_CQ_SIZE);
	assert_ok(dca_verbs_cq_create(pool, mesh.real_sends, &attr.send_cq,
				      &mesh.sends));
	assert_ok(dca_verbs_cq_create(pool, mesh.real_receives, NULL,
				      &mesh.receives));
	assert_ok(dca_verbs_srq_create(pool, &attr.srq, &mesh.srq));
	for (struct end *end = mesh.ends; end < mesh.ends + mesh.count;
	     end += 2) {
		create_end(&end[0]);
		create_end(&end[1]);
		connect_qps((struct pair){ end[0].real, end[1].real });
	}
}

void destroy_end(struct end *end)
{
	assert_ok(dca_verbs_qp_destroy(end->qp));
	assert_ok(ibv_destroy_qp(end->real));
	end->qp = NULL;
}

void mesh_close(void)
{
	struct dca_pool_stats left;

	for (uint32_t i = 0; i < mesh.count; i++) {
		if (mesh.ends[i].qp)
			destroy_end(&mesh.ends[i]);
	}
	assert_ok(dca_verbs_srq_destroy(mesh.srq));
	assert_ok(dca_verbs_cq_destroy(mesh.sends));
	assert_ok(dca_verbs_cq_destroy(mesh.receives));
	left = pool_stats();
	ck_assert_uint_eq(left.leases, 0);
	ck_assert_uint_eq(left.qps, 0);
	ck_assert_uint_eq(left.attached_bytes + left.leased_bytes, 0);
	assert_ok(ibv_destroy_cq(mesh.real_sends));
	assert_ok(ibv_destroy_cq(mesh.real_receives));
	assert_ok(ibv_destroy_comp_channel(mesh.channel));
	free(mesh.ends);
}

struct dca_verbs_srq_stats srq_stats(void)
{
	struct dca_verbs_srq_stats stats = { .struct_size = sizeof(stats) };

	assert_ok(dca_verbs_srq_query(mesh.srq, &stats));
	return stats;
}

static uint32_t seed_of(struct header header)
{
	return (header.sender * 7919 + header.number) * 2654435761U;
}

static uint32_t text_length(struct header header)
{
	return (seed_of(header) >> 8) %
	       (mesh.attr.longest - (uint32_t)sizeof(header) + 1);
}

int post_next(struct end *end)
{
	struct header header = { (uint32_t)(end - mesh.ends), end->sent };
	uint8_t text[MESSAGE_SIZE];
	struct ibv_sge parts[] = {
		{ .addr = (uintptr_t)&header, .length = sizeof(header) },
		{ .addr = (uintptr_t)text, .length = text_length(header) },
	};
	struct ibv_send_wr *refused;
	struct ibv_send_wr wr = {
		.wr_id = (uint64_t)~header.sender << 32 | header.number,
		.sg_list = parts,
		.num_sge = 2,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_INLINE,
	};
	int ret;

	if (mesh.attr.ask_every && (end->sent + 1) % mesh.attr.ask_every == 0)
		wr.send_flags |= IBV_SEND_SIGNALED;
	fill(text, parts[1].length, seed_of(header));
	ret = dca_verbs_post_send(end->qp, &wr, &refused);
	if (ret) {
		assert_ok(refused != &wr);
		mesh.refusals++;
		return ret;
	}
	end->sent++;
	mesh.under_way++;
	return 0;
}

static bool may_post(const struct end *end)
{
	return end->sent < end->wanted && end->qp && !end->refused &&
	       !end->failed &&
	       (!mesh.attr.credits || mesh.under_way < mesh.attr.credits);
}

static void post_wanted(struct end *end)
{
	while (may_post(end)) {
		int ret = post_next(end);

		if (ret == -EAGAIN || ret == -ENOSPC)
			end->refused = true;
		else if (ret < 0 && end->doomed)
			end->failed = true;
		else
			assert_ok(ret);
	}
}

static void check_send(const struct ibv_wc *wc)
{
	uint32_t sender = ~(uint32_t)(wc->wr_id >> 32);
	struct end *end;

	assert_ok(sender >= mesh.count);
	end = &mesh.ends[sender];
	assert_ok(!end->qp || wc->qp_num != end->real->qp_num);
	if (wc->status && end->doomed) {
		end->failed = true;
		mesh.failures++;
		return;
	}
	assert_ok(wc->status);
	assert_ok((uint32_t)wc->wr_id + 1 -
		  ++end->completed * mesh.attr.ask_every);
}

static void check_receive(const struct ibv_wc *wc)
{
	const struct header *header;
	const struct end *receiver;
	struct dca_lease lease;

	if (wc->status) {
		mesh.failures++;
		return;
	}
	assert_ok(dca_lease_find(pool, wc->wr_id, &lease));
	header = lease.addr;
	assert_ok(header->sender >= mesh.count);
	receiver = &mesh.ends[header->sender ^ 1];
	assert_ok(!receiver->qp || wc->qp_num != receiver->real->qp_num);
	assert_ok(header->number - mesh.ends[header->sender].arrived++);
	assert_ok(wc->byte_len - sizeof(*header) - text_length(*header));
	assert_filled(header + 1, text_length(*header), seed_of(*header));
	assert_ok(dca_lease_put(pool, lease.id));
	mesh.under_way--;
	mesh.messages++;
	mesh.bytes += wc->byte_len;
}

static bool take(struct dca_verbs_cq *cq, void (*check)(const struct ibv_wc *))
{
	struct ibv_wc batch[BATCH];
	int count = dca_verbs_poll_cq(cq, BATCH, batch);

	assert_ok(count < 0 ? count : 0);
	for (int i = 0; i < count; i++)
		check(&batch[i]);
	return count;
}

bool take_sends(void)
{
	return take(mesh.sends, check_send);
}

bool take_receives(void)
{
	return take(mesh.receives, check_receive);
}

static void take_notified(void)
{
	struct ibv_cq *cq;
	void *context;

	assert_ok(ibv_get_cq_event(mesh.channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	if (cq == mesh.real_sends && mesh.ignores_sends)
		return;
	assert_ok(ibv_req_notify_cq(cq, 0));
	while (cq == mesh.real_sends ? take_sends() : take_receives())
		;
}

static void take_turns(void)
{
	struct dca_event events[BATCH];
	int count = dca_pool_dispatch(pool, BATCH, events);

	assert_ok(count < 0 ? count : 0);
	for (int i = 0; i < count; i++) {
		assert_ok(events[i].kind != DCA_EVENT_TURN);
		assert_ok(!mesh.ends[events[i].user_data].qp);
		mesh.ends[events[i].user_data].refused = false;
		post_wanted(&mesh.ends[events[i].user_data]);
	}
}

/* It acts only when a descriptor tells it to, so a lost wake-up stops it. */
bool mesh_turn(int limit_ms)
{
	struct pollfd fds[] = { { .fd = mesh.channel->fd, .events = POLLIN },
				{ .fd = dca_pool_fd(pool), .events = POLLIN } };
	uint64_t start;
	int ready;

	for (uint32_t i = 0; i < mesh.count; i++)
		post_wanted(&mesh.ends[i]);
	start = now_ns();
	ready = poll(fds, 2, limit_ms);
	mesh.slept_ns += now_ns() - start;
	if (fds[0].revents)
		take_notified();
	if (fds[1].revents)
		take_turns();
	return ready;
}

bool mesh_is_done(void)
{
	uint32_t every = mesh.ignores_sends ? 0 : mesh.attr.ask_every;

	for (uint32_t i = 0; i < mesh.count; i++) {
		const struct end *end = &mesh.ends[i];

		if (!end->doomed &&
		    (end->arrived < end->wanted ||
		     (every && end->completed < end->wanted / every)))
			return false;
	}
	return true;
}

void mesh_run(void)
{
	uint64_t progress = 0, progress_at = now_ns();

	while (!mesh_is_done()) {
		mesh_turn(SILENCE_MS);
		if (mesh.messages != progress) {
			progress = mesh.messages;
			progress_at = now_ns();
		} else if (now_ns() - progress_at >= SILENCE_MS * NS_PER_MS) {
			dca_pool_dump(pool, DCA_DUMP_TEXT, stderr);
			ck_abort_msg("stuck after %d messages", (int)progress);
		}
	}
}

void mesh_rest(uint64_t pinned)
{
	const uint32_t least = mesh.attr.srq.min_posted;
	uint64_t start = now_ns();

	/* By default an SRQ is not elastic, and rests with all of its receives. */
	while ((least && srq_stats().posted > least) ||
	       pool_stats().attached_bytes ||
	       pool_stats().registered_bytes > pinned) {
		if (mesh_turn(SILENCE_MS) && now_ns() - start < MOST_REST_NS)
			continue;
		dca_pool_dump(pool, DCA_DUMP_TEXT, stderr);
		ck_abort_msg("no rest, with %d posted",
			     (int)srq_stats().posted);
	}
}
