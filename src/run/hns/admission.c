// SPDX-License-Identifier: BSD-2-Clause
#include "admission.h"
#include "base.h"

/* The kernel's timer of 1 s, and some slack. */
#define QUIET_NS (1250 * NS_PER_MS)
/* Each batch of detaches restarts that timer too, so leave it two chances. */
#define RESPITE_NS (2 * QUIET_NS)
/* A shorter series is a burst of closes, which ends by itself. */
#define CHURN_NS (2 * NS_PER_SEC)
#define MIN_LOSS_LIMIT (UINT64_C(1) << 20)

void dca__rc_note_stop(struct rc_admission *admission, uint64_t now_ns)
{
	pthread_mutex_lock(&admission->mutex);
	if (sub_or_zero(now_ns, admission->last_stop_ns) > QUIET_NS)
		admission->first_stop_ns = now_ns;
	admission->last_stop_ns = max_u64(admission->last_stop_ns, now_ns);
	pthread_mutex_unlock(&admission->mutex);
}

/* It grows with the program, so that rare failures do not end all saving. */
static uint64_t loss_limit(const struct rc_admission *admission,
			   const struct rc_settings *settings)
{
	const uint64_t limit =
		max_u64(MIN_LOSS_LIMIT, admission->ring_bytes / 8);

	return settings->max_size ? min_u64(limit, settings->max_size / 4) :
				    limit;
}

static bool is_churning(const struct rc_admission *admission, uint64_t now_ns)
{
	return admission->last_stop_ns - admission->first_stop_ns >= CHURN_NS &&
	       now_ns < admission->last_stop_ns + RESPITE_NS;
}

bool dca__rc_admits(struct rc_admission *admission,
		    const struct rc_settings *settings,
		    const struct dca_pool_stats *pool, uint64_t size,
		    uint64_t now_ns)
{
	const uint64_t unfreed = sub_or_zero(
		pool->free_bytes, pool->stranded_bytes + settings->min_size);
	bool admits = true;

	pthread_mutex_lock(&admission->mutex);
	if (pool->stranded_bytes >= loss_limit(admission, settings))
		admits = false;
	/* Static rings may cost half of what a quiet second would give back. */
	else if (is_churning(admission, now_ns))
		admits = admission->static_bytes + size > unfreed / 2;
	pthread_mutex_unlock(&admission->mutex);
	return admits;
}

uint64_t dca__rc_count_rings(struct rc_admission *admission, int64_t size,
			     bool is_static)
{
	uint64_t ring_bytes;

	pthread_mutex_lock(&admission->mutex);
	ring_bytes = admission->ring_bytes += (uint64_t)size;
	if (is_static)
		admission->static_bytes += (uint64_t)size;
	rc_check(admission->static_bytes <= ring_bytes);
	pthread_mutex_unlock(&admission->mutex);
	return ring_bytes;
}
