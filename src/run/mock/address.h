/* SPDX-License-Identifier: BSD-2-Clause */
/* The port's GIDs, paths to them, and address handles. */
#ifndef DCA_RUN_MOCK_ADDRESS_H
#define DCA_RUN_MOCK_ADDRESS_H

#include "object.h"

#define NIC_GIDS 2

struct nic_ah {
	struct nic_object object;
	struct ibv_global_route route;
	struct ibv_ah ibv;
};

extern const union ibv_gid dca__nic_gids[NIC_GIDS];

bool dca__nic_path_is_valid(const struct ibv_ah_attr *path);
/* Whether a packet on this route comes back to the device. */
bool dca__nic_route_arrives(const struct ibv_global_route *route);
/* The header that a UD receive begins with. */
struct ibv_grh dca__nic_header(const struct ibv_global_route *route,
			       uint64_t length);
void dca__nic_ah_release(struct nic_object *object);

#endif
