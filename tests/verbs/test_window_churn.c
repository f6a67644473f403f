// SPDX-License-Identifier: BSD-2-Clause
/* Threads end exposures in every way at once. No lease may be born exposed. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "fixture.h"
#include "runner.h"

#define THREADS 4
#define ROUNDS 3000
#define HARD_LIMIT 12

/* Posts share it, and dropping a QP excludes them, as the API asks. */
static pthread_rwlock_t posting = PTHREAD_RWLOCK_INITIALIZER;

static bool peers_cross_flushes;
static atomic_uint crossings;

static void flush_unreliably(unsigned int *seed)
{
	struct ibv_qp *qp = qps[rand_r(seed) % THREADS];
	uint32_t flags = rand_r(seed) % 8 ? 0 : DCA_WINDOWS_FLUSH_ALL;
	struct ibv_send_wr chain[CHAIN];
	int count;

	pthread_rwlock_rdlock(&posting);
	if (rand_r(seed) % 2)
		count = dca_windows_flush(windows, flags, CHAIN, chain, &qp);
	else
		count = dca_windows_flush_qp(windows, qp, flags, CHAIN, chain);
	for (int i = 0; i < count; i++) {
		if (rand_r(seed) % 8)
			run_request(qp, &chain[i]);
		else
			assert_ok(dca_windows_cancel(windows, chain[i].wr_id));
	}
	pthread_rwlock_unlock(&posting);
}

static void end_exposure(struct ibv_qp *qp, const struct ibv_send_wr *bind,
			 int choice)
{
	if (choice == 0) {
		assert_ok(dca_windows_cancel(windows, bind->wr_id));
		return;
	}
	if (choice == 1) {
		assert_ok(dca_windows_complete(windows, bind->wr_id,
					       IBV_WC_MW_BIND_ERR));
		return;
	}
	run_request(qp, bind);
	if (choice < 8) {
		peer_invalidate(bind->bind_mw.rkey);
		assert_ok(report_invalidation(bind->bind_mw.rkey));
	} else {
		assert_ok(dca_windows_release(windows, bind->wr_id));
	}
}

/* The peer invalidates a released window, and a flush may beat the report. */
static void cross_a_flush(const struct dca_lease *lease, uint32_t rkey,
			  unsigned int *seed)
{
	bool bound;

	pthread_rwlock_wrlock(&posting);
	bound = is_exposed(lease);
	if (bound)
		peer_invalidate(rkey);
	pthread_rwlock_unlock(&posting);
	if (!bound)
		return;
	crossings++;
	flush_unreliably(seed);
	report_invalidation(rkey);
}

static void transfer(struct ibv_qp *qp, unsigned int *seed)
{
	struct dca_lease lease = get_lease(1 + (size_t)rand_r(seed) % 40000);
	bool crosses = peers_cross_flushes && rand_r(seed) % 4 == 0;
	struct ibv_send_wr bind;
	int ret;

	ck_assert(!is_exposed(&lease));
	ret = dca_windows_expose(windows, qp, lease.id, READ_WRITE, &bind);
	if (!crosses)
		assert_ok(dca_lease_put(pool, lease.id));
	if (ret)
		ck_assert_int_eq(ret, -EAGAIN);
	else
		end_exposure(qp, &bind, rand_r(seed) % 32);
	if (!crosses)
		return;
	if (!ret)
		cross_a_flush(&lease, bind.bind_mw.rkey, seed);
	assert_ok(dca_lease_put(pool, lease.id));
}

static void *churn(void *qp)
{
	unsigned int seed = ((struct ibv_qp *)qp)->qp_num - qps[0]->qp_num;

	for (uint64_t round = 0; round < ROUNDS; round++) {
		transfer(qp, &seed);
		if (rand_r(&seed) % 2)
			flush_unreliably(&seed);
		if (rand_r(&seed) % 16 == 0)
			maintain(round * IDLE_NS / 8);
		if (rand_r(&seed) % 64 == 0) {
			pthread_rwlock_wrlock(&posting);
			assert_ok(dca_windows_drop_qp(windows, qp));
			pthread_rwlock_unlock(&posting);
		}
	}
	return NULL;
}

START_TEST(exposed_pages_serve_nobody_else)
{
	bool soft_roce = _i & 1;
	struct dca_windows_stats stats;
	pthread_t threads[THREADS];
	uint64_t exposures, ends;

	peers_cross_flushes = _i & 2;
	crossings = 0;
	if (soft_roce)
		act_as_soft_roce();
	reopen(NULL);
	open_windows((struct dca_windows_attr){ .max_windows = HARD_LIMIT });
	for (int i = 0; i < THREADS; i++)
		assert_ok(pthread_create(&threads[i], NULL, churn, qps[i]));
	for (int i = 0; i < THREADS; i++)
		assert_ok(pthread_join(threads[i], NULL));
	flush(DCA_WINDOWS_FLUSH_ALL);

	stats = window_stats();
	exposures = stats.allocations + stats.reuses;
	ends = stats.local_invalidations + stats.peer_invalidations +
	       stats.aborted;
	ck_assert_uint_eq(exposures + stats.depletions,
			  (uint64_t)THREADS * ROUNDS);
	/* One that both sides ended may be counted for each. */
	ck_assert(exposures <= ends && ends <= exposures + crossings);
	ck_assert_int_eq(crossings > 0, peers_cross_flushes);
	if (!soft_roce)
		ck_assert_uint_eq(stats.allocations,
				  stats.clean + stats.worn_out + stats.trimmed +
					  stats.aborted);
	/* Soft-RoCE's flushes name one more window. */
	ck_assert_uint_eq(stats.clean + soft_roce, nic_stats().windows);
	ck_assert_uint_le(nic_stats().peak_windows, HARD_LIMIT + soft_roce);
	ck_assert_uint_eq(pool_stats().leases, 0);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = backend_suite("window churn", &tests);

	tcase_add_loop_test(tests, exposed_pages_serve_nobody_else, 0, 4);
	return suite;
}
