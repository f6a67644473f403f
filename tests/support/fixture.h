/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One backend and one pool for each test. Whatever a test leaves is destroyed
 * after it, and the mock must then hold nothing and have seen no fault.
 *
 * Each test is its own tag: CK_INCLUDE_TAGS=name runs it alone.
 */
#ifndef TESTS_FIXTURE_H
#define TESTS_FIXTURE_H

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include <libdca/dca.h>
#include <libdca/mock.h>

#include "expect.h"

#define KIB 1024ULL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define PAGE (4 * KIB)
#define MS 1000000ULL
#define SECOND (1000 * MS)
#define COUNT(array) ((int)(sizeof(array) / sizeof(*(array))))

#define SEND DCA_RING_SEND
#define SGE DCA_RING_SGE
#define RECV DCA_RING_RECV

/* The send ring of a QP that names no ring. */
#define DEPTH 64U
#define SLOT_SIZE 1024U
#define RING (64 * KIB)

#define REGISTER_TEST(name, cases, single_too)                    \
	static const TTest *name;                                 \
	__attribute__((constructor)) static void add_##name(void) \
	{                                                         \
		add_test(name, cases, single_too);                \
	}                                                         \
	START_TEST(name)

/* Runs on a thread-safe pool, then on a single-threaded one. */
#define TEST(name) REGISTER_TEST(name, 1, true)
/* The same, for each _i below cases. */
#define TEST_EACH(name, cases) REGISTER_TEST(name, cases, true)
/* Runs once, and any pool is thread-safe. */
#define TEST_ONCE(name) REGISTER_TEST(name, 1, false)

void add_test(const TTest *test, int cases, bool single_too);

/* A growable struct with its size set, and then the given fields. */
#define SIZED(type, ...) \
	((struct type){ .struct_size = sizeof(struct type), __VA_ARGS__ })

extern struct dca_backend *backend;
extern struct dca_pool *pool;
extern atomic_uint wakes; /* Calls of the default wake hook. */
extern uint64_t expected_faults;

#define open_mock(...) open_mock_with(SIZED(dca_mock_attr, __VA_ARGS__))
void open_mock_with(struct dca_mock_attr attr);

/* Opens a plain mock first, unless the test has set a backend. */
#define try_pool(...) try_pool_with(SIZED(dca_pool_attr, __VA_ARGS__))
#define open_pool(...) expect_ok(try_pool(__VA_ARGS__))
#define open_4mib_pool(...) \
	open_pool(.unit_size = MIB, .max_size = 4 * MIB, __VA_ARGS__)
/* A pool capped at so many default rings, each of which is a mem. */
#define open_ring_pool(rings, ...) \
	open_pool(.unit_size = RING, .max_size = RING * (rings), __VA_ARGS__)
int try_pool_with(struct dca_pool_attr attr);
/* Destroys the QPs and the pool, and keeps the backend. */
void close_pool(void);

/* The fixture takes user_data for the QP's number in order of creation. */
#define new_qp(...) new_qp_with(SIZED(dca_qp_attr, __VA_ARGS__))
#define new_qps(count, ...) new_qps_with(count, SIZED(dca_qp_attr, __VA_ARGS__))
#define try_qp(...) try_qp_with(SIZED(dca_qp_attr, __VA_ARGS__), NULL)
int try_qp_with(struct dca_qp_attr attr, struct dca_qp **qp);
struct dca_qp *new_qp_with(struct dca_qp_attr attr);
void new_qps_with(uint32_t count, struct dca_qp_attr attr);
struct dca_qp *nth_qp(uint64_t index);
struct dca_mock_qp *mock_of(const struct dca_qp *qp);
void destroy_qp(struct dca_qp *qp);

/* Also checks that the byte counts add up. */
struct dca_pool_stats stats(void);
struct dca_mock_stats device(void);
struct dca_qp_info info(struct dca_qp *qp);
bool logged(const char *text);

/* These work on the send ring, and return the last slot. */
int try_claim(struct dca_qp *qp, uint32_t count);
struct dca_slot claim(struct dca_qp *qp, uint32_t count);
struct dca_slot claim_bytes(struct dca_qp *qp, uint32_t length);
/* Claims a slot, fills it and posts it with its token. */
struct dca_slot post(struct dca_qp *qp, uint32_t length, uint32_t flags);
void post_slot(struct dca_qp *qp, struct dca_slot slot, uint32_t length,
	       uint32_t flags);
void drain(struct dca_qp *qp);
/* One slot on each QP numbered from first to before end. */
void claim_each(uint32_t first, uint32_t end);
void drain_each(uint32_t first, uint32_t end);

/* Retires every completion by its token, and returns how many there were. */
int poll_all(void);
/* NULL if nobody's turn has come. */
struct dca_qp *next_ready(void);
/* Has a claim of one slot refused, and joins the queue. */
void refuse_and_wait(struct dca_qp *qp);
/* Returns when to call again. */
uint64_t maintain(uint64_t now_ns);
void shrink_all(void);
void fail_next(enum dca_mock_op op, int error);
void fail_all(enum dca_mock_op op, int error);
void stop_failing(enum dca_mock_op op);

bool is_mapped(void *addr);
bool is_filled(const void *addr, size_t length, uint8_t byte);
/* The same sequence in each test. */
uint32_t random_below(uint32_t limit);
/* Prints a measured figure. */
__attribute__((format(printf, 1, 2))) void report(const char *format, ...);

#endif
