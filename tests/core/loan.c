// SPDX-License-Identifier: BSD-2-Clause
/* Loans: the send buffers of the verbs layer. */
#include <sys/wait.h>
#include <unistd.h>

#include "borrowing.h"
#include "loop.h"

#define BORROWERS 8

static struct dca_service *service;
static struct borrower accounts[BORROWERS], *borrowers[BORROWERS];
static uint32_t borrower_count;

static uint64_t no_upkeep(void *context, uint64_t now_ns)
{
	(void)context;
	(void)now_ns;
	return UINT64_MAX;
}

static void open_service(void)
{
	borrower_count = 0;
	expect_ok(dca_service_create(
		pool, &SIZED(dca_service_ops, .upkeep = no_upkeep), NULL,
		&service));
}

static void close_service(void)
{
	while (borrower_count)
		close_borrower(borrowers[--borrower_count]);
	expect_ok(dca_service_destroy(service));
	expect_eq(stats().attached_bytes, 0);
	expect_eq(stats().attached_qps, 0);
}

/* Peer 0 is no destination. */
static struct borrower *new_borrower(bool control, uint8_t peer)
{
	borrowers[borrower_count] = &accounts[borrower_count];
	expect_ok(open_borrower(borrowers[borrower_count], service, control,
				peer));
	return borrowers[borrower_count++];
}

static struct loan borrow(struct borrower *borrower, uint32_t length)
{
	struct loan loan;

	expect_ok(take_loan(borrower, length, &loan));
	expect(loan.handle && (uintptr_t)loan.addr % 64 == 0);
	expect_eq(loan.length, length);
	return loan;
}

static int try_borrow(struct borrower *borrower, uint32_t length)
{
	struct loan loan;
	int ret = take_loan(borrower, length, &loan);

	if (!ret)
		repay(borrower, loan.handle);
	return ret;
}

/* NULL if nobody's turn has come. */
static struct borrower *next_turn(void)
{
	struct dca_event event;

	if (!dca_service_poll(service, 1, &event))
		return NULL;
	expect_eq(event.kind, DCA_EVENT_TURN);
	return (struct borrower *)(uintptr_t)event.user_data;
}

TEST(a_loan_that_can_never_fit_is_refused_at_once)
{
	struct borrower *borrower;

	open_ring_pool(2);
	open_service();
	borrower = new_borrower(false, 0);
	expect_eq(try_borrow(borrower, 2 * RING + 1), -E2BIG);
	expect_eq(stats().registered_bytes, 0);
	expect_ok(try_borrow(borrower, 2 * RING));
	expect_eq(dca_service_destroy(service), -EBUSY);
	close_service();
}

TEST(a_device_that_places_pages_gives_no_loans)
{
	open_mock(.flags = DCA_MOCK_PLACES_PAGES);
	open_pool();
	open_service();
	expect_eq(open_borrower(accounts, service, false, 0), -EOPNOTSUPP);
	close_service();
}

/* Each loan is filled with its own byte, so two that overlap are found out. */
static void churn(struct borrower *borrower, uint8_t first_byte,
		  unsigned int steps)
{
	struct loan loans[32] = { 0 };
	uint32_t state = first_byte;

	for (unsigned int step = 0; step < steps + COUNT(loans); step++) {
		uint32_t random = (state = state * 1664525 + 1013904223) >> 8;
		uint32_t i = (step < steps ? random : step) % COUNT(loans);
		uint8_t byte = (uint8_t)(first_byte + i);

		if (loans[i].handle) {
			expect(is_filled(loans[i].addr, loans[i].length, byte));
			repay(borrower, loans[i].handle);
			loans[i].handle = NULL;
		} else if (step < steps) {
			loans[i] = borrow(borrower,
					  step % 500 ? 1 + random % 5000 :
						       1 + random % (2 * MIB));
			memset(loans[i].addr, byte, loans[i].length);
		}
	}
}

TEST_EACH(loans_are_repaid_in_any_order, 2)
{
	open_pool(.flags = _i ? DCA_POOL_SCRUB : 0);
	open_service();
	churn(new_borrower(false, 0), 1, 4000);
	close_service();
	shrink_all();
	expect_eq(stats().registered_bytes, 0);
}

TEST(a_loan_is_registered_and_counts_as_attached)
{
	struct borrower *borrower;
	struct loan first, second;
	struct dca_qp *qp;

	open_pool();
	open_service();
	borrower = new_borrower(false, 0);
	/* The second round comes from a bin. */
	for (int round = 0; round < 2; round++) {
		first = borrow(borrower, PAGE);
		second = borrow(borrower, 2 * PAGE);
		expect_eq(stats().attached_bytes, 3 * PAGE);
		expect_eq(stats().attached_qps, 1);
		expect_eq(borrower->held, 3 * PAGE);
		repay(borrower, first.handle);
		expect_eq(stats().attached_bytes, 2 * PAGE);
		repay(borrower, second.handle);
		expect_eq(stats().attached_qps, 0);
	}

	/* A slot of the same mem has the same key. */
	first = borrow(borrower, 100);
	qp = new_qp(.flags = DCA_QP_SPARSE);
	expect_eq(claim_bytes(qp, 100).lkey, first.lkey);
	drain(qp);
	repay(borrower, first.handle);
	close_service();
}

TEST(borrowers_of_one_peer_share_its_cap_but_for_control)
{
	const uint8_t gid[DCA_GID_SIZE] = { 1 };
	struct dca_dest_info peer = SIZED(dca_dest_info);
	struct loan loan;

	open_pool(.dest_max_size = RING);
	open_service();
	loan = borrow(new_borrower(false, 1), RING);
	expect_ok(dca_pool_query_dest(pool, gid, &peer));
	expect_eq(peer.attached_bytes, RING);
	expect_eq(try_borrow(borrowers[0], RING + 1), -E2BIG);
	expect_eq(try_borrow(new_borrower(false, 1), 1), -EAGAIN);
	expect_ok(await_loan(borrowers[1]));
	expect_ok(try_borrow(new_borrower(false, 2), RING));
	expect_ok(try_borrow(new_borrower(true, 1), 2 * RING));
	expect(!next_turn());

	repay(borrowers[0], loan.handle);
	expect(next_turn() == borrowers[1]);
	expect_ok(try_borrow(borrowers[1], 1));
	expect_ok(dca_pool_query_dest(pool, gid, &peer));
	expect_eq(peer.attached_bytes, 0);
	close_service();
}

TEST(only_a_control_borrower_gets_the_reserve)
{
	struct loan loan;

	open_ring_pool(4, .control_size = RING);
	open_service();
	loan = borrow(new_borrower(false, 0), 3 * RING);
	expect_eq(try_borrow(borrowers[0], 1), -EAGAIN);
	expect_ok(await_loan(borrowers[0]));
	expect_ok(try_borrow(new_borrower(true, 0), RING));
	expect(!next_turn());
	repay(borrowers[0], loan.handle);
	close_service();
}

TEST(turns_come_in_order_and_only_to_the_service)
{
	struct loan loan;

	open_ring_pool(1);
	open_service();
	loan = borrow(new_borrower(false, 0), RING);
	for (int i = 1; i < 5; i++) {
		expect_eq(try_borrow(new_borrower(i == 4, 0), RING), -EAGAIN);
		expect_ok(await_loan(borrowers[i]));
	}
	repay(borrowers[0], loan.handle);
	expect(!next_ready());
	expect_eq(try_borrow(borrowers[0], 1), -EAGAIN);

	/* The control one is first. Destroying it passes its turn on. */
	expect(next_turn() == borrowers[4]);
	close_borrower(borrowers[--borrower_count]);
	expect(next_turn() == borrowers[1]);
	/* A loan that can never be had leaves the turn as it is. */
	expect_eq(try_borrow(borrowers[1], RING + 1), -E2BIG);
	expect(!next_turn());
	expect_ok(try_borrow(borrowers[1], RING));
	/* A turn that is used before it is told gives no event. */
	expect_ok(try_borrow(borrowers[2], RING));
	expect(next_turn() == borrowers[3]);
	expect(!next_turn());
	close_service();
}

TEST(loans_can_be_repaid_after_the_device_is_lost)
{
	struct loan loan;

	open_ring_pool(1);
	open_service();
	expect_ok(try_borrow(new_borrower(false, 0), 64));
	loan = borrow(borrowers[0], 64);
	expect_eq(try_borrow(new_borrower(false, 0), RING), -EAGAIN);
	expect_ok(await_loan(borrowers[1]));
	expect_ok(dca_backend_set_lost(backend));
	expect(next_turn() == borrowers[1]);
	expect_eq(try_borrow(borrowers[0], 64), -ENODEV);
	expect_eq(await_loan(borrowers[0]), -ENODEV);
	repay(borrowers[0], loan.handle);
	close_service();
}

static void *churn_on_thread(void *place)
{
	struct borrower **borrower = place;

	churn(*borrower, (uint8_t)(1 + 32 * (borrower - borrowers)), 3000);
	return NULL;
}

TEST_ONCE(borrowers_change_threads_beside_upkeep)
{
	pthread_t threads[4];

	open_pool(.dest_max_size = GIB, .idle_ns = MS,
		  .flags = DCA_POOL_WORKER);
	open_service();
	for (int i = 0; i < COUNT(threads); i++)
		new_borrower(false, (uint8_t)(i % 2));
	for (int round = 0; round < 2; round++) {
		struct loan loans[COUNT(threads)];

		/* These are out while the borrower moves to another thread. */
		for (int i = 0; i < COUNT(threads); i++) {
			loans[i] = borrow(borrowers[i], 1000);
			threads[i] =
				start_thread(churn_on_thread, &borrowers[i]);
		}
		for (int i = 0; i < COUNT(threads); i++) {
			join_thread(threads[i]);
			repay(borrowers[i], loans[i].handle);
		}
	}
	close_service();
}

TEST(a_forked_child_can_destroy_a_borrower_that_has_loans)
{
	struct loan loan;
	pid_t child;
	int status;

	open_pool();
	open_service();
	loan = borrow(new_borrower(false, 0), 100);
	child = fork();
	if (!child) {
		/* What it cannot free would be a leak to Valgrind. */
		const int ret = try_borrow(borrowers[0], 100);

		close_borrower(borrowers[0]);
		if (ret == -ENODEV && !dca_service_destroy(service) &&
		    !dca_pool_destroy(pool))
			execlp("true", "true", NULL);
		_exit(1);
	}
	expect_eq(waitpid(child, &status, 0), child);
	expect_eq(status, 0);
	memset(loan.addr, 1, loan.length);
	repay(borrowers[0], loan.handle);
	close_service();
}

/* Borrows pages for as long as that is fair, and gives how many. */
static uint32_t take_share(struct borrower *borrower, struct loan *loans)
{
	uint32_t count = 0;

	while (is_fair_share(pool, count * PAGE, PAGE))
		loans[count++] = borrow(borrower, PAGE);
	return count;
}

/* The limit is the pool's cap, or what the backend says that it can still pin. */
TEST_EACH(stalled_borrowers_leave_a_quarter_for_the_rest, 2)
{
	static struct loan loans[BORROWERS][256];
	uint32_t counts[BORROWERS], sum = 0;

	open_pool(.unit_size = RING, .min_size = MIB, .max_size = _i ? 0 : MIB);
	open_service();
	if (_i)
		expect_ok(dca_backend_set_room(backend, RING - 1));
	for (int i = 0; i < BORROWERS; i++)
		sum += counts[i] = take_share(new_borrower(false, 0), loans[i]);
	/* Of 192 pages, each takes twice what it leaves. */
	expect_eq(counts[0], 128);
	expect_eq(counts[1], 42);
	EXPECT_RANGE("pages", sum, 190, 192);

	for (int i = 0; i < BORROWERS; i++) {
		while (counts[i])
			repay(borrowers[i], loans[i][--counts[i]].handle);
	}
	/* What now lies in bins counts as free. */
	expect(is_fair_share(pool, 0, 128 * PAGE));
	expect(!is_fair_share(pool, 0, 129 * PAGE));
	close_service();
}

TEST(the_share_follows_the_room_that_the_backend_reports)
{
	open_pool(.unit_size = RING);
	open_service();
	new_borrower(false, 0);
	expect_eq(dca_backend_set_room(NULL, 0), -EINVAL);
	expect(is_fair_share(pool, 16 * MIB, PAGE));
	expect_ok(dca_backend_set_room(backend, 4 * MIB));
	/* The pool takes note at its next call that is not served from a bin. */
	expect_ok(try_borrow(borrowers[0], PAGE));
	expect(!is_fair_share(pool, 16 * MIB, PAGE));
	expect(is_fair_share(pool, 0, 2 * MIB));
	expect_ok(dca_backend_set_room(backend, UINT64_MAX));
	expect(is_fair_share(pool, 16 * MIB, PAGE));
	close_service();
}

TEST(the_share_follows_the_pool_after_its_last_borrower)
{
	struct borrower borrower;
	struct dca_lease lease;

	open_pool(.unit_size = RING, .max_size = MIB);
	open_service();
	expect_ok(open_borrower(&borrower, service, false, 0));
	close_borrower(&borrower);
	expect(is_fair_share(pool, 0, PAGE));
	lease = lease_of(MIB);
	expect(!is_fair_share(pool, 0, PAGE));
	put_lease(lease);
	close_service();
}

TEST(an_address_is_the_programs_if_it_may_be_a_lease_or_a_slot)
{
	struct dca_lease lease;
	struct loan loan;

	open_pool(.unit_size = MIB);
	open_service();
	loan = borrow(new_borrower(false, 0), 100);
	lease = lease_of(100);
	expect(is_free_or_on_loan(pool, loan.addr));
	expect(!is_free_or_on_loan(pool, (char *)lease.addr + 99));
	expect(!is_free_or_on_loan(pool, &lease));
	expect(!is_free_or_on_loan(pool, NULL));
	put_lease(lease);
	repay(borrowers[0], loan.handle);
	expect(is_free_or_on_loan(pool, lease.addr));
	expect(is_free_or_on_loan(pool, loan.addr));

	new_qp();
	expect(!is_free_or_on_loan(pool, loan.addr));
	destroy_qp(nth_qp(0));
	expect(is_free_or_on_loan(pool, loan.addr));
	close_service();
}
