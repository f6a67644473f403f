// SPDX-License-Identifier: BSD-2-Clause
/* Every call that takes one of the DCA driver's objects works, or is refused. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

#define require_no_object(call) \
	(errno = 0, require(!(call)), require_eq(errno, EOPNOTSUPP))

static struct loop loop;

static void check_queries(struct ibv_qp *qp)
{
	struct ibv_context *context = loop.context;
	struct ibv_gid_entry entries[16];
	struct ibv_device_attr_ex device;
	struct ibv_qp_init_attr init;
	struct ibv_port_attr port;
	struct ibv_qp_attr attr;
	__be16 pkey;

	require_ok(ibv_query_device_ex(context, NULL, &device));
	require(device.orig_attr.max_qp && !device.orig_attr.max_mw);
	require_ok(ibv_query_port(context, 1, &port));
	require_eq(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	require_ok(ibv_query_gid_ex(context, 1, 0, entries, 0));
	require(ibv_query_gid_table(context, entries, LENGTH(entries), 0) > 0);
	require_ok(ibv_query_pkey(context, 1, 0, &pkey));
	require_eq(ibv_get_pkey_index(context, 1, pkey), 0);
	require_eq(ibv_query_qp_data_in_order(qp, IBV_WR_SEND, 0), 0);

	require_ok(
		ibv_query_qp(qp, &attr, IBV_QP_DEST_QPN | IBV_QP_CAP, &init));
	require_eq(attr.cap.max_send_wr, 64);
	require(attr.dest_qp_num && init.srq == loop.srq);
}

static void check_regions(void)
{
	struct ibv_mr *mr = ibv_reg_mr_iova(loop.pd, loop.memory, 64,
					    (uintptr_t)loop.memory, 0);

	require(mr);
	require_ok(ibv_dereg_mr(mr));
	require(mr = ibv_reg_mr(loop.pd, loop.memory, 64,
				IBV_ACCESS_RELAXED_ORDERING));
	require_eq(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
				0),
		   IBV_REREG_MR_ERR_INPUT);
	ibv_unimport_mr(mr);
	require_ok(ibv_dereg_mr(mr));
	require(!ibv_reg_mr(loop.pd, NULL, 64, IBV_ACCESS_LOCAL_WRITE));
	require_no_object(ibv_reg_dmabuf_mr(loop.pd, 0, 64, 0, -1, 0));
	require_no_object(ibv_alloc_mw(loop.pd, IBV_MW_TYPE_2));
	require_no_object(ibv_import_mr(loop.pd, loop.mr->handle));
	require_no_object(ibv_import_pd(loop.context, loop.pd->handle));
	require_no_object(ibv_import_dm(loop.context, 0));
	ibv_unimport_pd(loop.pd);
}

static void check_queues(void)
{
	struct ibv_qp_init_attr_ex qp = { .send_cq = loop.send_cq,
					  .recv_cq = loop.recv_cq,
					  .qp_type = IBV_QPT_UD,
					  .comp_mask = IBV_QP_INIT_ATTR_PD,
					  .pd = loop.pd };
	struct ibv_srq_init_attr_ex srq = { .comp_mask = IBV_SRQ_INIT_ATTR_TYPE,
					    .srq_type = IBV_SRQT_XRC };
	struct ibv_cq_init_attr_ex cq = { .cqe = 1 };
	struct ibv_modify_cq_attr moderation = { .attr_mask =
							 IBV_CQ_ATTR_MODERATE };
	struct ibv_xrcd_init_attr xrcd = { 0 };
	struct ibv_qp_open_attr open = { 0 };
	struct ibv_srq_attr size = { .max_wr = 256 };
	struct ibv_qp *plain;

	require_no_object(ibv_create_qp_ex(loop.context, &qp));
	qp.qp_type = IBV_QPT_RC;
	qp.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
	require(plain = ibv_create_qp_ex(loop.context, &qp));
	require_ok(ibv_destroy_qp(plain));
	qp.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	require_no_object(ibv_create_qp_ex(loop.context, &qp));
	require_no_object(ibv_open_qp(loop.context, &open));
	require_no_object(ibv_open_xrcd(loop.context, &xrcd));
	require_no_object(ibv_create_srq_ex(loop.context, &srq));
	require_no_object(ibv_create_cq_ex(loop.context, &cq));
	require_eq(ibv_resize_cq(loop.send_cq, 512), EOPNOTSUPP);
	require_eq(ibv_modify_cq(loop.send_cq, &moderation), EOPNOTSUPP);
	require_eq(ibv_modify_srq(loop.srq, &size, IBV_SRQ_MAX_WR), EOPNOTSUPP);
}

/* This machine's libibverbs may lack these, but dca-run's library has them. */
static void check_later_calls(struct ibv_qp *qp)
{
	const struct {
		const char *name;
		void *object;
	} creators[] = { { "ibv_reg_mr_ex", loop.pd },
			 { "ibv_alloc_dmah", loop.context },
			 { "ibv_alloc_buf", loop.pd },
			 { "ibv_reg_buf_mr", loop.pd },
			 { "ibv_create_comp_cntr", loop.context } };
	int (*query_speed)(struct ibv_context *, uint32_t, uint64_t *) =
		dlsym(RTLD_DEFAULT, "ibv_query_port_speed");
	int (*query_counters)(struct ibv_context *, void *, size_t) =
		dlsym(RTLD_DEFAULT, "_ibv_query_comp_cntr_caps");
	int (*attach)(struct ibv_qp *, void *, void *) =
		dlsym(RTLD_DEFAULT, "ibv_qp_attach_comp_cntr");
	uint64_t speed;
	int error;

	for (size_t i = 0; i < LENGTH(creators); i++) {
		void *(*create)(void *, void *) =
			dlsym(RTLD_DEFAULT, creators[i].name);

		require_no_object(create(creators[i].object, NULL));
	}
	require_eq(query_counters(loop.context, NULL, 0), EOPNOTSUPP);
	require_eq(attach(qp, NULL, NULL), EOPNOTSUPP);
	error = query_speed(loop.context, 1, &speed);
	require(!error || error == EOPNOTSUPP);
}

/* Calls that are found in libibverbs' handle take the driver's objects too. */
static void check_lookups(void)
{
	void *verbs = dlopen("libibverbs.so.1", RTLD_NOW);
	__typeof__(ibv_alloc_pd) *alloc_pd = dlsym(verbs, "ibv_alloc_pd");
	__typeof__(ibv_dealloc_pd) *dealloc_pd =
		dlvsym(verbs, "ibv_dealloc_pd", "IBVERBS_1.1");
	struct ibv_pd *pd = alloc_pd(loop.context);

	require(pd);
	require_ok(dealloc_pd(pd));
	require_ok(dlclose(verbs));
}

void run_refusals(void)
{
	struct ibv_ah_attr path = { .port_num = 1 };
	struct ibv_grh grh = { 0 };
	struct ibv_ece ece = { 0 };
	struct ibv_wc wc = { 0 };
	struct pair pair;

	require_ok(ibv_fork_init());
	loop_open(&loop, SHARED_QUEUE);
	pair = loop_pair(&loop);
	check_queries(pair.from);
	check_regions();
	check_queues();
	check_later_calls(pair.from);
	check_lookups();
	require_no_object(ibv_create_ah(loop.pd, &path));
	require_no_object(ibv_create_ah_from_wc(loop.pd, &wc, &grh, 1));
	require_ok(ibv_init_ah_from_wc(loop.context, 1, &wc, &grh, &path));
	require_no_object(ibv_qp_to_qp_ex(pair.from));
	require_eq(ibv_attach_mcast(pair.from, &grh.dgid, 0), EOPNOTSUPP);
	require_eq(ibv_detach_mcast(pair.from, &grh.dgid, 0), EOPNOTSUPP);
	require_eq(ibv_query_ece(pair.from, &ece), EOPNOTSUPP);
	require_eq(ibv_set_ece(pair.from, &ece), EOPNOTSUPP);
	require_eq(post_bytes(&loop, pair.from, IBV_WR_LOCAL_INV, 0, 0),
		   EOPNOTSUPP);
	require_eq(post_bytes(&loop, pair.from, IBV_WR_BIND_MW, 0, 0),
		   EOPNOTSUPP);
	exchange(&loop, pair, 0);

	/* A program need not destroy what it made. */
	require_ok(ibv_close_device(loop.context));
	require_eq(pinned_kib(), 0);
}

/* What a child's exit handlers or destructors would do to the parent's objects. */
static void tear_down_in_child(struct pair pair)
{
	struct ibv_qp_init_attr init = { .send_cq = loop.send_cq,
					 .recv_cq = loop.recv_cq,
					 .qp_type = IBV_QPT_RC };
	struct ibv_srq_init_attr srq = { .attr = { 1, 1, 0 } };
	struct ibv_recv_wr receive = { 0 }, *bad;
	struct ibv_async_event event;
	struct ibv_qp_attr attr;
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *unused;

	require_eq(post_bytes(&loop, pair.from, IBV_WR_SEND, 0, 0), EACCES);
	require_eq(post_inbox(&loop, NULL, 0), EACCES);
	require_eq(ibv_post_recv(pair.from, &receive, &bad), EACCES);
	require_eq(ibv_poll_cq(loop.send_cq, 1, &wc), -EACCES);
	require_eq(ibv_req_notify_cq(loop.recv_cq, 0), EACCES);
	require_eq(move_to(pair.from, IBV_QPS_ERR), EACCES);
	require_eq(ibv_query_qp(pair.from, &attr, IBV_QP_STATE, &init), EACCES);
	require(!ibv_create_qp(loop.pd, &init) && errno == EACCES);
	require(!ibv_create_srq(loop.pd, &srq) && errno == EACCES);
	require(!ibv_create_cq(loop.context, 1, NULL, NULL, 0) &&
		errno == EACCES);
	require(!ibv_create_comp_channel(loop.context) && errno == EACCES);
	require(!ibv_alloc_pd(loop.context) && errno == EACCES);
	require(!ibv_reg_mr(loop.pd, &attr, sizeof(attr), 0) &&
		errno == EACCES);
	require_eq(ibv_modify_srq(loop.srq, &srq.attr, IBV_SRQ_LIMIT), EACCES);
	require_eq(ibv_query_srq(loop.srq, &srq.attr), EACCES);
	require(ibv_get_async_event(loop.context, &event) && errno == EACCES);
	require(ibv_get_cq_event(loop.channel, &cq, &unused) &&
		errno == EACCES);
	destroy_pair(pair);
	loop_close(&loop);
}

/* A child keeps the context's file open, and that must keep nothing pinned. */
static void close_beside_child(void)
{
	int gate[2];
	char byte;

	require_ok(pipe(gate));
	if (!fork()) {
		close(gate[1]);
		_exit((int)read(gate[0], &byte, 1));
	}
	loop_close(&loop);
	require_eq(pinned_kib(), 0);
	close(gate[1]);
	require(wait(NULL) > 0);
}

/* A child ends what it inherits and opens its own, and the parent goes on. */
void run_fork(void)
{
	struct pair pair;
	int status;

	loop_open(&loop, SHARED_QUEUE);
	pair = loop_pair(&loop);
	exchange(&loop, pair, 0);
	if (!fork()) {
		tear_down_in_child(pair);
		loop_open(&loop, OWN_QUEUES);
		exchange(&loop, loop_pair(&loop), 0);
		exit(0);
	}
	require(wait(&status) > 0);
	require_eq(status, 0);
	for (uint32_t serial = 1; serial < 70; serial++)
		exchange(&loop, pair, serial);
	destroy_pair(pair);
	close_beside_child();
}

/* On Soft-RoCE, what the DCA driver would refuse must still get through. */
void run_others(void)
{
	struct ibv_qp_init_attr_ex init = {
		.cap = { .max_send_wr = 1, .max_send_sge = 1 },
		.qp_type = IBV_QPT_UD,
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};
	struct ibv_ah_attr path = { .grh.sgid_index = 1,
				    .is_global = 1,
				    .port_num = 1 };
	struct ibv_device_attr device;
	struct ibv_ah *ah;
	struct ibv_mw *mw;
	struct ibv_qp *qp;

	loop_open(&loop, SHARED_QUEUE);
	require_ok(ibv_query_device(loop.context, &device));
	require(device.max_mw);
	require(mw = ibv_alloc_mw(loop.pd, IBV_MW_TYPE_2));
	require_ok(ibv_dealloc_mw(mw));
	require_ok(ibv_query_gid(loop.context, 1, 1, &path.grh.dgid));
	require(ah = ibv_create_ah(loop.pd, &path));
	require_ok(ibv_destroy_ah(ah));
	require_ok(ibv_resize_cq(loop.send_cq, 512));
	init.send_cq = init.recv_cq = loop.send_cq;
	init.pd = loop.pd;
	require(qp = ibv_create_qp_ex(loop.context, &init));
	require(ibv_qp_to_qp_ex(qp));
	require_ok(ibv_destroy_qp(qp));
	loop_close(&loop);
}
