/* SPDX-License-Identifier: BSD-2-Clause */
/* Two connected QPs on the mock NIC, each with a CQ, and one region. */
#ifndef TESTS_MOCK_NIC_RIG_H
#define TESTS_MOCK_NIC_RIG_H

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include <check.h>
#include <libdca/mock_nic.h>

#define DEPTH 4
#define BUFFER_SIZE 8192
#define FLUSHED IBV_WC_WR_FLUSH_ERR
#define ALL_ACCESS                                            \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |    \
	 IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | \
	 IBV_ACCESS_MW_BIND)

#define assert_zero(call) ck_assert_int_eq(call, 0)
#define assert_no_object(call, error)           \
	do {                                    \
		ck_assert_ptr_null(call);       \
		ck_assert_int_eq(errno, error); \
	} while (0)

extern struct ibv_context *context;
extern struct ibv_pd *pd;
extern struct ibv_qp *client, *server;
extern struct ibv_mr *region; /* Of both buffers. */
extern uint8_t *out, *in; /* The first has a pattern, and the second zeros. */

/* Its tests start in DCA_NIC_MANUAL, and may leave no violation unexpected. */
Suite *rig_suite(const char *name, TCase **tests);
void open_rig(void);
void close_rig(void);
/* Replaces the flags. DCA_NIC_QUIET stays. */
void set_flags(uint64_t flags);
struct dca_nic_stats nic_stats(void);
/* There has been one more, of that kind. */
void expect_violation(enum dca_nic_violation kind);

/* An RC QP's, with a new CQ. */
struct ibv_qp_init_attr qp_init(void);
struct ibv_qp *new_qp(struct ibv_qp_init_attr init);
/* Replaces the client and the server by a connected pair. */
void use_pair(struct ibv_qp_init_attr for_client,
	      struct ibv_qp_init_attr for_server);
struct ibv_srq *use_srq(uint32_t size);
struct ibv_ah *new_ah(void);
void move_to(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state state_of(struct ibv_qp *qp);

struct ibv_sge sge_of(const uint8_t *bytes, uint32_t length);
int post(struct ibv_qp *qp, struct ibv_send_wr wr, struct ibv_sge sge);
/* A signaled request of the client. RDMA goes between the two buffers' starts. */
struct ibv_send_wr request(enum ibv_wr_opcode opcode, uint64_t wr_id);
int post_send(uint64_t wr_id, uint32_t length);
/* To the server, or to its SRQ. */
int post_receive(uint64_t wr_id, uint32_t length);
/* The next completion on the QP's CQ must be this. */
struct ibv_wc expect(struct ibv_qp *qp, uint64_t wr_id,
		     enum ibv_wc_status status);
void expect_none(struct ibv_qp *qp);
/* The next asynchronous event must be this. It is acknowledged. */
struct ibv_async_event expect_event(enum ibv_event_type type);
bool is_readable(int fd);

#endif
