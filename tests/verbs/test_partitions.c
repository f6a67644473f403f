// SPDX-License-Identifier: BSD-2-Clause
/* The P_Key of a QP that connects to itself. The mock NIC has only the default. */
#include <arpa/inet.h>

#include "../../src/verbs/recv/self_connect.h"
#include "helpers.h"
#include "runner.h"

#define KEYS 4

static const struct {
	uint16_t keys[KEYS];
	int chosen;
} tables[] = {
	{ { 0xffff, 0x8001 }, 0 },
	/* Limited, empty, invalid, full. */
	{ { 0x7fff, 0, 0x8000, 0x8001 }, 3 },
	{ { 0x7fff, 0x0001 }, 0 },
};

static const uint16_t *keys;
static int chosen;

int __wrap_ibv_query_port(struct ibv_context *context, uint8_t port,
			  struct ibv_port_attr *attr);
int __wrap_ibv_query_pkey(struct ibv_context *context, uint8_t port, int index,
			  __be16 *key);
int __wrap_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);

int __wrap_ibv_query_port(struct ibv_context *context, uint8_t port,
			  struct ibv_port_attr *attr)
{
	(void)context;
	attr->state = IBV_PORT_ACTIVE;
	attr->lid = port;
	attr->pkey_tbl_len = KEYS;
	return 0;
}

int __wrap_ibv_query_pkey(struct ibv_context *context, uint8_t port, int index,
			  __be16 *key)
{
	(void)context;
	(void)port;
	*key = htons(keys[index]);
	return 0;
}

int __wrap_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	qp->state = attr->qp_state;
	if (mask & IBV_QP_PKEY_INDEX)
		chosen = attr->pkey_index;
	return 0;
}

START_TEST(it_takes_a_full_members_key_if_there_is_one)
{
	struct ibv_context context = { 0 };
	struct ibv_qp qp = { .context = &context };

	keys = tables[_i].keys;
	chosen = -1;
	assert_ok(dca__connect_to_itself(&qp));
	ck_assert_int_eq(chosen, tables[_i].chosen);
	ck_assert_int_eq(qp.state, IBV_QPS_RTS);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("partitions");
	TCase *tests = tcase_create("partitions");

	tcase_add_loop_test(tests, it_takes_a_full_members_key_if_there_is_one,
			    0, sizeof(tables) / sizeof(*tables));
	suite_add_tcase(suite, tests);
	return suite;
}
