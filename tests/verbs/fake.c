// SPDX-License-Identifier: BSD-2-Clause
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "fake.h"

#define MAX_OBJECTS 256
#define KEY_VALUES 256

struct fake_window {
	struct ibv_mw mw;
	struct ibv_mw_bind_info bound;
	struct ibv_qp *qp; /* NULL unless bound */
	uint32_t key;
	bool key_used[KEY_VALUES];
};

struct fake fake;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct fake_window table[MAX_OBJECTS];
static struct ibv_mr regions[MAX_OBJECTS];
static uint32_t serial;

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);

static bool allocation_fails(size_t size)
{
	__atomic_add_fetch(&fake.allocated_bytes, size, __ATOMIC_RELAXED);
	return fake.failing_allocation && !--fake.failing_allocation;
}

void *__wrap_malloc(size_t size)
{
	return allocation_fails(size) ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return allocation_fails(count * size) ? NULL :
						__real_calloc(count, size);
}

/* Takes the lock, unless the call is to fail. */
static int enter_on(const struct ibv_pd *pd, enum fake_call call)
{
	int error;

	pthread_mutex_lock(&lock);
	fake.calls[call]++;
	error = pd && fake.failing_pd && pd != fake.failing_pd ?
			0 :
			fake.errors[call];
	if (error) {
		pthread_mutex_unlock(&lock);
		errno = error;
	}
	return error;
}

static int enter(enum fake_call call)
{
	return enter_on(NULL, call);
}

int fake_refusal(void)
{
	int error = errno;

	if (fake.error_style == FAKE_MINUS_ONE)
		return -1;
	errno = 0;
	return fake.error_style == FAKE_NEGATIVE ? -error : error;
}

static bool is_soft_roce(void)
{
	return fake.limits.vendor_id == SOFT_ROCE_VENDOR_ID;
}

int __wrap_ibv_query_device(struct ibv_context *context,
			    struct ibv_device_attr *attr)
{
	require(context == &fake.context);
	if (enter(FAKE_QUERY_DEVICE))
		return fake_refusal();
	*attr = fake.limits;
	return pthread_mutex_unlock(&lock);
}

struct ibv_mr *__wrap_ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr,
				       size_t length, uint64_t iova,
				       unsigned int access)
{
	struct ibv_mr *mr = regions;

	require(pd->context == &fake.context && iova == (uintptr_t)addr);
	if (enter_on(pd, FAKE_REG_MR))
		return NULL;
	require(++fake.regions <= MAX_OBJECTS);
	while (mr->pd)
		mr++;
	*mr = (struct ibv_mr){
		.pd = pd, .addr = addr, .length = length, .lkey = ++serial << 8
	};
	fake.last_access = access;
	pthread_mutex_unlock(&lock);
	return mr;
}

int __wrap_ibv_dereg_mr(struct ibv_mr *mr)
{
	if (enter_on(mr->pd, FAKE_DEREG_MR))
		return fake_refusal();
	require(mr->pd);
	for (int i = 0; i < MAX_OBJECTS; i++)
		require(!table[i].qp || table[i].bound.mr != mr);
	mr->pd = NULL;
	fake.regions--;
	return pthread_mutex_unlock(&lock);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct fake_window *window = table;

	require(pd->context == &fake.context);
	require(type == IBV_MW_TYPE_2 || is_soft_roce());
	if (enter(FAKE_ALLOC_MW))
		return NULL;
	require(++fake.windows <= MAX_OBJECTS);
	if (fake.peak_windows < fake.windows)
		fake.peak_windows = fake.windows;
	while (window->mw.pd)
		window++;

	serial++;
	window->key = serial << 8 | serial * 37 % KEY_VALUES;
	window->key_used[window->key % KEY_VALUES] = true;
	window->mw = (struct ibv_mw){ .context = &fake.context,
				      .pd = pd,
				      .rkey = window->key,
				      .type = type };
	pthread_mutex_unlock(&lock);
	return &window->mw;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	if (enter(FAKE_DEALLOC_MW))
		return fake_refusal();
	require(mw->pd);
	memset(mw, 0, sizeof(struct fake_window));
	fake.windows--;
	return pthread_mutex_unlock(&lock);
}

static void bind_window(struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
	struct fake_window *window = (struct fake_window *)wr->bind_mw.mw;
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;
	uintptr_t start = (uintptr_t)info->mr->addr;
	uint32_t key = wr->bind_mw.rkey;

	require(window->mw.pd && !window->qp);
	require(window->mw.rkey == window->key);
	require(window->mw.pd == qp->pd && info->mr->pd == qp->pd);
	if (window->mw.type == IBV_MW_TYPE_1) {
		require(!info->length && key == window->key);
		return;
	}
	require(key / KEY_VALUES == window->key / KEY_VALUES);
	require(!window->key_used[key % KEY_VALUES]);
	require(info->mr->pd && fake.last_access & IBV_ACCESS_MW_BIND);
	require(info->addr >= start &&
		info->addr + info->length <= start + info->mr->length);

	window->key_used[key % KEY_VALUES] = true;
	window->key = key;
	window->bound = *info;
	window->qp = qp;
}

static void invalidate(struct fake_window *window)
{
	require(window->qp || !is_soft_roce());
	window->qp = NULL;
}

static struct fake_window *window_of(uint32_t rkey)
{
	for (int i = 0; i < MAX_OBJECTS; i++) {
		if (table[i].mw.pd && table[i].key == rkey)
			return &table[i];
	}
	ck_abort_msg("device: no window has the key %#x", rkey);
	abort();
}

void fake_execute(struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
	pthread_mutex_lock(&lock);
	require(wr->send_flags == IBV_SEND_SIGNALED);
	if (wr->opcode == IBV_WR_BIND_MW) {
		bind_window(qp, wr);
	} else {
		struct fake_window *window = window_of(wr->invalidate_rkey);

		require(wr->opcode == IBV_WR_LOCAL_INV);
		require(!window->qp || window->qp == qp);
		invalidate(window);
	}
	pthread_mutex_unlock(&lock);
}

void fake_peer_invalidate(uint32_t rkey)
{
	pthread_mutex_lock(&lock);
	invalidate(window_of(rkey));
	pthread_mutex_unlock(&lock);
}

bool fake_key_reaches(const struct ibv_pd *pd, uint32_t lkey,
		      const struct dca_lease *lease)
{
	bool reaches = false;

	pthread_mutex_lock(&lock);
	for (struct ibv_mr *mr = regions; mr < regions + MAX_OBJECTS; mr++)
		reaches |= mr->pd == pd && mr->lkey == lkey &&
			   (uintptr_t)lease->addr - (uintptr_t)mr->addr <
				   mr->length;
	pthread_mutex_unlock(&lock);
	return reaches;
}

bool fake_is_exposed(const struct dca_lease *lease)
{
	uintptr_t start = (uintptr_t)lease->addr;
	bool exposed = false;

	pthread_mutex_lock(&lock);
	for (int i = 0; i < MAX_OBJECTS; i++) {
		const struct ibv_mw_bind_info *bound = &table[i].bound;

		exposed |= table[i].qp && bound->addr < start + lease->length &&
			   start < bound->addr + bound->length;
	}
	pthread_mutex_unlock(&lock);
	return exposed;
}

void fake_die(void)
{
	for (int call = 0; call < FAKE_CALLS; call++)
		fake.errors[call] = EIO;
}

void fake_bury(void)
{
	memset(table, 0, sizeof(table));
	memset(regions, 0, sizeof(regions));
	fake.regions = fake.windows = 0;
}

void fake_reset(void)
{
	memset(&fake, 0, sizeof(fake));
	fake_bury();
	fake.context.ops.alloc_mw = alloc_mw;
	fake.context.ops.dealloc_mw = dealloc_mw;
	fake.context.device = &fake.device;
	fake.pd.context = &fake.context;
	for (int i = 0; i < FAKE_MORE_PDS; i++)
		fake.more_pds[i].context = &fake.context;
	fake.limits.max_mr = fake.limits.max_mw = MAX_OBJECTS;
	fake.limits.device_cap_flags = IBV_DEVICE_MEM_WINDOW_TYPE_2B;
	for (int i = 0; i < FAKE_QPS; i++) {
		fake.qps[i].pd = &fake.pd;
		fake.qps[i].qp_type = IBV_QPT_RC;
	}
}
