// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs seeded random programs of plain verbs, and prints what the device did. No
 * line depends on timing, so two devices that agree print the same.
 *
 * usage: random-verbs FIRST_SEED COUNT
 */
#include <stdio.h>
#include <unistd.h>

#include "ends.h"

#define ROUNDS 8
#define LONGEST_DATAGRAM 1024
#define LONGEST_MESSAGE (SLOT_SIZE - 8 * MOST_SGES)
#define RETRY_FOR_EVER 7
#define TIMEOUT_17_S 22
#define TIMEOUT_17_MS 12

struct chain {
	struct ibv_send_wr wrs[DEPTH];
	struct ibv_sge sges[DEPTH][MOST_SGES];
	uint32_t count;
};

/* Cuts @length bytes of a slot into pieces, with gaps between them. */
static int scatter(const struct end *end, uint8_t *slot, uint32_t length,
		   struct ibv_sge *sges)
{
	int count = 0;

	while (length) {
		uint32_t piece = count + 1 < MOST_SGES && below(2) ?
					 1 + below(length) :
					 length;

		sges[count++] = (struct ibv_sge){ (uintptr_t)slot, piece,
						  end->mr->lkey };
		slot += piece + below(8);
		length -= piece;
	}
	return count;
}

static void post_receive(struct end *end, struct ibv_recv_wr *wr)
{
	struct ibv_recv_wr *bad;

	must(end->qp->srq ? ibv_post_srq_recv(end->qp->srq, wr, &bad) :
			    ibv_post_recv(end->qp, wr, &bad),
	     "post a receive");
	end->receives++;
}

/* A datagram's header gets an SGE to itself, so that it can be found. */
static void post_inbox(struct end *end, uint32_t index, uint32_t length)
{
	struct ibv_sge sges[MOST_SGES];
	struct ibv_recv_wr wr = { index, NULL, sges, 1 };
	uint8_t *slot = end->memory->inbox[index];

	sges[0] = (struct ibv_sge){ (uintptr_t)slot, HEADER_SIZE + length,
				    end->mr->lkey };
	if (end->qp->qp_type == IBV_QPT_RC)
		wr.num_sge = scatter(end, slot, length, sges);
	post_receive(end, &wr);
}

static uint32_t length_of(const struct ibv_send_wr *wr)
{
	uint32_t length = 0;

	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	return length;
}

static bool takes_receive(const struct ibv_send_wr *wr)
{
	return wr->opcode != IBV_WR_RDMA_WRITE && wr->opcode < IBV_WR_RDMA_READ;
}

static struct ibv_send_wr *add(struct chain *chain, const struct end *end,
			       enum ibv_wr_opcode opcode, uint32_t length)
{
	uint32_t index = chain->count++;
	struct ibv_send_wr *wr = &chain->wrs[index];
	uint64_t target = (uintptr_t)end->peer->memory->target[index];
	uint8_t *slot = end->memory->local[index];
	uint32_t rkey = end->peer->mr->rkey;

	*wr = (struct ibv_send_wr){ .wr_id = index,
				    .sg_list = chain->sges[index],
				    .opcode = opcode };
	if (index)
		wr[-1].next = wr;
	wr->send_flags = below(2) ? IBV_SEND_SIGNALED : 0;
	wr->imm_data = below(UINT32_MAX);
	if (opcode > IBV_WR_RDMA_READ && opcode < IBV_WR_LOCAL_INV) {
		/* Half of the comparisons match. */
		memcpy(&wr->wr.atomic.compare_add,
		       end->peer->memory->target[index], sizeof(uint64_t));
		wr->wr.atomic.compare_add += below(2);
		wr->wr.atomic.swap = below(UINT32_MAX);
		wr->wr.atomic.remote_addr = target;
		wr->wr.atomic.rkey = rkey;
		wr->sg_list[wr->num_sge++] = (struct ibv_sge){ (uintptr_t)slot,
							       sizeof(uint64_t),
							       end->mr->lkey };
		return wr;
	}
	wr->num_sge = scatter(end, slot, length, wr->sg_list);
	if (opcode < IBV_WR_RDMA_READ && length <= MOST_INLINE && below(2))
		wr->send_flags |= IBV_SEND_INLINE;
	if (end->qp->qp_type == IBV_QPT_UD) {
		wr->wr.ud.ah = ah;
		wr->wr.ud.remote_qpn = end->peer->qp->qp_num;
		wr->wr.ud.remote_qkey = QKEY;
	} else {
		wr->wr.rdma.remote_addr = target + below(8);
		wr->wr.rdma.rkey = rkey;
	}
	return wr;
}

static void add_any(struct chain *chain, const struct end *end)
{
	bool is_ud = end->qp->qp_type == IBV_QPT_UD;
	uint32_t longest = is_ud ? LONGEST_DATAGRAM : LONGEST_MESSAGE;
	uint32_t length = below(2) ? below(2 * MOST_INLINE) :
				     below(longest + 1);
	uint32_t opcode = is_ud ? IBV_WR_SEND + below(2) :
				  below(IBV_WR_LOCAL_INV);

	add(chain, end, (enum ibv_wr_opcode)opcode, below(16) ? length : 0);
}

/* One for each request that takes one, and with room for it. */
static void post_receives_for(const struct chain *chain, struct end *receiver)
{
	for (uint32_t i = 0; i < chain->count; i++) {
		if (takes_receive(&chain->wrs[i]))
			post_inbox(receiver, i,
				   length_of(&chain->wrs[i]) + below(2));
	}
}

static void post_chain(struct chain *chain, const struct end *end)
{
	struct ibv_send_wr *bad;

	chain->wrs[chain->count - 1].send_flags |= IBV_SEND_SIGNALED;
	must(ibv_post_send(end->qp, chain->wrs, &bad), "post");
}

static void run_chain(struct chain *chain, struct end *end)
{
	post_chain(chain, end);
	await_send(end, chain->count - 1);
	*chain = (struct chain){ 0 };
}

static void exchange(struct end *end, bool may_be_late)
{
	bool is_late = may_be_late && !below(4);
	struct chain chain = { 0 };

	for (uint32_t count = 1 + below(DEPTH); count--;)
		add_any(&chain, end);
	if (!is_late)
		post_receives_for(&chain, end->peer);
	post_chain(&chain, end);
	if (is_late) {
		usleep(1000);
		post_receives_for(&chain, end->peer);
	}
	await_send(end, chain.count - 1);
	await_receives(end->peer, end->peer->receives);
}

/*
 * The peer opens a window to @end, which writes through it; then either closes it.
 * Soft-RoCE checks no window's bounds, and crashes at a second invalidation.
 */
static void use_window(struct end *end)
{
	struct ibv_mw *mw = must_get(ibv_alloc_mw(pd, IBV_MW_TYPE_2), "window");
	struct end *owner = end->peer;
	struct chain chain = { 0 };
	struct ibv_send_wr *wr = add(&chain, owner, IBV_WR_BIND_MW, 0);

	owner->window_key = ibv_inc_rkey(mw->rkey);
	wr->imm_data = 0;
	wr->bind_mw.mw = mw;
	wr->bind_mw.rkey = owner->window_key;
	wr->bind_mw.bind_info =
		(struct ibv_mw_bind_info){ owner->mr,
					   (uintptr_t)owner->memory->target,
					   SLOT_SIZE, IBV_ACCESS_REMOTE_WRITE };
	run_chain(&chain, owner);
	wr = add(&chain, end, IBV_WR_RDMA_WRITE, 1 + below(LONGEST_MESSAGE));
	wr->wr.rdma.rkey = owner->window_key;
	run_chain(&chain, end);

	if (below(2)) {
		post_inbox(owner, 0, 100);
		wr = add(&chain, end, IBV_WR_SEND_WITH_INV, 100);
	} else {
		wr = add(&chain, end = owner, IBV_WR_LOCAL_INV, 0);
	}
	wr->invalidate_rkey = owner->window_key;
	run_chain(&chain, end);
	await_receives(owner, owner->receives);
	must(ibv_dealloc_mw(mw), "free the window");
}

enum fault {
	BAD_LKEY,
	LOCAL_BOUNDS,
	NO_RECEIVE,
	DEAD_PEER,
	OWN_ERR,
	/* From here on the peer fails too. */
	STALE_RKEY,
	REMOTE_BOUNDS,
	NO_REMOTE_RIGHT,
	NO_QP_RIGHT,
	SHORT_RECEIVE,
	BAD_RECEIVE_KEY,
	FAULTS
};

static struct ibv_mr *register_again(const struct end *end, unsigned int access)
{
	return must_get(ibv_reg_mr(pd, end->memory, sizeof(*end->memory),
				   access),
			"region");
}

/* Adds the request that goes wrong. @weak is a region of the peer's, with no right. */
static void add_fault(struct chain *chain, struct end *end, enum fault fault,
		      const struct ibv_mr *weak)
{
	static const enum ibv_wr_opcode remote[] = { IBV_WR_RDMA_WRITE,
						     IBV_WR_RDMA_READ };
	bool is_remote = fault >= STALE_RKEY && fault <= NO_QP_RIGHT;
	/* One packet, or a device might move a part of it first. */
	struct ibv_send_wr *wr = add(chain, end,
				     is_remote ? remote[below(2)] : IBV_WR_SEND,
				     MOST_INLINE + 1 + below(100));
	struct ibv_sge sge = { (uintptr_t)end->peer->memory->inbox, SLOT_SIZE,
			       weak->lkey };
	struct ibv_mr *gone;

	if (fault == BAD_LKEY) {
		wr->sg_list->lkey ^= 1;
	} else if (fault == LOCAL_BOUNDS) {
		wr->sg_list->addr = (uintptr_t)end->memory - 1;
	} else if (fault == STALE_RKEY) {
		gone = register_again(end->peer,
				      IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS);
		wr->wr.rdma.rkey = gone->rkey;
		must(ibv_dereg_mr(gone), "region");
	} else if (fault == REMOTE_BOUNDS) {
		wr->wr.rdma.remote_addr =
			(uintptr_t)(end->peer->memory + 1) - length_of(wr) + 1;
	} else if (fault == NO_REMOTE_RIGHT) {
		wr->wr.rdma.rkey = weak->rkey;
	} else if (fault == SHORT_RECEIVE) {
		post_inbox(end->peer, DEPTH - 1, length_of(wr) - 1);
	} else if (fault == BAD_RECEIVE_KEY) {
		post_receive(end->peer,
			     &(struct ibv_recv_wr){ DEPTH - 1, NULL, &sge, 1 });
	}
}

static void await_flushes(struct end *end)
{
	await_err(end);
	if (!end->qp->srq)
		await_receives(end, end->receives);
}

/* A request fails, and takes with it those behind it and the posted receives. */
static void break_connection(struct end *end, enum fault fault)
{
	struct ibv_mr *weak = register_again(end->peer, 0);
	struct ibv_qp_attr no_rights = { 0 };
	struct chain chain = { 0 };

	printf("%c: fault %d\n", end->name, fault);
	for (uint32_t i = below(4); i--;)
		post_inbox(end, i, 100);
	if (fault == DEAD_PEER)
		must(move_to(end->peer, IBV_QPS_ERR), "fail the peer");
	if (fault == NO_QP_RIGHT)
		must(ibv_modify_qp(end->peer->qp, &no_rights,
				   IBV_QP_ACCESS_FLAGS),
		     "take the rights away");
	add_fault(&chain, end, fault, weak);
	for (uint32_t i = fault > OWN_ERR ? below(4) : 0; i--;)
		post_inbox(end->peer, i, 100);
	for (uint32_t i = below(DEPTH); i--;)
		add_any(&chain, end);
	post_chain(&chain, end);
	if (fault == OWN_ERR)
		must(move_to(end, IBV_QPS_ERR), "fail the QP");

	await_send(end, chain.count - 1);
	await_flushes(end);
	if (fault >= SHORT_RECEIVE)
		await_receives(end->peer, 1);
	if (fault > OWN_ERR)
		await_flushes(end->peer);
	must(ibv_dereg_mr(weak), "region");
}

/* An SRQ would keep the receives that were left on it. */
static void start_again(void)
{
	if (ends[0].qp->srq || ends[1].qp->srq)
		return;
	for (struct end *end = ends; end < ends + 2; end++) {
		must(move_to(end, IBV_QPS_RESET), "reset");
		printf("%c: from RESET to ERR: %d, to RTS: %d\n", end->name,
		       move_to(end, IBV_QPS_ERR), move_to(end, IBV_QPS_RTS));
		end->receives = 0;
	}
	connect_ends(RETRY_FOR_EVER, TIMEOUT_17_S);
	exchange(&ends[below(2)], false);
	print_state();
}

static void run_program(uint32_t seed)
{
	enum fault fault = (enum fault)(seed % (FAULTS + 2));
	bool is_rc = fault < FAULTS;

	printf("seed %u\n", seed);
	seed_dice(seed);
	open_ends(is_rc ? IBV_QPT_RC : IBV_QPT_UD);
	connect_ends(fault == NO_RECEIVE ? (uint8_t)below(3) : RETRY_FOR_EVER,
		     fault == DEAD_PEER ? TIMEOUT_17_MS : TIMEOUT_17_S);
	/* On a busy machine a short timeout might pass with a live peer. */
	for (int round = 0; round < ROUNDS && fault != DEAD_PEER; round++) {
		struct end *end = &ends[below(2)];

		if (is_rc && !below(6))
			use_window(end);
		else
			exchange(end, is_rc && fault != NO_RECEIVE);
		print_state();
	}
	if (is_rc) {
		break_connection(&ends[below(2)], fault);
		print_state();
		start_again();
	}
	close_ends();
}

int main(int argc, char **argv)
{
	uint32_t first, count;

	if (argc != 3)
		errx(2, "usage: random-verbs FIRST_SEED COUNT");
	first = (uint32_t)strtoul(argv[1], NULL, 10);
	count = (uint32_t)strtoul(argv[2], NULL, 10);
	open_device();
	for (uint32_t i = 0; i < count; i++)
		run_program(first + i);
	close_device();
	puts("done");
	return EXIT_SUCCESS;
}
