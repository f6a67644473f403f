// SPDX-License-Identifier: BSD-2-Clause
#include "direct.h"
#include "../../common/util.h"
#include "symbols.h"

/* Each gives the program a ring, or takes a channel or the provider's own context. */
static const char *const calls[] = {
	"efadv_create_cq", "hnsdv_create_qp", "hnsdv_query_device",
	"manadv_init_obj", "mlx4dv_init_obj", "mlx5dv_create_cq",
	"mlx5dv_init_obj",
};
static bool was_looked_up[ARRAY_SIZE(calls)];

void dca__direct_note_lookup(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		if (dca__symbol_is(name, calls[i]))
			__atomic_store_n(&was_looked_up[i], true,
					 __ATOMIC_RELAXED);
	}
}

bool dca__direct_is_used(const void *address)
{
	const struct link_map *provider = dca__object_at(address);

	for (size_t i = 0; provider && i < ARRAY_SIZE(calls); i++) {
		if (dca__symbol_defined(provider, calls[i]) &&
		    (__atomic_load_n(&was_looked_up[i], __ATOMIC_RELAXED) ||
		     dca__symbol_is_imported(provider, calls[i])))
			return true;
	}
	return false;
}
