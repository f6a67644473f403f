/* SPDX-License-Identifier: BSD-2-Clause */
/* A pool on the model, and QPs on it, for tests that need the model's hooks. */
#ifndef HNS_FIXTURE_H
#define HNS_FIXTURE_H

#include <errno.h>

#include <libdca/dca.h>

#include "model.h"
#include "runner.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MS 1000000ULL
#define SECOND (1000 * MS)
#define PAGE DCA_PAGE_SIZE
/* The default QP has only a send ring, which fills one unit. */
#define UNIT (64 * 1024)
#define DEPTH (UNIT / 64)
#define MAX_CONNS 20000

struct conn {
	struct dca_qp *qp;
	struct dca_qp_attr attr;
	uint32_t handle;
	uint32_t dcan;
};

extern struct hns_model *model;
extern struct dca_backend *backend;
extern struct dca_pool *pool;
extern uint64_t now_ns;

/* Either may be NULL: status bits for all, and a pool with no cap. */
void open_pool(const struct hns_model_attr *model_attr,
	       const struct dca_pool_attr *pool_attr);
/* Destroys all that is left, and fails on a leak or a fault. */
void close_pool(void);
/* A test case that ends with close_pool(). */
TCase *pool_case(Suite *suite, const char *name);

/* In INIT. @attr NULL is the default QP; @lacks is taken from its cap_flags. */
struct conn *new_conn_as(const struct dca_qp_attr *attr, uint32_t hns_flags,
			 uint64_t lacks);
struct conn *new_conn(void);
/* Only the kernel's QP moves. */
void move_to(struct conn *conn, enum standin_state state);
/* From INIT to RTS, telling the backend the dcan. */
struct conn *connect_conn(struct conn *conn);
struct conn *new_connected(void);
/* Quiesce, RESET and reset, then INIT again. */
void reset_conn(struct conn *conn);
void destroy_conn(struct conn *conn);

/* Claims a slot, and checks that it lies where the device will look for it. */
int claim_on(struct conn *conn, enum dca_ring ring);
int claim(struct conn *conn);
/* The device executes every send, and they complete. */
void finish(struct conn *conn);
void send_one(struct conn *conn);

/* Let time pass for the pool and the kernel, with maintain every 50 ms. */
void pass(uint64_t ns);
void pass_until_detached(void);
/* Whether the kernel has pages for the QP. */
bool has_pages(const struct conn *conn);
bool attached_bit(uint32_t dcan);
bool lock_bit(uint32_t dcan);
uint64_t calls(enum standin_method method);
struct hns_model_stats kernel(void);
struct dca_pool_stats pool_stats(void);

/* Run @action at the next such point of a method, and only then. */
void once(enum hns_model_point point, enum standin_method method,
	  void (*action)(struct wire_call *call));
void assert_once_ran(void);

#endif
