// SPDX-License-Identifier: BSD-2-Clause
#include "cq_ex.h"
#include "records.h"

static int next_poll(struct ibv_cq_ex *ibv)
{
	struct depth_cq *cq = table_find(ibv);
	const int polled = dca_verbs_poll_cq(cq->wrapped, 1, &cq->current);

	if (polled <= 0)
		return polled ? -polled : ENOENT;
	ibv->wr_id = cq->current.wr_id;
	ibv->status = cq->current.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *ibv)
{
	struct depth_cq *cq = table_find(ibv);

	pthread_mutex_unlock(&cq->poll_mutex);
}

static int start_poll(struct ibv_cq_ex *ibv, struct ibv_poll_cq_attr *attr)
{
	struct depth_cq *cq = table_find(ibv);
	int error;

	if (attr && attr->comp_mask)
		return EINVAL;
	if (cq->context->is_inherited)
		return EACCES;
	pthread_mutex_lock(&cq->poll_mutex);
	error = next_poll(ibv);
	if (error)
		pthread_mutex_unlock(&cq->poll_mutex);
	return error;
}

static const struct ibv_wc *current(struct ibv_cq_ex *ibv)
{
	const struct depth_cq *cq = table_find(ibv);

	return &cq->current;
}

#define READER(type, field)                             \
	static type read_##field(struct ibv_cq_ex *ibv) \
	{                                               \
		return current(ibv)->field;             \
	}

READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(unsigned int, wc_flags)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

void dca__depth_replace_polling(struct ibv_cq_ex *ibv)
{
	ibv->start_poll = start_poll;
	ibv->next_poll = next_poll;
	ibv->end_poll = end_poll;
	ibv->read_opcode = read_opcode;
	ibv->read_vendor_err = read_vendor_err;
	ibv->read_byte_len = read_byte_len;
	ibv->read_imm_data = read_imm_data;
	ibv->read_qp_num = read_qp_num;
	ibv->read_src_qp = read_src_qp;
	ibv->read_wc_flags = read_wc_flags;
	ibv->read_slid = read_slid;
	ibv->read_sl = read_sl;
	ibv->read_dlid_path_bits = read_dlid_path_bits;
}
