// SPDX-License-Identifier: BSD-2-Clause
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture.h"
#include "runner.h"

#define TIMEOUT_SECONDS 120

struct dca_backend *backend;
struct dca_pool *pool;
atomic_uint wakes;
uint64_t expected_faults;

static Suite *suite;
static uint64_t pool_flags;
static bool device_lost; /* It may then keep mems. */
static unsigned short random_state[3];
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[8192];

static struct tracked_qp {
	struct dca_mock_qp *mock; /* NULL on another backend. */
	struct dca_qp *qp;
} * qps;
static size_t qp_count, qp_room;

static bool on_mock(void)
{
	return !dca_mock_query(backend, &SIZED(dca_mock_stats));
}

static void set_up(void)
{
	pool_flags = 0;
	device_lost = false;
	wakes = 0;
	expected_faults = 0;
	log_text[0] = '\0';
	memset(random_state, 7, sizeof(random_state));
}

static void set_up_single_threaded(void)
{
	set_up();
	pool_flags = DCA_POOL_SINGLE_THREADED;
}

void close_pool(void)
{
	for (size_t i = 0; i < qp_count; i++)
		if (qps[i].qp)
			destroy_qp(qps[i].qp);
	free(qps);
	qps = NULL;
	qp_count = qp_room = 0;
	if (!pool)
		return;
	device_lost = stats().device_lost;
	expect_ok(dca_pool_destroy(pool));
	pool = NULL;
}

static void tear_down(void)
{
	close_pool();
	if (on_mock()) {
		struct dca_mock_stats seen = device();

		ck_assert_msg(seen.faults == expected_faults,
			      "%d device faults; the last: %s",
			      (int)seen.faults, seen.last_fault);
		expect(device_lost || !seen.pinned_bytes);
	}
	if (backend)
		expect_ok(dca_backend_destroy(backend));
	backend = NULL;
}

Suite *test_suite(void)
{
	if (!suite)
		suite = suite_create(program_invocation_short_name);
	return suite;
}

static void add_case(const char *name, SFun start, const TTest *test, int cases)
{
	TCase *tcase = tcase_create(name);

	tcase_set_tags(tcase, test->name);
	tcase_set_timeout(tcase, TIMEOUT_SECONDS);
	tcase_add_checked_fixture(tcase, start, tear_down);
	tcase_add_loop_test(tcase, test, 0, cases);
	suite_add_tcase(test_suite(), tcase);
}

void add_test(const TTest *test, int cases, bool single_too)
{
	add_case("thread-safe", set_up, test, cases);
	if (single_too)
		add_case("single-threaded", set_up_single_threaded, test,
			 cases);
}

static void keep_log(void *context, enum dca_log_level level,
		     const char *message)
{
	size_t used;

	(void)context;
	if (level == DCA_LOG_DEBUG)
		return;
	pthread_mutex_lock(&log_lock);
	used = strlen(log_text);
	(void)snprintf(log_text + used, sizeof(log_text) - used, "%s\n",
		       message);
	pthread_mutex_unlock(&log_lock);
}

bool logged(const char *text)
{
	bool found;

	pthread_mutex_lock(&log_lock);
	found = strstr(log_text, text);
	pthread_mutex_unlock(&log_lock);
	return found;
}

static void count_wake(void *context)
{
	(void)context;
	wakes++;
}

void open_mock_with(struct dca_mock_attr attr)
{
	expect_ok(dca_mock_backend_create(&attr, &backend));
}

int try_pool_with(struct dca_pool_attr attr)
{
	if (!backend)
		open_mock();
	attr.flags |= pool_flags;
	if (!attr.log)
		attr.log = keep_log;
	if (!attr.wake)
		attr.wake = count_wake;
	return dca_pool_create(backend, &attr, &pool);
}

int try_qp_with(struct dca_qp_attr attr, struct dca_qp **qp)
{
	struct tracked_qp created = { 0 };
	int ret;

	if (!attr.send.depth && !attr.sge.depth && !attr.recv.depth)
		attr.send = (struct dca_ring_attr){ DEPTH, SLOT_SIZE };
	attr.user_data = qp_count;
	if (on_mock())
		ret = dca_mock_qp_create(pool, &attr, &created.mock,
					 &created.qp);
	else
		ret = dca_qp_create(pool, &attr, &created.qp);
	if (ret)
		return ret;

	if (qp_count == qp_room) {
		struct tracked_qp *grown;

		qp_room = qp_room * 2 + 16;
		grown = realloc(qps, qp_room * sizeof(*qps));
		if (!grown)
			abort();
		qps = grown;
	}
	qps[qp_count++] = created;
	if (qp)
		*qp = created.qp;
	return 0;
}

struct dca_qp *new_qp_with(struct dca_qp_attr attr)
{
	struct dca_qp *qp = NULL;

	expect_ok(try_qp_with(attr, &qp));
	return qp;
}

void new_qps_with(uint32_t count, struct dca_qp_attr attr)
{
	while (count--)
		new_qp_with(attr);
}

struct dca_qp *nth_qp(uint64_t index)
{
	expect(index < qp_count);
	return qps[index].qp;
}

struct dca_mock_qp *mock_of(const struct dca_qp *qp)
{
	return qps[dca_qp_user_data(qp)].mock;
}

void destroy_qp(struct dca_qp *qp)
{
	struct tracked_qp *tracked = &qps[dca_qp_user_data(qp)];

	if (tracked->mock)
		expect_ok(dca_mock_qp_destroy(tracked->mock));
	else
		expect_ok(dca_qp_destroy(qp));
	tracked->qp = NULL;
}

struct dca_pool_stats stats(void)
{
	struct dca_pool_stats now = SIZED(dca_pool_stats);

	expect_ok(dca_pool_query(pool, &now));
	expect_eq(now.attached_bytes + now.leased_bytes + now.free_bytes +
			  now.stale_bytes,
		  now.registered_bytes);
	expect_eq(now.idle_qps + now.attached_qps, now.qps);
	expect_eq(now.growths - now.shrinks, now.mems);
	return now;
}

struct dca_mock_stats device(void)
{
	struct dca_mock_stats now = SIZED(dca_mock_stats);

	expect_ok(dca_mock_query(backend, &now));
	return now;
}

struct dca_qp_info info(struct dca_qp *qp)
{
	struct dca_qp_info now = SIZED(dca_qp_info);

	expect_ok(dca_qp_query(qp, &now));
	return now;
}

static int claim_last(struct dca_qp *qp, uint32_t count, struct dca_slot *last)
{
	struct dca_slot *slots = calloc(count, sizeof(*slots));
	int ret;

	if (!slots)
		abort();
	ret = dca_qp_claim(qp, SEND, count, slots);
	*last = slots[count - 1];
	expect(!ret || is_filled(slots, count * sizeof(*slots), 0));
	free(slots);
	return ret;
}

int try_claim(struct dca_qp *qp, uint32_t count)
{
	struct dca_slot last;

	return claim_last(qp, count, &last);
}

struct dca_slot claim(struct dca_qp *qp, uint32_t count)
{
	struct dca_slot last;

	expect_ok(claim_last(qp, count, &last));
	return last;
}

struct dca_slot claim_bytes(struct dca_qp *qp, uint32_t length)
{
	struct dca_slot slot;

	expect_ok(dca_qp_claim_bytes(qp, SEND, length, &slot));
	return slot;
}

void post_slot(struct dca_qp *qp, struct dca_slot slot, uint32_t length,
	       uint32_t flags)
{
	/* The mock notices if another slot's filling lands on this one. */
	static atomic_uchar filling;

	memset(slot.addr, filling++, length);
	expect_ok(dca_mock_qp_post(mock_of(qp), SEND, &slot, length,
				   dca_qp_token(qp, SEND, slot.seq), flags));
}

struct dca_slot post(struct dca_qp *qp, uint32_t length, uint32_t flags)
{
	struct dca_slot slot = claim_bytes(qp, length);

	post_slot(qp, slot, length, flags);
	return slot;
}

void drain(struct dca_qp *qp)
{
	expect_ok(dca_qp_complete(qp, SEND, dca_qp_last_seq(qp, SEND)));
}

void claim_each(uint32_t first, uint32_t end)
{
	for (uint32_t i = first; i < end; i++)
		claim(nth_qp(i), 1);
}

void drain_each(uint32_t first, uint32_t end)
{
	for (uint32_t i = first; i < end; i++)
		drain(nth_qp(i));
}

int poll_all(void)
{
	struct dca_mock_completion done;
	int count = 0;

	for (; dca_mock_poll(backend, 1, &done) == 1; count++) {
		expect_ok(done.status);
		expect_ok(dca_pool_complete(pool, done.wr_id, NULL));
	}
	return count;
}

struct dca_qp *next_ready(void)
{
	struct dca_qp *qp = NULL;
	int ret = dca_pool_next_ready(pool, &qp);

	expect_eq(ret, qp ? 0 : -ENOENT);
	return qp;
}

void refuse_and_wait(struct dca_qp *qp)
{
	expect_eq(try_claim(qp, 1), -EAGAIN);
	expect_ok(dca_qp_wait(qp));
}

uint64_t maintain(uint64_t now_ns)
{
	uint64_t next_ns = 0;

	expect_ok(dca_pool_maintain(pool, now_ns, &next_ns));
	return next_ns;
}

void shrink_all(void)
{
	int ret;

	do
		ret = dca_pool_shrink(pool, 0, NULL);
	while (ret == 2);
	expect_ge(ret, 0);
}

void fail_next(enum dca_mock_op op, int error)
{
	expect_ok(dca_mock_fail(backend, op, 1, 1, error));
}

void fail_all(enum dca_mock_op op, int error)
{
	expect_ok(dca_mock_fail(backend, op, 1, UINT64_MAX, error));
}

void stop_failing(enum dca_mock_op op)
{
	expect_ok(dca_mock_fail(backend, op, 1, 0, -EIO));
}

bool is_mapped(void *addr)
{
	char *page = (char *)addr - (uintptr_t)addr % (size_t)getpagesize();
	unsigned char resident;

	return !mincore(page, 1, &resident);
}

bool is_filled(const void *addr, size_t length, uint8_t byte)
{
	const uint8_t *bytes = addr;

	while (length--)
		if (bytes[length] != byte)
			return false;
	return true;
}

uint32_t random_below(uint32_t limit)
{
	return (uint32_t)(erand48(random_state) * limit);
}

void report(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	(void)vprintf(format, args);
	va_end(args);
	(void)putchar('\n');
	(void)fflush(stdout);
}
