// SPDX-License-Identifier: BSD-2-Clause
#include "wqe.h"

void dca__rc_pack(uint8_t *to, const struct ibv_send_wr *wr)
{
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (sge->length)
			to = mempcpy(to, (const void *)(uintptr_t)sge->addr,
				     sge->length);
	}
}

void dca__rc_pack_extended(struct hns_sge *const *extended, uint32_t count,
			   const struct ibv_send_wr *wr)
{
	uint8_t packed[HNS_MAX_EXTENDED][HNS_SGE_SIZE];

	/* The payload may end before its last entry does. */
	memset(packed[count - 1], 0, HNS_SGE_SIZE);
	dca__rc_pack((uint8_t *)packed, wr);
	for (uint32_t i = 0; i < count; i++)
		memcpy(extended[i], packed[i], HNS_SGE_SIZE);
}

void dca__rc_write_receive(struct hns_sge *wqe, uint32_t room,
			   const struct ibv_recv_wr *wr)
{
	const struct hns_sge *end = wqe + room;

	for (int i = 0; i < wr->num_sge; i++) {
		if (wr->sg_list[i].length)
			hns_write_sge(wqe++, &wr->sg_list[i]);
	}
	while (wqe != end)
		*wqe++ = (struct hns_sge){ 0 };
}
