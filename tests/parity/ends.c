// SPDX-License-Identifier: BSD-2-Clause
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ends.h"

struct ibv_mr *open_region(size_t length)
{
	void *bytes = mmap(NULL, length, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned int access = IBV_ACCESS_LOCAL_WRITE | READ_WRITE;
	struct ibv_mr *region;

	expect(bytes != MAP_FAILED);
	if (!device.is_iwarp)
		access |= IBV_ACCESS_REMOTE_ATOMIC;
	if (device.has_windows)
		access |= IBV_ACCESS_MW_BIND;
	region = ibv_reg_mr(device.pd, bytes, length, access);
	ck_assert_ptr_nonnull(region);
	return region;
}

void close_region(struct ibv_mr *region)
{
	const struct ibv_mr was = *region;

	expect_ok(ibv_dereg_mr(region));
	expect_ok(munmap(was.addr, was.length));
}

struct ibv_sge part_of(const struct ibv_mr *region, size_t offset,
		       uint32_t length)
{
	return (struct ibv_sge){ .addr = (uintptr_t)region->addr + offset,
				 .length = length,
				 .lkey = region->lkey };
}

int end_post(struct end end, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct ibv_send_wr *ignored;

	if (end.wrapped)
		return dca_verbs_post_send(end.wrapped, wr, bad);
	return -abs(ibv_post_send(end.real, wr, bad ? bad : &ignored));
}

void post_own_receive(struct ibv_qp *qp, uint64_t wr_id, struct ibv_sge buffer)
{
	struct ibv_recv_wr *bad, wr = { wr_id, NULL, &buffer, 1 };

	expect_ok(ibv_post_recv(qp, &wr, &bad));
}

int queue_poll(struct queue queue, int max, struct ibv_wc *wc)
{
	if (queue.wrapped)
		return dca_verbs_poll_cq(queue.wrapped, max, wc);
	return ibv_poll_cq(queue.real, max, wc);
}

void queue_close(struct queue queue)
{
	if (queue.wrapped)
		expect_ok(dca_verbs_cq_destroy(queue.wrapped));
	if (queue.real)
		expect_ok(ibv_destroy_cq(queue.real));
}

struct errand {
	int (*call)(void *argument);
	void *argument;
	int result;
	bool returned;
};

static void *run_cancelled(void *argument)
{
	struct errand *errand = argument;

	pthread_cancel(pthread_self());
	errand->result = errand->call(errand->argument);
	errand->returned = true;
	/* The call must not have lost the cancellation, or left it disabled. */
	pthread_testcancel();
	return NULL;
}

bool survives_cancellation(int (*call)(void *argument), void *argument,
			   int *result)
{
	struct errand errand = { .call = call, .argument = argument };
	pthread_t thread;
	void *ending;

	expect_ok(pthread_create(&thread, NULL, run_cancelled, &errand));
	expect_ok(pthread_join(thread, &ending));
	expect(ending == PTHREAD_CANCELED);
	*result = errand.result;
	return errand.returned;
}
