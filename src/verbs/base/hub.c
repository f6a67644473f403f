// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>

#include "../../core/cache/lease.h"
#include "hub.h"

static uint64_t look_up_pin_limit(struct hub *hub)
{
	uint64_t limit = dca__verbs_pin_limit(hub->device);

	limit = round_down(limit, hub->info.unit_size);
	WRITE_ONCE(hub->pin_limit, limit);
	return limit;
}

uint64_t dca__hub_lease_cost(const struct hub *hub, uint32_t length)
{
	uint64_t size = max_u32(rounded_size(length), length);
	uint64_t mem = round_up(size, hub->info.unit_size);

	/* Such sizes share slabs of several pages, each of which wastes a little. */
	if (size % DCA_PAGE_SIZE && DCA_PAGE_SIZE % size)
		size += size / 16;
	return mem / max_u64(mem / size, 1);
}

uint64_t dca__hub_budget(struct hub *hub, bool control)
{
	return min_u64(dca_service_room(hub->service, control, false),
		       look_up_pin_limit(hub));
}

/* A loan lies in one mem: one that the receives keep anyway, or a further one. */
static bool fits_beside_receives(const struct hub *hub, uint32_t length,
				 uint64_t limit)
{
	uint64_t receives = READ_ONCE(hub->receive_bytes);
	uint64_t unit = hub->info.unit_size;
	uint64_t kept = max_u64(round_up(receives, unit), hub->info.min_size);

	return receives + length <= min_u64(kept, limit) ||
	       round_up(length, unit) + (receives ? kept : 0) <=
		       round_up(limit, unit);
}

bool dca__hub_can_never_lend(struct hub *hub, uint32_t length, bool control,
			     bool was_refused_pinning)
{
	uint64_t limit = dca_service_room(hub->service, control, false);
	const char *name = "the pool's cap";

	if (fits_beside_receives(hub, length, limit)) {
		if (!was_refused_pinning &&
		    fits_beside_receives(hub, length,
					 READ_ONCE(hub->pin_limit)))
			return false;
		limit = look_up_pin_limit(hub);
		name = "RLIMIT_MEMLOCK";
		if (fits_beside_receives(hub, length, limit))
			return false;
	}
	dca_service_log(hub->service, DCA_LOG_WARNING,
			"%" PRIu32 " bytes can never fit: %s leaves %" PRIu64
			", of which receives keep %" PRIu64,
			length, name, limit, READ_ONCE(hub->receive_bytes));
	return true;
}

int dca__hub_note_error(struct hub *hub, int error)
{
	if (error == -ENODEV && !READ_ONCE(hub->lost)) {
		WRITE_ONCE(hub->lost, true);
		dca_service_schedule(hub->service, 0);
	}
	return error;
}
