// SPDX-License-Identifier: BSD-2-Clause
#include <pthread.h>
#include <string.h>

#include "refusals.h"
#include "spy.h"
#include "wrap.h"

#define MAX_MEMS 8192

struct spy spy;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct dca_backend_ops real, spied;
static struct spy_mem mems[MAX_MEMS];
/* The mems and QPs on which an op is running. */
static const void *busy[64];
static size_t busy_count;

void spy_restart(uint32_t page_size)
{
	spy = (struct spy){ .watching = true,
			    .page_size = page_size,
			    .cap = UINT64_MAX,
			    .mems = mems };
}

struct spy_mem *spy_mem_at(const void *addr)
{
	for (uint32_t i = 0; i < spy.mem_count; i++) {
		if ((uintptr_t)addr - (uintptr_t)mems[i].addr < mems[i].length)
			return &mems[i];
	}
	return NULL;
}

static size_t find_busy(const void *subject)
{
	size_t i = 0;

	while (i < busy_count && busy[i] != subject)
		i++;
	return i;
}

/* Gives the error with which the op is to fail, if any. */
static int begin(enum spy_op op, const void *subject, const struct dca_mem *mem)
{
	pthread_mutex_lock(&lock);
	require(find_busy(subject) == busy_count && busy_count < LENGTH(busy));
	require(!spy.lost || op == SPY_DEREG);
	busy[busy_count++] = subject;
	spy.calls[op]++;
	pthread_mutex_unlock(&lock);

	if (spy.hook)
		spy.hook(op, false, mem);
	if (op == SPY_STOP || !is_refused(RESOURCE_DEVICE))
		return 0;
	return refusal_plan.error;
}

static int end(enum spy_op op, const void *subject, int ret)
{
	size_t index;

	if (spy.hook)
		spy.hook(op, true, NULL);
	pthread_mutex_lock(&lock);
	if (ret == -ENODEV)
		spy.lost = true;
	index = find_busy(subject);
	busy[index] = busy[--busy_count];
	pthread_mutex_unlock(&lock);
	return ret;
}

static void add_mem(const struct dca_mem *mem)
{
	require(spy.mem_count < MAX_MEMS && !spy_mem_at(mem->addr));
	require(mem->key > spy.last_key);
	spy.last_key = mem->key;
	mems[spy.mem_count++] = (struct spy_mem){ .addr = mem->addr,
						  .length = mem->length,
						  .key = mem->key,
						  .lkey = mem->lkey };
	spy.growths++;
	spy.registered += mem->length;
	require(spy.registered <= spy.cap);
	if (spy.peak < spy.registered)
		spy.peak = spy.registered;
}

static int refuse_mem(const struct dca_mem *mem)
{
	if (!spy.reg_error &&
	    (!spy.pin_limit || spy.registered + mem->length <= spy.pin_limit))
		return 0;
	spy.regs_refused++;
	return spy.reg_error ? spy.reg_error : -ENOMEM;
}

static int reg_mem(void *priv, struct dca_mem *mem)
{
	int ret = begin(SPY_REG, mem, mem);

	require(!spy.page_size ||
		!(((uintptr_t)mem->addr | mem->length) % spy.page_size));
	if (!ret)
		ret = refuse_mem(mem);
	if (!ret)
		ret = real.reg_mem(priv, mem);
	pthread_mutex_lock(&lock);
	if (!ret)
		add_mem(mem);
	pthread_mutex_unlock(&lock);
	return end(SPY_REG, mem, ret);
}

static void remove_mem(const struct dca_mem *mem, bool failed)
{
	struct spy_mem *record = spy_mem_at(mem->addr);

	require(record && record->key == mem->key);
	spy.stale_count += (uint32_t)failed - record->stale;
	record->stale = failed;
	if (failed)
		return;
	spy.shrinks++;
	spy.registered -= mem->length;
	memmove(record, record + 1,
		(size_t)(&mems[--spy.mem_count] - record) * sizeof(*record));
}

static int dereg_mem(void *priv, const struct dca_mem *mem)
{
	int ret = begin(SPY_DEREG, mem, mem);

	if (!ret)
		ret = real.dereg_mem(priv, mem);
	pthread_mutex_lock(&lock);
	remove_mem(mem, ret && ret != -ENODEV && !spy.lost);
	pthread_mutex_unlock(&lock);
	return end(SPY_DEREG, mem, ret);
}

static int attach(void *priv, void *state, struct dca_attachment *answer)
{
	int ret = begin(SPY_ATTACH, state, NULL);

	return end(SPY_ATTACH, state,
		   ret ? ret : real.attach(priv, state, answer));
}

static int detach(void *priv, void *state, uint32_t send_index)
{
	int ret = begin(SPY_DETACH, state, NULL);

	return end(SPY_DETACH, state,
		   ret ? ret : real.detach(priv, state, send_index));
}

static int query(void *priv, void *state, uint32_t index,
		 struct dca_page_run *run)
{
	int ret = begin(SPY_QUERY, state, NULL);

	return end(SPY_QUERY, state,
		   ret ? ret : real.query(priv, state, index, run));
}

static int shrink(void *priv, const struct dca_mem *any, uint64_t reserved_size,
		  uint64_t *key)
{
	int ret = begin(SPY_SHRINK, any, any);

	return end(SPY_SHRINK, any,
		   ret ? ret : real.shrink(priv, any, reserved_size, key));
}

static void stop(void *priv, void *state)
{
	begin(SPY_STOP, state, NULL);
	real.stop(priv, state);
	end(SPY_STOP, state, 0);
}

WRAP(int, dca_backend_create, const struct dca_backend_ops *ops, void *priv,
     struct dca_backend **backend)
{
	if (!spy.watching)
		return __real_dca_backend_create(ops, priv, backend);
	real = spied = *ops;
	spied.page_size = spy.page_size;
	spied.reg_mem = reg_mem;
	spied.dereg_mem = dereg_mem;
	if (ops->attach) {
		spied.attach = attach;
		spied.detach = detach;
		spied.query = query;
		spied.shrink = shrink;
		spied.stop = stop;
	}
	return __real_dca_backend_create(&spied, priv, backend);
}

/* A backend knows its own by their ops, so these two must be told. */
static const struct dca_backend_ops *as_spied(const struct dca_backend_ops *ops)
{
	return spy.watching && ops && ops->reg_mem == real.reg_mem ? &spied :
								     ops;
}

WRAP(void *, dca_backend_priv, const struct dca_backend *backend,
     const struct dca_backend_ops *ops)
{
	return __real_dca_backend_priv(backend, as_spied(ops));
}

WRAP(int, dca_placed_qp_call, struct dca_qp *qp,
     const struct dca_backend_ops *ops, int (*call)(void *, void *, void *),
     void *arg)
{
	return __real_dca_placed_qp_call(qp, as_spied(ops), call, arg);
}
