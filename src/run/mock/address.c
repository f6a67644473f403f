// SPDX-License-Identifier: BSD-2-Clause
#include <arpa/inet.h>
#include <string.h>

#include "address.h"

/* What a datagram has beside its payload: headers of UDP, BTH and DETH, and a CRC. */
#define DATAGRAM_OVERHEAD 32U

/* As Soft-RoCE has them: a link-local one, and an IPv4 address (of RFC 5737). */
const union ibv_gid dca__nic_gids[NIC_GIDS] = {
	{ .raw = { 0xfe, 0x80, [11] = 0xff, 0xfe, 0, 0x0d, 0xca } },
	{ .raw = { [10] = 0xff, 0xff, 192, 0, 2, 1 } },
};

static int index_of(const union ibv_gid *gid)
{
	for (int index = 0; index < NIC_GIDS; index++) {
		if (!memcmp(gid->raw, dca__nic_gids[index].raw,
			    sizeof(gid->raw)))
			return index;
	}
	return -1;
}

bool dca__nic_path_is_valid(const struct ibv_ah_attr *path)
{
	return path->is_global && path->port_num == NIC_PORT &&
	       path->grh.sgid_index < NIC_GIDS;
}

bool dca__nic_route_arrives(const struct ibv_global_route *route)
{
	return !nic_has(DCA_NIC_PORT_DOWN) && index_of(&route->dgid) >= 0;
}

struct ibv_grh dca__nic_header(const struct ibv_global_route *route,
			       uint64_t length)
{
	return (struct ibv_grh){
		.version_tclass_flow =
			htonl(6U << 28 | (uint32_t)route->traffic_class << 20 |
			      (route->flow_label & 0xfffff)),
		.paylen = htons(
			(uint16_t)(round_up(length, 4) + DATAGRAM_OVERHEAD)),
		.next_hdr = IPPROTO_UDP,
		.hop_limit = route->hop_limit,
		.sgid = dca__nic_gids[route->sgid_index],
		.dgid = route->dgid,
	};
}

VERB struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	int ret = nic_enter(DCA_NIC_CREATE_AH, pd);
	struct nic_ah *ah;

	if (!ret && nic_has(DCA_NIC_IWARP))
		ret = -EOPNOTSUPP;
	if (ret || !dca__nic_path_is_valid(attr))
		return dca__nic_leave_with(ret ? ret : -EINVAL, NULL);
	ah = dca__nic_object_new(pd->context, NIC_AH, sizeof(*ah));
	if (!ah)
		return dca__nic_leave_with(-ENOMEM, NULL);
	ah->ibv = (struct ibv_ah){ pd->context, pd, ah->object.handle };
	ah->route = attr->grh;
	to_pd(pd)->object.users++;
	return dca__nic_leave_with(0, &ah->ibv);
}

void dca__nic_ah_release(struct nic_object *object)
{
	struct nic_ah *ah = container_of(object, struct nic_ah, object);

	to_pd(ah->ibv.pd)->object.users--;
	dca__nic_object_free(object);
}

VERB int ibv_destroy_ah(struct ibv_ah *ah)
{
	return dca__nic_destroy(DCA_NIC_DESTROY_AH, ah,
				&container_of(ah, struct nic_ah, ibv)->object,
				dca__nic_ah_release);
}

VERB int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num,
			     struct ibv_wc *wc, struct ibv_grh *grh,
			     struct ibv_ah_attr *ah_attr)
{
	int index = wc->wc_flags & IBV_WC_GRH ? index_of(&grh->dgid) : -1;
	uint32_t flow;

	(void)context;
	if (index < 0 || port_num != NIC_PORT) {
		errno = EINVAL;
		return -1;
	}
	flow = ntohl(grh->version_tclass_flow);
	*ah_attr = (struct ibv_ah_attr){
		.grh = { .dgid = grh->sgid,
			 .flow_label = flow & 0xfffff,
			 .sgid_index = (uint8_t)index,
			 .hop_limit = grh->hop_limit,
			 .traffic_class = (uint8_t)(flow >> 20) },
		.is_global = 1,
		.port_num = port_num,
	};
	return 0;
}

VERB struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc,
					  struct ibv_grh *grh, uint8_t port_num)
{
	struct ibv_ah_attr path;

	if (ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &path))
		return NULL;
	return ibv_create_ah(pd, &path);
}
