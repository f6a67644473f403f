// SPDX-License-Identifier: BSD-2-Clause
/* A lane's requests: how the near end posts them, and the far end takes them. */
#include <sched.h>

#include "running.h"

#define WINDOW_SIZE 64

struct chain {
	struct ibv_send_wr wrs[MOST_REQUESTS], *bad;
	struct ibv_sge lists[MOST_REQUESTS][MOST_PARTS];
	struct end end;
};

/* Unregistered memory for inline requests, which is spoilt after each post. */
static uint8_t scratch[USUAL_CHAIN * SOURCE_SIZE];

static struct ibv_send_wr bind_request(const struct runner *runner,
				       uint32_t index)
{
	return (struct ibv_send_wr){
		.opcode = IBV_WR_BIND_MW,
		.bind_mw = { .mw = runner->windows[index],
			     .rkey = runner->keys[index],
			     .bind_info = { run.arena, (uintptr_t)bytes_at(0),
					    WINDOW_SIZE,
					    IBV_ACCESS_REMOTE_READ } },
	};
}

static void bind_at_peer(const struct runner *runner, uint32_t index)
{
	struct ibv_send_wr bind = bind_request(runner, index);
	struct ibv_wc wc;

	bind.send_flags = IBV_SEND_SIGNALED;
	expect_ok(end_post((struct end){ .real = runner->far }, &bind, NULL));
	while (!queue_poll(run.far_queue, 1, &wc))
		sched_yield();
	expect_ok(wc.status);
}

void prepare_windows(struct runner *runner)
{
	for (uint32_t i = 0; i < runner->lane->count; i++) {
		const enum ibv_wr_opcode opcode =
			runner->lane->requests[i].opcode;

		if (opcode != IBV_WR_BIND_MW && opcode != IBV_WR_SEND_WITH_INV)
			continue;
		runner->windows[i] = ibv_alloc_mw(device.pd, IBV_MW_TYPE_2);
		ck_assert_ptr_nonnull(runner->windows[i]);
		runner->keys[i] = ibv_inc_rkey(runner->windows[i]->rkey);
		if (opcode == IBV_WR_SEND_WITH_INV)
			bind_at_peer(runner, i);
	}
}

void await_requests(struct runner *runner, uint32_t count)
{
	for (; runner->awaited < count; runner->awaited++) {
		const struct request *request =
			&runner->lane->requests[runner->awaited];
		const struct part buffer = {
			request->remote, receive_size(runner->lane, request)
		};

		if (takes_receive(request))
			post_own_receive(runner->far, runner->awaited,
					 sge_of(buffer));
	}
}

static struct ibv_send_wr address_request(const struct runner *runner,
					  uint32_t index)
{
	const struct lane *lane = runner->lane;
	const struct request *request = &lane->requests[index];
	const uint64_t remote = (uintptr_t)bytes_at(request->remote);
	struct ibv_send_wr wr = { .opcode = request->opcode,
				  .imm_data = (uint32_t)request->operand };

	if (is_datagram(lane)) {
		wr.wr.ud.ah = run.address;
		wr.wr.ud.remote_qpn = runner->far_number;
		wr.wr.ud.remote_qkey = QKEY;
		return wr;
	}
	switch (request->opcode) {
	case IBV_WR_BIND_MW:
		return bind_request(runner, index);
	case IBV_WR_LOCAL_INV:
	case IBV_WR_SEND_WITH_INV:
		wr.invalidate_rkey = runner->keys[request->window];
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		wr.wr.atomic.remote_addr = remote;
		wr.wr.atomic.compare_add = request->operand % 2;
		wr.wr.atomic.swap = request->operand;
		wr.wr.atomic.rkey = run.arena->rkey;
		break;
	default:
		wr.wr.rdma.remote_addr = remote;
		wr.wr.rdma.rkey = run.arena->rkey ^ (lane->fate == BAD_KEY &&
						     index == lane->good);
	}
	return wr;
}

/* False if the refusal is one that passes, so that the lane must wait. */
static bool is_taken(struct runner *runner, int ret, const char *what)
{
	if (run.through_libdca && (ret == -ENOSPC || ret == -EAGAIN)) {
		runner->is_refused = true;
		run.outcome->refusals++;
		return false;
	}
	insist(!ret, "lane %u: %s after request %u gave %d", runner->index,
	       what, runner->posted, ret);
	return true;
}

struct reserving {
	struct dca_verbs_qp *qp;
	struct ibv_sge sge;
};

static int reserve(void *argument)
{
	struct reserving *call = argument;

	return dca_verbs_reserve(call->qp, call->sge.length, &call->sge);
}

static int unreserve(void *argument)
{
	struct reserving *call = argument;

	return dca_verbs_unreserve(call->qp, &call->sge);
}

/* What a program leaves unfilled goes to its peer, so look at all of it. */
static void check_unused(const struct runner *runner, struct ibv_sge sge)
{
	const uint8_t *bytes = (uint8_t *)(uintptr_t)sge.addr;

	for (uint32_t i = 0; i < sge.length; i++)
		insist(!bytes[i] || (bytes[i] & LANE_MARK) == runner->index + 1,
		       "lane %u: byte %u of a reserve is another's: %#x",
		       runner->index, i, bytes[i]);
}

/* Fills one reserve for a request, and for those after it that share it. */
static bool fill_reserve(struct runner *runner, uint32_t first)
{
	const struct request *requests = runner->lane->requests;
	struct reserving call = { .qp = runner->near.wrapped };
	uint32_t end = first;

	do
		call.sge.length += requests[end++].parts[0].length;
	while (end < runner->lane->count &&
	       requests[end].carriage == CARRY_SAME_RESERVE);
	for (bool changes_mind = !roll(&run.dice, 8);; changes_mind = false) {
		if (!is_taken(runner, call_library(reserve, &call),
			      "a reserve"))
			return false;
		check_unused(runner, call.sge);
		if (!changes_mind)
			break;
		expect_ok(call_library(unreserve, &call));
	}
	for (uint32_t i = first; i < end; i++) {
		const struct part part = requests[i].parts[0];

		call.sge.length = part.length;
		memcpy((void *)(uintptr_t)call.sge.addr, bytes_at(part.offset),
		       part.length);
		runner->reserved[i] = call.sge;
		call.sge.addr += part.length;
	}
	return true;
}

static size_t make_inline(struct ibv_send_wr *wr, size_t used)
{
	wr->send_flags |= IBV_SEND_INLINE;
	for (struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge;
	     sge++) {
		memcpy(scratch + used, (void *)(uintptr_t)sge->addr,
		       sge->length);
		sge->addr = (uintptr_t)(scratch + used);
		sge->lkey = 0;
		used += sge->length;
	}
	return used;
}

/* Gives its length, which is short if there is no reserve to be had yet. */
static uint32_t build_chain(struct runner *runner, struct chain *chain,
			    size_t *used)
{
	const struct lane *lane = runner->lane;

	for (uint32_t count = 0;; count++) {
		const uint32_t index = runner->posted + count;
		const struct request *request = &lane->requests[index];
		struct ibv_send_wr *wr = &chain->wrs[count];

		*wr = address_request(runner, index);
		wr->wr_id = request->wr_id;
		wr->send_flags = request->flags;
		wr->sg_list = chain->lists[count];
		wr->num_sge = request->part_count;
		wr->next = wr + 1;
		for (int i = 0; i < wr->num_sge; i++)
			wr->sg_list[i] = sge_of(request->parts[i]);

		if (!run.through_libdca) {
			if (lane->fate == CLOSED && index == lane->count - 1)
				wr->send_flags |= IBV_SEND_SIGNALED;
		} else if (request->carriage == CARRY_INLINE) {
			*used = make_inline(wr, *used);
		} else if (request->carriage != CARRY_OWN) {
			if (!runner->reserved[index].length &&
			    !fill_reserve(runner, index))
				return count;
			wr->sg_list[0] = runner->reserved[index];
		}
		if (request->ends_chain)
			return count + 1;
	}
}

/* A reserve outlasts a refused post, unless a request that was taken names it. */
static void forget_spent_reserve(struct runner *runner)
{
	for (uint32_t i = runner->posted;
	     i < runner->lane->count &&
	     runner->lane->requests[i].carriage == CARRY_SAME_RESERVE;
	     i++)
		runner->reserved[i].length = 0;
}

static int post(void *argument)
{
	struct chain *chain = argument;

	return end_post(chain->end, chain->wrs, &chain->bad);
}

void post_chain(struct runner *runner)
{
	struct chain chain = { .end = runner->near };
	size_t used = 0;
	uint32_t count = build_chain(runner, &chain, &used);

	if (!count)
		return;
	chain.wrs[count - 1].next = NULL;
	if (!runner->posted)
		runner->first_post_ns = now_ns();
	/* A refused reserve is tried again at once, if the post changes things. */
	runner->is_refused = false;
	if (!is_taken(runner, call_library(post, &chain), "a post"))
		count = (uint32_t)(chain.bad - chain.wrs);
	runner->posted += count;
	run.steps += count;
	if (count)
		forget_spent_reserve(runner);
	memset(scratch, 0xa5, used);
	explicit_bzero(&chain, sizeof(chain));
}

bool note_send(struct runner *runner, const struct ibv_wc *wc)
{
	for (uint32_t i = 0; i < runner->posted; i++) {
		if (runner->lane->requests[i].wr_id != wc->wr_id)
			continue;
		insist(!wc->status ==
			       (!fails(runner->lane) || i < runner->lane->good),
		       "lane %u: request %u ended with %s", runner->index, i,
		       ibv_wc_status_str(wc->status));
		keep(&runner->records[SENDS], wc);
		return true;
	}
	return false;
}

void note_arrival(struct runner *runner, const struct ibv_wc *wc)
{
	const uint32_t header = header_size(runner->lane);
	const struct request *request = &runner->lane->requests[wc->wr_id];
	struct completion *kept = keep(&runner->records[ARRIVALS], wc);

	if (wc->wc_flags & IBV_WC_WITH_INV)
		expect_eq(wc->invalidated_rkey, runner->keys[wc->wr_id]);
	if (wc->opcode != IBV_WC_RECV)
		return;
	kept->id = hash_bytes(bytes_at(request->remote + header),
			      wc->byte_len - header);
	/* Which datagram lands here, and its header, differ from run to run. */
	memset(bytes_at(request->remote), 0, wc->byte_len);
}
