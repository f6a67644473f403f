// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each scenario fills one deep QP, which dca-run may have to pass through. Its
 * peer is shallow, so a summary tells them apart.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "deep.h"

struct domain {
	struct ibv_td *td;
	struct ibv_pd *pd;
};

static void require_completions(struct ibv_cq_ex *cq, bool has_timestamps)
{
	const uint64_t since = now_ns();
	uint64_t last_stamp = 0;

	for (uint64_t id = 0; id < DEPTH; id++) {
		int error;

		while ((error = ibv_start_poll(
				cq, &(struct ibv_poll_cq_attr){ 0 })))
			require(error == ENOENT &&
				now_ns() - since < 60 * SECOND);
		require(!cq->status && cq->wr_id == id);
		require_eq(ibv_wc_read_opcode(cq), IBV_WC_SEND);
		if (has_timestamps) {
			require(ibv_wc_read_completion_ts(cq) > last_stamp);
			last_stamp = ibv_wc_read_completion_ts(cq);
		}
		ibv_end_poll(cq);
	}
}

static void fill_and_drain(struct ibv_pd *pd, struct ibv_cq_init_attr_ex attr)
{
	struct ibv_qp_init_attr_ex init = usual_qp();
	struct ibv_cq *raised;
	struct ibv_cq_ex *cq;
	struct pair pair;
	void *unused;

	attr.cqe = DEPTH;
	attr.channel = loop.channel;
	require(cq = ibv_create_cq_ex(loop.context, &attr));
	init.send_cq = ibv_cq_ex_to_cq(cq);
	init.pd = pd;
	loop.cap.max_send_wr = 1;
	pair = pair_with(ibv_create_qp_ex(loop.context, &init));

	require_ok(ibv_req_notify_cq(init.send_cq, 0));
	for (uint64_t id = 0; id < DEPTH; id++)
		require_ok(send_number(pair.from, id, IBV_SEND_SIGNALED));
	for (uint64_t id = 0; id < DEPTH; id++)
		receive_number(pair, id);
	require_ok(ibv_get_cq_event(loop.channel, &raised, &unused));
	require(raised == init.send_cq);
	ibv_ack_cq_events(raised, 1);
	require_completions(cq, attr.wc_flags &
					IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);
	destroy_pair(pair);
	require_ok(ibv_destroy_cq(init.send_cq));
}

static void run_with_cq(struct ibv_cq_init_attr_ex attr)
{
	deep_open();
	fill_and_drain(loop.pd, attr);
	loop_close(&loop);
}

/* It first loads the library $LOAD, and looks up the call $LOOK_UP. */
void run_usual(void)
{
	const char *library = getenv("LOAD"), *call = getenv("LOOK_UP");

	require(!library || dlopen(library, RTLD_NOW));
	require(!call || dlsym(RTLD_DEFAULT, call));
	run_with_cq((struct ibv_cq_init_attr_ex){ 0 });
}

void run_single_threaded_cq(void)
{
	run_with_cq((struct ibv_cq_init_attr_ex){
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
		.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED });
}

void run_timestamps(void)
{
	run_with_cq((struct ibv_cq_init_attr_ex){
		.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP });
}

static struct domain open_domain(void)
{
	struct ibv_parent_domain_init_attr attr = { 0 };
	struct domain domain;

	deep_open();
	attr.pd = loop.pd;
	require(attr.td = domain.td = ibv_alloc_td(
			loop.context, &(struct ibv_td_init_attr){ 0 }));
	require(domain.pd = ibv_alloc_parent_domain(loop.context, &attr));
	return domain;
}

static void close_domain(struct domain domain)
{
	require_ok(ibv_dealloc_pd(domain.pd));
	require_ok(ibv_dealloc_td(domain.td));
	loop_close(&loop);
}

void run_thread_domain(void)
{
	const struct domain domain = open_domain();

	fill_and_drain(domain.pd, (struct ibv_cq_init_attr_ex){ 0 });
	close_domain(domain);
}

void run_cq_in_domain(void)
{
	const struct domain domain = open_domain();

	fill_and_drain(loop.pd, (struct ibv_cq_init_attr_ex){
					.comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					.parent_domain = domain.pd });
	close_domain(domain);
}
