// SPDX-License-Identifier: BSD-2-Clause
#include "fixture.h"

#define TICK (50 * MS)

struct hns_model *model;
struct dca_backend *backend;
struct dca_pool *pool;
uint64_t now_ns;

static struct conn conns[MAX_CONNS];
static uint32_t conn_count;

static struct {
	enum hns_model_point point;
	enum standin_method method;
	void (*action)(struct wire_call *call);
} pending;

void open_pool(const struct hns_model_attr *model_attr,
	       const struct dca_pool_attr *pool_attr)
{
	const struct hns_model_attr with_bits = { .status_qps = MAX_CONNS };
	struct dca_pool_attr attr = { 0 };
	struct dca_hns_attr hns_attr;

	if (pool_attr)
		attr = *pool_attr;
	attr.struct_size = sizeof(attr);
	if (!attr.unit_size)
		attr.unit_size = UNIT;
	model = hns_model_create(model_attr ? model_attr : &with_bits);
	ck_assert_ptr_nonnull(model);
	hns_attr = hns_model_backend_attr(model);
	ck_assert_int_eq(dca_hns_backend_create_fd(hns_model_fd(model),
						   &hns_attr, &backend),
			 0);
	ck_assert_int_eq(dca_pool_create(backend, &attr, &pool), 0);
}

void close_pool(void)
{
	assert_once_ran();
	hns_model_set_hook(model, NULL, NULL);
	while (conn_count)
		destroy_conn(&conns[--conn_count]);
	ck_assert_int_eq(dca_pool_destroy(pool), 0);
	ck_assert_int_eq(dca_backend_destroy(backend), 0);
	ck_assert_uint_eq(kernel().pinned_bytes, 0);
	ck_assert_uint_eq(kernel().faults, 0);
	hns_model_destroy(model);
}

TCase *pool_case(Suite *suite, const char *name)
{
	TCase *tcase = tcase_create(name);

	tcase_add_checked_fixture(tcase, NULL, close_pool);
	tcase_set_timeout(tcase, 120);
	suite_add_tcase(suite, tcase);
	return tcase;
}

/* Check's own assertions make a system call even as they pass. */
#define must(call)                                                 \
	do {                                                       \
		const int result = (call);                         \
		if (result)                                        \
			ck_abort_msg("%s gave %d", #call, result); \
	} while (0)

struct conn *new_conn_as(const struct dca_qp_attr *attr, uint32_t hns_flags,
			 uint64_t lacks)
{
	struct dca_hns_qp_attr reply = { sizeof(reply), .flags = hns_flags };
	struct conn *conn = &conns[conn_count++];
	struct standin_qp_request shape;
	struct hns_model_qp created;

	conn->attr = (struct dca_qp_attr){ sizeof(conn->attr),
					   .send = { DEPTH, 64 } };
	if (attr)
		conn->attr = *attr;
	shape = hns_model_shape(&conn->attr);
	must(hns_model_create_qp(model, &shape, &created));
	conn->handle = reply.handle = created.handle;
	reply.cap_flags = created.cap_flags & ~lacks;
	must(dca_hns_qp_create(pool, &conn->attr, &reply, &conn->qp));
	move_to(conn, STANDIN_INIT);
	return conn;
}

struct conn *new_conn(void)
{
	return new_conn_as(NULL, 0, 0);
}

void move_to(struct conn *conn, enum standin_state state)
{
	must(hns_model_modify_qp(model, conn->handle, state, &conn->dcan));
}

struct conn *connect_conn(struct conn *conn)
{
	move_to(conn, STANDIN_RTR);
	must(dca_hns_qp_set_dcan(conn->qp, conn->dcan));
	move_to(conn, STANDIN_RTS);
	return conn;
}

struct conn *new_connected(void)
{
	return connect_conn(new_conn());
}

void reset_conn(struct conn *conn)
{
	must(dca_qp_quiesce(conn->qp));
	move_to(conn, STANDIN_RESET);
	must(dca_qp_reset(conn->qp));
	move_to(conn, STANDIN_INIT);
}

void destroy_conn(struct conn *conn)
{
	int ret;

	if (!conn->qp)
		return;
	must(dca_qp_quiesce(conn->qp));
	ret = hns_model_destroy_qp(model, conn->handle);
	must(ret == -EIO ? 0 : ret);
	must(dca_qp_destroy(conn->qp));
	conn->qp = NULL;
}

int claim_on(struct conn *conn, enum dca_ring ring)
{
	const struct dca_ring_attr rings[] = { conn->attr.send, conn->attr.sge,
					       conn->attr.recv };
	const struct standin_qp_request shape = hns_model_shape(&conn->attr);
	struct dca_slot slot;
	const char *page;
	uint32_t at;
	int ret;

	ret = dca_qp_claim(conn->qp, ring, 1, &slot);
	if (ret)
		return ret;
	at = slot.seq % rings[ring].depth * rings[ring].slot_size;
	for (unsigned int before = 0; before < ring; before++)
		at += shape.region_size[before];
	page = hns_model_page(model, conn->handle, at / PAGE);
	if (!page || slot.addr != page + at % PAGE)
		ck_abort_msg("slot %u is at %p, but the device's page at %p",
			     slot.seq, slot.addr, (const void *)page);
	return 0;
}

int claim(struct conn *conn)
{
	return claim_on(conn, DCA_RING_SEND);
}

void finish(struct conn *conn)
{
	const uint32_t seq = dca_qp_last_seq(conn->qp, DCA_RING_SEND);

	must(hns_model_skip(model, conn->handle, seq + 1));
	must(dca_qp_complete(conn->qp, DCA_RING_SEND, seq));
}

void send_one(struct conn *conn)
{
	must(claim(conn));
	finish(conn);
}

void pass(uint64_t ns)
{
	for (uint64_t end_ns = now_ns + ns; now_ns < end_ns;) {
		hns_model_advance(model, TICK);
		now_ns += TICK;
		must(dca_pool_maintain(pool, now_ns, NULL));
	}
}

void pass_until_detached(void)
{
	const uint64_t before = calls(STANDIN_DETACH);

	for (int i = 0; i < 200 && calls(STANDIN_DETACH) == before; i++)
		pass(TICK);
	ck_assert_uint_gt(calls(STANDIN_DETACH), before);
}

bool has_pages(const struct conn *conn)
{
	return hns_model_page(model, conn->handle, 0) != NULL;
}

static bool status_bit(uint64_t half, uint32_t dcan)
{
	const struct dca_hns_attr attr = hns_model_backend_attr(model);
	const uint64_t *words = attr.status;

	ck_assert_uint_lt(dcan, attr.status_qps);
	words += half * attr.status_size / 2 / sizeof(*words);
	return __atomic_load_n(&words[dcan / 64], __ATOMIC_SEQ_CST) >>
		       dcan % 64 &
	       1;
}

bool attached_bit(uint32_t dcan)
{
	return status_bit(0, dcan);
}

bool lock_bit(uint32_t dcan)
{
	return status_bit(1, dcan);
}

struct hns_model_stats kernel(void)
{
	return hns_model_stats(model);
}

uint64_t calls(enum standin_method method)
{
	return kernel().calls[method];
}

struct dca_pool_stats pool_stats(void)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	must(dca_pool_query(pool, &stats));
	return stats;
}

static void run_pending(void *context, enum hns_model_point point,
			struct wire_call *call)
{
	void (*action)(struct wire_call *) = pending.action;

	(void)context;
	if (point != pending.point || (call && call->method != pending.method))
		return;
	hns_model_set_hook(model, NULL, NULL);
	pending.action = NULL;
	action(call);
}

void once(enum hns_model_point point, enum standin_method method,
	  void (*action)(struct wire_call *call))
{
	pending.point = point;
	pending.method = method;
	pending.action = action;
	hns_model_set_hook(model, run_pending, NULL);
}

void assert_once_ran(void)
{
	ck_assert_msg(!pending.action, "the hook never ran");
}
