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

void dca__rc_pack_extended(const struct hns_extension *extension,
			   uint32_t length, const struct ibv_send_wr *wr)
{
	const size_t first_size =
		(size_t)(extension->first_end - extension->first) *
		HNS_SGE_SIZE;
	uint8_t packed[HNS_MAX_EXTENDED * HNS_SGE_SIZE];

	if (!extension->rest) {
		dca__rc_pack((uint8_t *)extension->first, wr);
		return;
	}
	dca__rc_pack(packed, wr);
	memcpy(extension->first, packed, first_size);
	memcpy(extension->rest, packed + first_size, length - first_size);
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
