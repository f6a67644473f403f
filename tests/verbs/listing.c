// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "../../src/verbs/recv/srq_qps.h"
#include "listing.h"

#define MOST_QPS 16384

struct listing listing;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Copies, as a test that removes the device never destroys its QPs. */
static struct entry {
	const struct ibv_qp *qp;
	const struct ibv_srq *srq;
	uint32_t qp_num;
} entries[MOST_QPS];
static size_t entry_count;

__typeof__(ibv_create_qp) __real_ibv_create_qp, __wrap_ibv_create_qp;
__typeof__(ibv_destroy_qp) __real_ibv_destroy_qp, __wrap_ibv_destroy_qp;
__typeof__(dca__list_srq_qps) __real_dca__list_srq_qps,
	__wrap_dca__list_srq_qps;

struct ibv_qp *__wrap_ibv_create_qp(struct ibv_pd *pd,
				    struct ibv_qp_init_attr *init)
{
	struct ibv_qp *qp = __real_ibv_create_qp(pd, init);

	if (!qp || !qp->srq)
		return qp;
	pthread_mutex_lock(&lock);
	if (entry_count == MOST_QPS)
		abort();
	entries[entry_count++] = (struct entry){ qp, qp->srq, qp->qp_num };
	pthread_mutex_unlock(&lock);
	return qp;
}

int __wrap_ibv_destroy_qp(struct ibv_qp *qp)
{
	int ret;

	if (!qp || !qp->srq)
		return __real_ibv_destroy_qp(qp);
	pthread_mutex_lock(&lock);
	ret = __real_ibv_destroy_qp(qp);
	for (size_t i = entry_count; !ret && i--;) {
		if (entries[i].qp == qp)
			entries[i] = entries[--entry_count];
	}
	pthread_mutex_unlock(&lock);
	return ret;
}

static int compare_numbers(const void *one, const void *other)
{
	return (int)*(const uint32_t *)one - (int)*(const uint32_t *)other;
}

int __wrap_dca__list_srq_qps(struct ibv_srq *srq, uint32_t member,
			     struct kernel_srq *found, uint32_t **qp_nums)
{
	uint32_t *numbers;
	size_t count = 0;

	if (listing.is_off)
		return __real_dca__list_srq_qps(srq, member, found, qp_nums);
	pthread_mutex_lock(&lock);
	numbers = calloc(entry_count + 1, sizeof(*numbers));
	for (size_t i = 0; numbers && i < entry_count; i++) {
		if (entries[i].srq == srq && entries[i].qp != listing.omitted)
			numbers[count++] = entries[i].qp_num;
	}
	listing.omitted = NULL;
	pthread_mutex_unlock(&lock);
	if (!numbers)
		return -ENOMEM;
	qsort(numbers, count, sizeof(*numbers), compare_numbers);
	if (!bsearch(&member, numbers, count, sizeof(member), compare_numbers))
		abort();
	if (listing.after_list)
		listing.after_list();
	*qp_nums = numbers;
	return (int)count;
}
