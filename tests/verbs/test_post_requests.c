// SPDX-License-Identifier: BSD-2-Clause
/* What reaches the device for each kind of request, and what is refused. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "posting.h"

/* The ways in which a request can travel. */
enum way {
	FIRST_POST,
	WARM,
	HELD,
	WAYS
};

static struct {
	struct ibv_send_wr wr;
	const uint8_t *bytes;
	uint32_t length;
	uint8_t header;
} last;

static void note_wire(struct ibv_qp *qp, const struct ibv_send_wr *wr,
		      const uint8_t *bytes, uint32_t length)
{
	(void)qp;
	last.wr = *wr;
	last.bytes = bytes;
	last.length = length;
	if (wr->opcode == IBV_WR_TSO)
		last.header = *(uint8_t *)wr->tso.hdr;
}

static struct link open_way(enum way way, enum ibv_qp_type type)
{
	struct link link;

	open_plain();
	link_init.qp_type = type;
	link = open_deep(16);
	nic.on_wire = note_wire;
	if (way == WARM)
		warm_up(link);
	if (way == HELD)
		fill_real_queue(link);
	return link;
}

/* Sends one signaled request, and spoils all that is the caller's again. */
static void send_and_spoil(struct link link, const struct ibv_send_wr *wr,
			   bool is_nonsense)
{
	struct ibv_send_wr copy = *wr;
	uint64_t held = cq_stats().in_flight;

	assert_ok(dca_verbs_post_send(link.qp, &copy, NULL));
	ck_assert(copy.wr_id == wr->wr_id && !copy.next &&
		  copy.sg_list == wr->sg_list && copy.num_sge == wr->num_sge &&
		  copy.send_flags == wr->send_flags);
	ck_assert_uint_eq(cq_stats().held, held != 0);
	for (int i = 0; i < wr->num_sge; i++) {
		struct ibv_sge *entry = &wr->sg_list[i];

		if (wr->send_flags & IBV_SEND_INLINE && entry->length)
			memset((void *)(uintptr_t)entry->addr, 0,
			       entry->length);
		memset(entry, 0xee, sizeof(*entry));
	}
	if (wr->opcode == IBV_WR_TSO)
		*(uint8_t *)wr->tso.hdr = 0;
	for (; held; held--) {
		nic_run(link.real, 0, IBV_WC_SUCCESS);
		expect(0, IBV_WC_SUCCESS);
	}
	if (is_nonsense)
		nic_pretend(link.real);
	ck_assert_uint_eq(nic_run_all(link.real), !is_nonsense);
	expect(wr->wr_id, IBV_WC_SUCCESS);
	assert_nothing_attached();
}

#define OPCODES (IBV_WR_TSO + 1)

START_TEST(every_opcode_keeps_its_fields)
{
	enum ibv_wr_opcode opcode = (enum ibv_wr_opcode)(_i % OPCODES);
	bool fetches = opcode >= IBV_WR_RDMA_READ &&
		       opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD;
	bool copied = !fetches && _i / OPCODES % 2;
	struct link link = open_way((enum way)(_i / OPCODES / 2), IBV_QPT_RC);
	const unsigned int flags = SIGNALED | IBV_SEND_FENCE |
				   IBV_SEND_SOLICITED;
	char *text = memcpy(own + 8, "message", 8);
	struct ibv_mw window = { 0 };
	uint8_t header = 77;
	struct ibv_sge entry = { (uintptr_t)text, 8, copied ? 0 : own_lkey };
	struct ibv_send_wr wr = {
		.wr_id = UINT64_MAX - 1,
		.sg_list = &entry,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = flags | (copied ? IBV_SEND_INLINE : 0),
		.imm_data = 11,
		.wr.atomic = { 12, 13, 14, 15 },
		.bind_mw = { &window, 16, { NULL, 17, 18, 19 } },
	};

	if (opcode == IBV_WR_TSO) {
		wr.tso.hdr = &header;
		wr.tso.hdr_sz = 1;
	}
	send_and_spoil(link, &wr, true);
	ck_assert_mem_eq(last.bytes, "message", 8);
	ck_assert_int_eq(last.wr.opcode, opcode);
	ck_assert_uint_eq(last.wr.send_flags, flags);
	ck_assert_uint_eq(last.wr.imm_data, 11);
	ck_assert_uint_eq(last.wr.wr.rdma.remote_addr, 12);
	ck_assert_uint_eq(last.wr.wr.rdma.rkey, wr.wr.rdma.rkey);
	if (fetches)
		ck_assert_uint_eq(last.wr.wr.atomic.swap +
					  last.wr.wr.atomic.rkey,
				  14 + 15);
	if (opcode == IBV_WR_BIND_MW)
		ck_assert_uint_eq(
			last.wr.bind_mw.rkey +
				last.wr.bind_mw.bind_info.mw_access_flags,
			16 + 19);
	if (opcode == IBV_WR_TSO)
		ck_assert_uint_eq(last.header, 77);
	close_link(link);
}
END_TEST

START_TEST(a_datagram_keeps_its_address)
{
	struct link link = open_way((enum way)_i, IBV_QPT_UD);
	char text[8] = "message";
	struct ibv_sge entry = { (uintptr_t)text, 8, 0 };
	const struct ibv_send_wr wr = { .sg_list = &entry,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.send_flags = SIGNALED |
						      IBV_SEND_INLINE,
					.wr.ud = { sink_ah, 21, 22 } };

	send_and_spoil(link, &wr, false);
	ck_assert_mem_eq(last.bytes, "message", 8);
	ck_assert_ptr_eq(last.wr.wr.ud.ah, sink_ah);
	ck_assert_uint_eq(last.wr.wr.ud.remote_qpn, 21);
	ck_assert_uint_eq(last.wr.wr.ud.remote_qkey, 22);
	close_link(link);
}
END_TEST

/* More entries than the device takes, and every other one is empty. */
#define PIECES 10

static const struct {
	uint32_t length;
	int entries;
} shapes[] = { { 0, 0 },       { 0, 1 },	   { 0, PIECES },
	       { 1, 1 },       { 4097, PIECES },   { 65537, 1 },
	       { 5 * MIB, 1 }, { 5 * MIB, PIECES } };

#define SHAPES (int)(sizeof(shapes) / sizeof(*shapes))

START_TEST(an_inline_request_has_any_size_and_shape)
{
	struct link link = open_way((enum way)(_i / SHAPES), IBV_QPT_RC);
	const uint32_t length = shapes[_i % SHAPES].length;
	uint8_t *text = malloc(length + 1), *original = malloc(length + 1);
	struct ibv_sge entries[PIECES] = { 0 };
	const struct ibv_send_wr wr = { .sg_list = entries,
					.num_sge = shapes[_i % SHAPES].entries,
					.opcode = IBV_WR_SEND,
					.send_flags = SIGNALED |
						      IBV_SEND_INLINE };
	struct dca_verbs_cq_stats before = cq_stats();
	uint32_t done = 0;

	for (uint32_t i = 0; i < length; i += 61)
		memset(text + i, (int)i, length - i < 61 ? length - i : 61);
	memcpy(original, text, length);
	for (int i = 0; i < wr.num_sge; i += 2) {
		uint32_t piece = i + 2 < wr.num_sge ? length / 7 :
						      length - done;

		entries[i] =
			(struct ibv_sge){ (uintptr_t)text + done, piece, 0 };
		done += piece;
	}
	send_and_spoil(link, &wr, false);
	ck_assert_uint_eq(last.length, length);
	ck_assert(!memcmp(last.bytes, original, length));
	ck_assert_uint_eq(cq_stats().requests - before.requests, 1);
	ck_assert_uint_eq(cq_stats().copies - before.copies, length != 0);
	ck_assert_uint_eq(cq_stats().copied_bytes - before.copied_bytes,
			  length);
	free(original);
	free(text);
	close_link(link);
}
END_TEST

START_TEST(a_long_chain_is_taken_up_to_the_depth)
{
	struct ibv_send_wr wrs[150], *bad;
	struct link link;

	open_cq((struct dca_pool_attr){ 0 }, 128, 0);
	link_init.cap.max_send_wr = 40;
	link = open_deep(100);
	make_chain(wrs, 150);
	ck_assert_int_eq(dca_verbs_post_send(link.qp, wrs, &bad), -ENOSPC);
	ck_assert_ptr_eq(bad, &wrs[100]);
	ck_assert_uint_eq(cq_stats().held_back, 60);
	ck_assert_uint_eq(cq_stats().refused_full, 1);
	ck_assert_uint_eq(drain(link), 0);
	ck_assert_uint_eq(cq_stats().own_signals, nic.signals);
	ck_assert_uint_lt(nic.signals, 10);
	assert_nothing_attached();
	close_link(link);
}
END_TEST

/* The third of four is bad in the library's eyes, or in the provider's. */
START_TEST(a_bad_request_in_a_chain_leaves_no_tail)
{
	struct ibv_send_wr wrs[4], *bad;
	struct link link;

	open_plain();
	link = open_deep(0);
	make_chain(wrs, 4);
	nic.refused_opcodes = 1U << IBV_WR_SEND_WITH_IMM;
	if (_i == 0)
		wrs[2].num_sge = -1;
	else
		wrs[2].opcode = _i == 1 ? IBV_WR_RDMA_READ :
					  IBV_WR_SEND_WITH_IMM;
	ck_assert_int_eq(dca_verbs_post_send(link.qp, wrs, &bad), -EINVAL);
	ck_assert_ptr_eq(bad, &wrs[2]);
	ck_assert_uint_eq(nic_pending(link.real), 2);
	ck_assert_uint_eq(cq_stats().copied_bytes, 16);
	ck_assert_uint_eq(drain(link), 0);
	assert_nothing_attached();
	close_link(link);
}
END_TEST

START_TEST(opcodes_that_the_provider_knows_share_a_signal)
{
	struct ibv_send_wr wrs[4];
	struct link link;

	open_plain();
	link = open_deep(0);
	make_chain(wrs, 4);
	wrs[1].opcode = wrs[3].opcode = IBV_WR_RDMA_WRITE;
	for (int round = 0; round < 2; round++) {
		nic.signals = 0;
		assert_ok(dca_verbs_post_send(link.qp, wrs, NULL));
		drain(link);
	}
	ck_assert_uint_eq(nic.signals, 1);
	close_link(link);
}
END_TEST

START_TEST(a_providers_refusal_has_one_sign_and_promises_no_turn)
{
	struct ibv_send_wr wrs[4], *bad;
	struct link link;

	open_plain();
	link = open_deep(0);
	warm_up(link);
	set_nic(error_style, (uint32_t)_i);
	nic.refusal = EAGAIN;
	nic.refuse_in = 1;
	ck_assert_int_eq(post_bytes(link, 0, 8, 0), -ENOMEM);
	assert_nothing_attached();

	nic.refusal = EFAULT;
	nic.refuse_in = 3;
	make_chain(wrs, 4);
	ck_assert_int_eq(dca_verbs_post_send(link.qp, wrs, &bad), -EFAULT);
	ck_assert_ptr_eq(bad, &wrs[2]);
	/* Nothing says that the first two have been read, until the next post. */
	drain(link);
	ck_assert_uint_gt(pool_stats().attached_bytes, 0);
	assert_ok(post_own(link, 0, IBV_WR_SEND));
	ck_assert_uint_eq(drain(link), 1);
	assert_nothing_attached();
	ck_assert_uint_eq(cq_stats().requests, 4);
	ck_assert_uint_eq(cq_stats().copies, 3);
	ck_assert_uint_eq(cq_stats().copied_bytes, 24);
	ck_assert_uint_eq(cq_stats().own_signals, 0);
	close_link(link);
}
END_TEST

static int map_untouchable(void *context, size_t length, void **addr)
{
	(void)context;
	*addr = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	return 0;
}

static void unmap(void *context, void *addr, size_t length)
{
	(void)context;
	munmap(addr, length);
}

START_TEST(untouchable_memory_has_depth_and_no_copies)
{
	const struct dca_verbs_attr attr = { .struct_size = sizeof(attr),
					     .flags = DCA_VERBS_NO_CPU_ACCESS,
					     .map = map_untouchable,
					     .unmap = unmap };
	struct ibv_sge entry;
	struct link link;

	assert_ok(dca_verbs_backend_create(pds[0], &attr, &backend));
	open_plain();
	link = open_deep(20);
	ck_assert_int_eq(post_bytes(link, 0, 8, 0), -EOPNOTSUPP);
	assert_ok(dca_verbs_reserve(link.qp, 100, &entry));
	for (uint64_t i = 0; i < 20; i++)
		assert_ok(post_own(link, i, IBV_WR_SEND));
	for (uint64_t i = 0; i < 10; i++) {
		nic_run_all(link.real);
		expect(i, IBV_WC_SUCCESS);
	}
	close_link(link);
}
END_TEST

START_TEST(pool_memory_has_the_key_of_the_qps_pd)
{
	struct ibv_pd *other = pds[1];
	const struct dca_verbs_attr attr = { .struct_size = sizeof(attr),
					     .more_pd_count = 1,
					     .more_pds = &other };
	const struct dca_verbs_qp_attr deep = { .struct_size = sizeof(deep),
						.depth = 16 };
	struct ibv_sge entry;
	struct link link;

	assert_ok(dca_verbs_backend_create(pds[0], &attr, &backend));
	open_plain();
	link.real = create_stalled_qp(other, link_init);
	assert_ok(dca_verbs_qp_create(cq, link.real, &deep, &link.qp));
	warm_up(link);
	for (int i = 0; i < 2 * REAL_DEPTH; i++)
		assert_ok(post_bytes(link, 1, 8, 0));
	assert_ok(dca_verbs_reserve(link.qp, 8, &entry));
	assert_ok(post_entry(link, 2, IBV_WR_SEND, entry));
	ck_assert_uint_eq(drain(link), 1);
	close_link(link);
}
END_TEST

START_TEST(bad_input_changes_nothing)
{
	struct dca_verbs_qp_attr attr = { .struct_size = sizeof(attr) };
	struct ibv_send_wr wr = { .num_sge = NIC_ENTRIES + 1 };
	struct dca_verbs_cq *other_cq;
	struct dca_verbs_qp *other;
	struct ibv_sge entry;
	struct link link;
	uint64_t found;

	open_short();
	link = open_link((struct dca_verbs_qp_attr){ .user_data = 5 });
	ck_assert_int_eq(dca_verbs_cq_create(pool, real_cq, NULL, &other_cq),
			 -EEXIST);
	ck_assert_int_eq(dca_verbs_qp_create(cq, link.real, NULL, &other),
			 -EEXIST);
	attr.depth = DCA_MAX_DEPTH + 1;
	ck_assert_int_eq(dca_verbs_qp_create(cq, link.real, &attr, &other),
			 -E2BIG);
	attr.flags = DCA_QP_DIRECT;
	ck_assert_int_eq(dca_verbs_qp_create(cq, link.real, &attr, &other),
			 -EINVAL);
	ck_assert_int_eq(dca_verbs_post_send(link.qp, &wr, NULL), -EINVAL);
	ck_assert_int_eq(post_bytes(link, 0, 64 * KIB + 1, 0), -E2BIG);
	ck_assert_int_eq(dca_verbs_reserve(link.qp, MIB, &entry), -E2BIG);
	ck_assert_int_eq(dca_verbs_poll_cq(cq, -1, NULL), -EINVAL);
	ck_assert_uint_eq(cq_stats().requests + pool_stats().attached_bytes, 0);
	assert_ok(dca_verbs_cq_find_qp(cq, link.real->qp_num, &found));
	ck_assert_uint_eq(found, 5);
	ck_assert_int_eq(dca_verbs_cq_find_qp(cq, 0, &found), -ENOENT);
	close_link(link);
}
END_TEST

START_TEST(a_missing_or_foreign_argument_is_refused)
{
	struct dca_verbs_cq_attr too_many = { .struct_size = sizeof(too_many),
					      .max_sends = 65 };
	struct ibv_send_wr wr = { 0 }, *bad;
	struct dca_verbs_cq *no_cq;
	struct dca_verbs_qp *no_qp;
	struct ibv_cq *other_cq;
	struct ibv_qp *stranger;
	struct ibv_wc wc;

	open_plain();
	other_cq = ibv_create_cq(device, 64, NULL, NULL, 0);
	ck_assert_int_eq(dca_verbs_cq_create(pool, other_cq, &too_many, &no_cq),
			 -EINVAL);
	ck_assert_int_eq(dca_verbs_cq_create(pool, NULL, NULL, &no_cq),
			 -EINVAL);
	ck_assert_int_eq(dca_verbs_post_send(NULL, &wr, &bad), -EINVAL);
	ck_assert_ptr_eq(bad, &wr);
	ck_assert_int_eq(dca_verbs_reserve(NULL, 1, NULL), -EINVAL);
	ck_assert_int_eq(dca_verbs_poll_cq(NULL, 1, &wc), -EINVAL);
	ck_assert_int_eq(dca_verbs_poll_cq(cq, 1, NULL), -EINVAL);
	ck_assert_int_eq(dca_verbs_poll_cq(cq, 0, NULL), 0);
	ck_assert_int_eq(dca_verbs_qp_destroy(NULL), -EINVAL);
	ck_assert_int_eq(dca_verbs_cq_destroy(NULL), -EINVAL);

	/* Another PD, another send CQ, no send queue, and a query that fails. */
	for (int i = 0; i < 4; i++) {
		struct ibv_qp_init_attr init = link_init;

		init.send_cq = i == 1 ? other_cq : real_cq;
		init.cap.max_send_wr = i != 2;
		refuse(DCA_NIC_QUERY_QP, i == 3 ? EFAULT : 0);
		stranger = ibv_create_qp(pds[!i], &init);
		ck_assert_int_eq(dca_verbs_qp_create(cq, stranger, NULL,
						     &no_qp),
				 i == 3 ? -EFAULT : -EINVAL);
		ibv_destroy_qp(stranger);
	}
	ibv_destroy_cq(other_cq);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("post requests", &tests);

	tcase_add_loop_test(tests, every_opcode_keeps_its_fields, 0,
			    OPCODES * 2 * WAYS);
	tcase_add_loop_test(tests, a_datagram_keeps_its_address, 0, WAYS);
	tcase_add_loop_test(tests, an_inline_request_has_any_size_and_shape, 0,
			    SHAPES * WAYS);
	tcase_add_test(tests, a_long_chain_is_taken_up_to_the_depth);
	tcase_add_loop_test(tests, a_bad_request_in_a_chain_leaves_no_tail, 0,
			    3);
	tcase_add_test(tests, opcodes_that_the_provider_knows_share_a_signal);
	tcase_add_loop_test(
		tests, a_providers_refusal_has_one_sign_and_promises_no_turn, 0,
		ERROR_STYLES);
	tcase_add_test(tests, untouchable_memory_has_depth_and_no_copies);
	tcase_add_test(tests, pool_memory_has_the_key_of_the_qps_pd);
	tcase_add_test(tests, bad_input_changes_nothing);
	tcase_add_test(tests, a_missing_or_foreign_argument_is_refused);
	return suite;
}
