// SPDX-License-Identifier: BSD-2-Clause
/*
 * Random programs against a model of a deep queue: each request that is taken goes
 * on the wire once, in order and with its bytes, or else fails; and the caller sees
 * just the failures and the completions that it asked for. Each refusal brings
 * one turn, and in the end no memory is left.
 */
#include <string.h>

#include "posting.h"

#define LINKS 4
#define STEPS 4000
#define SEEDS 64
#define LONGEST_CHAIN 10
#define LONGEST 6000
#define RESERVATIONS 4
#define MOST_REQUESTS (STEPS * LONGEST_CHAIN + RESERVATIONS)

struct promise {
	uint32_t length;
	bool asked, sent, reported;
};

static struct model {
	struct link link;
	struct promise promises[MOST_REQUESTS];
	struct ibv_sge reserved[RESERVATIONS]; /* those with an address */
	uint32_t depth, real_depth;
	uint32_t taken, ended, next_sent, next_report;
	bool unordered, sig_all, doomed, is_owed_a_turn;
} models[LINKS];

static uint64_t random_state;
static uint32_t foreign_out, max_sends;

static uint32_t below(uint32_t limit)
{
	random_state =
		random_state * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)(random_state >> 33) % limit;
}

static const uint8_t *text_of(uint32_t number)
{
	return own + number % 251;
}

/* All 64 bits are in use, and the first is 0. */
static uint64_t wr_id_of(uint32_t number)
{
	return (uint64_t)-number << 32 | number;
}

static struct model *model_of(uint32_t qp_num)
{
	for (struct model *model = models; model < models + LINKS; model++) {
		if (model->link.real->qp_num == qp_num)
			return model;
	}
	ck_abort_msg("a completion of a QP that was destroyed");
	return NULL;
}

static void check_wire(struct ibv_qp *qp, const struct ibv_send_wr *wr,
		       const uint8_t *bytes, uint32_t length)
{
	struct model *model = model_of(qp->qp_num);
	struct promise *promise = &model->promises[wr->imm_data];

	require(model->unordered || wr->imm_data == model->next_sent++);
	require(!promise->sent && !promise->reported);
	require(length == promise->length);
	require(!memcmp(bytes, text_of(wr->imm_data), length));
	promise->sent = true;
	model->ended++;
}

static bool is_settled(const struct promise *promise)
{
	return promise->reported || (promise->sent && !promise->asked);
}

static void check_completion(const struct ibv_wc *wc)
{
	uint32_t number = (uint32_t)wc->wr_id;
	struct promise *promise;
	struct model *model;

	if (!wc->qp_num) {
		require(wc->wr_id == foreign_out--);
		return;
	}
	model = model_of(wc->qp_num);
	require(number < model->taken && wc->wr_id == wr_id_of(number));
	promise = &model->promises[number];
	require(!promise->reported);
	require(wc->status ? !promise->sent && model->doomed :
			     promise->sent && promise->asked);
	promise->reported = true;
	require(model->unordered || number >= model->next_report);
	while (!model->unordered && model->next_report <= number)
		require(is_settled(&model->promises[model->next_report++]));
}

static bool poll_some(void)
{
	struct ibv_wc batch[8];
	int count = dca_verbs_poll_cq(cq, 1 + (int)below(8), batch);

	require(count >= 0);
	for (int i = 0; i < count; i++)
		check_completion(&batch[i]);
	return count;
}

static uint32_t any_length(void)
{
	return below(4) ? 1 + below(200) : 1 + below(LONGEST);
}

/*
 * Filled in place if @reserved is given; else copied from a gather, or passed
 * through.
 */
static void build(struct model *model, uint32_t number, struct ibv_send_wr *wr,
		  struct ibv_sge *entries, uint8_t *scratch,
		  const struct ibv_sge *reserved)
{
	uint32_t length = reserved  ? reserved->length :
			  below(20) ? any_length() :
				      0;
	uint32_t cut = below(4) ? below(length + 1) : length;
	uintptr_t from = (uintptr_t)text_of(number);
	uint32_t lkey = own_lkey;

	*wr = (struct ibv_send_wr){
		.wr_id = wr_id_of(number),
		.sg_list = entries,
		.num_sge = cut == length && below(4) ? 1 : 2,
		/* The hook takes an empty write for the library's. */
		.opcode = below(4) || !length ? IBV_WR_SEND : IBV_WR_RDMA_WRITE,
		.send_flags = below(3) ? 0 : IBV_SEND_SIGNALED,
		.imm_data = number,
	};
	if (reserved) {
		from = (uintptr_t)reserved->addr;
		lkey = reserved->lkey;
		memcpy((void *)from, text_of(number), length);
	} else if (below(3)) {
		from = (uintptr_t)memcpy(scratch, text_of(number), length);
		lkey = 0;
		wr->send_flags |= IBV_SEND_INLINE;
	}
	entries[0] = (struct ibv_sge){ from, cut, lkey };
	entries[1] = (struct ibv_sge){ from + cut, length - cut, lkey };
	model->promises[number] = (struct promise){
		.length = length,
		.asked = model->sig_all || wr->send_flags & IBV_SEND_SIGNALED,
	};
}

static void note_result(struct model *model, int ret)
{
	if (ret == -ENOSPC || ret == -EAGAIN)
		model->is_owed_a_turn = true;
	else if (ret)
		require(model->doomed && (ret == -EINVAL || ret == -ENOTCONN));
	if (model->doomed)
		return;
	/* The library cannot know that those in the real queue have run. */
	require(model->taken - model->ended <= model->depth);
	require(ret != -ENOSPC ||
		model->taken - model->ended + model->real_depth >=
			model->depth);
}

static void reserve_one(struct model *model)
{
	struct ibv_sge *place = &model->reserved[below(RESERVATIONS)];

	if (!place->addr)
		note_result(model, dca_verbs_reserve(model->link.qp,
						     any_length(), place));
}

/* Reservations are named in any order, long after they were made. */
static void post_chain(struct model *model, uint32_t count)
{
	static uint8_t scratch[LONGEST_CHAIN][LONGEST];
	struct ibv_send_wr wrs[LONGEST_CHAIN], *bad = wrs + count;
	struct ibv_sge entries[LONGEST_CHAIN][2];
	uint32_t first_place = below(3 * RESERVATIONS);
	struct ibv_sge *named[LONGEST_CHAIN] = { 0 };
	int ret;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t place = (first_place + i) % (3 * RESERVATIONS);

		if (place < RESERVATIONS && model->reserved[place].addr)
			named[i] = &model->reserved[place];
		build(model, model->taken + i, &wrs[i], entries[i], scratch[i],
		      named[i]);
		wrs[i].next = i + 1 < count ? &wrs[i + 1] : NULL;
	}
	ret = dca_verbs_post_send(model->link.qp, wrs, &bad);
	require(!ret == (bad == wrs + count));
	for (uint32_t i = 0; wrs + i < bad; i++, model->taken++) {
		if (named[i])
			named[i]->addr = 0;
	}
	note_result(model, ret);
	memset(scratch, 0xee, count * sizeof(*scratch));
}

static void take_turns(void (*dispatching)(void))
{
	dispatching();
	for (int i = 0; i < LINKS; i++) {
		require(turns[i] <= models[i].is_owed_a_turn);
		models[i].is_owed_a_turn &= !turns[i];
		turns[i] = 0;
	}
}

static void open_model(struct model *model)
{
	struct dca_verbs_qp_attr attr = {
		.user_data = (uint64_t)(model - models),
		.depth = below(4) ? 1 + below(60) : 0,
		.signal_every = below(2) ? 0 : below(9),
		.flags = below(2) ? DCA_VERBS_QP_PEER_TAKES_WRITES : 0,
	};

	model->taken = model->ended = model->next_sent = model->next_report = 0;
	model->doomed = nic.refuse_in;
	model->is_owed_a_turn = false;
	memset(model->reserved, 0, sizeof(model->reserved));
	model->unordered = !below(5);
	model->sig_all = !below(5);
	attr.flags |= model->unordered ? DCA_QP_UNORDERED : 0;
	link_init.sq_sig_all = model->sig_all;
	link_init.cap.max_send_wr = model->real_depth = 1 + below(12);
	model->depth = attr.depth ? attr.depth : model->real_depth;
	model->link = open_link(attr);
}

static void disturb(struct model *model)
{
	switch (below(4)) {
	case 0:
		model->doomed = true;
		nic_run(model->link.real, 0, IBV_WC_RETRY_EXC_ERR);
		break;
	case 1:
		model->doomed = true;
		break_link(model->link);
		break;
	case 2:
		nic.refuse_in = 1 + below(5);
		for (int i = 0; i < LINKS; i++)
			models[i].doomed = true;
		break;
	default:
		abandon_link(model->link);
		open_model(model);
	}
}

static void step(bool disturbed)
{
	struct model *model = &models[below(LINKS)];
	uint32_t choice = below(100), pending = 0;

	for (int i = 0; i < LINKS; i++)
		pending += nic_pending(models[i].link.real);
	require(pending <= max_sends);

	if (choice < 25) {
		post_chain(model, below(2) ? 1 : 1 + below(LONGEST_CHAIN));
	} else if (choice < 32) {
		reserve_one(model);
	} else if (choice < 75) {
		for (uint32_t i = below(6); i--;)
			nic_run(model->link.real,
				model->unordered ? below(3) : 0,
				IBV_WC_SUCCESS);
	} else if (choice < 92) {
		poll_some();
	} else if (choice < 96) {
		take_turns(dispatch);
	} else if (choice < 98 && !foreign_out) {
		nic_complete(real_cq, (struct ibv_wc){ .wr_id = ++foreign_out,
						       .status = below(2) });
	} else if (disturbed) {
		disturb(model);
	}
}

static bool all_are_settled(void)
{
	for (struct model *model = models; model < models + LINKS; model++) {
		if (model->is_owed_a_turn)
			return false;
		for (uint32_t i = 0; i < model->taken; i++) {
			if (!is_settled(&model->promises[i]))
				return false;
		}
	}
	return !foreign_out;
}

static bool settle_some(void)
{
	bool moved = false;

	for (int i = 0; i < LINKS; i++)
		moved |= nic_run_all(models[i].link.real) != 0;
	moved |= poll_some();
	for (int i = 0; i < LINKS; i++)
		moved |= nic_pending(models[i].link.real) != 0;
	return moved;
}

static void settle(void)
{
	while (settle_some())
		;
}

static bool has_reservations(const struct model *model)
{
	for (int i = 0; i < RESERVATIONS; i++) {
		if (model->reserved[i].addr)
			return true;
	}
	return false;
}

START_TEST(a_shallow_queue_acts_as_a_deep_one)
{
	bool disturbed = _i & 1;

	random_state = (uint64_t)_i;
	for (size_t i = 0; i < LONGEST + 256; i++)
		own[i] = (uint8_t)below(256);
	max_sends = 1 + below(30);
	open_cq((struct dca_pool_attr){ .max_size = _i & 2 ? 128 * KIB : 0,
					.idle_ns = 2 * NS_PER_MS },
		(int)max_sends + 1, max_sends);
	nic.on_wire = check_wire;
	set_nic_flag(DCA_NIC_REFUSES_IN_ERR, _i & 4);
	set_nic(error_style, (uint32_t)(_i % ERROR_STYLES));
	for (int i = 0; i < LINKS; i++)
		open_model(&models[i]);
	for (int i = 0; i < STEPS; i++)
		step(disturbed);

	nic.refuse_in = 0;
	for (struct model *model = models; model < models + LINKS; model++) {
		while (!disturbed && has_reservations(model)) {
			post_chain(model, 1);
			settle();
		}
	}
	/* Only turns and tails are left. The tail of a refused chain may stay. */
	for (settle();
	     !all_are_settled() || (!disturbed && cq_stats().in_flight);
	     settle())
		take_turns(await_and_dispatch);
	if (!disturbed)
		assert_nothing_attached();
	for (int i = 0; i < LINKS; i++)
		close_link(models[i].link);
	assert_nothing_attached();
	expect_none();
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("post model", &tests);

	tcase_add_loop_test(tests, a_shallow_queue_acts_as_a_deep_one, 0,
			    SEEDS);
	return suite;
}
