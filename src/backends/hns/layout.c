// SPDX-License-Identifier: BSD-2-Clause
/* From a provider's terms to the core's: the rings of a QP, and pool sizes. */
#include <errno.h>
#include <unistd.h>

#include "device.h"

#define SEND_WQE_SIZE 64U
#define SGE_SIZE 16U
#define MIN_WQES 64U
#define MIN_EXT_SGES 256U
/* What one send can use: 1,024 bytes of inline data. */
#define MAX_EXT_SGES_EACH 64U
#define DEFAULT_UNIT_PAGES 16U

/* The comp_mask of hnsdv_open_device(). */
#define MASK_PRIME_QPS (1ULL << 0)
#define MASK_UNIT_SIZE (1ULL << 1)
#define MASK_MAX_SIZE (1ULL << 2)
#define MASK_MIN_SIZE (1ULL << 3)
#define MASK_KNOWN \
	(MASK_PRIME_QPS | MASK_UNIT_SIZE | MASK_MAX_SIZE | MASK_MIN_SIZE)

static uint32_t power_of_two(uint32_t count, uint32_t least)
{
	while (least < count)
		least *= 2;
	return least;
}

static bool is_power_of_two(uint32_t value, uint32_t least)
{
	return value >= least && !(value & (value - 1));
}

bool dca__hns_layout_is_valid(const struct dca_qp_attr *attr)
{
	if (!is_power_of_two(attr->send.depth, MIN_WQES) ||
	    attr->send.slot_size != SEND_WQE_SIZE)
		return false;
	if (attr->sge.depth &&
	    (!is_power_of_two(attr->sge.depth, MIN_EXT_SGES) ||
	     attr->sge.slot_size != SGE_SIZE))
		return false;
	return !attr->recv.depth ||
	       (is_power_of_two(attr->recv.depth, MIN_WQES) &&
		is_power_of_two(attr->recv.slot_size, SGE_SIZE));
}

/* The kernel gives the WQEs that rounding adds their share of SGEs too. */
static uint32_t ext_sges_for(uint32_t depth, uint32_t send_wqes,
			     uint32_t ext_sges)
{
	if (!send_wqes || ext_sges % send_wqes ||
	    ext_sges / send_wqes > MAX_EXT_SGES_EACH)
		return ext_sges;
	return ext_sges / send_wqes * depth;
}

int dca_hns_fill_qp_rings(uint32_t send_wqes, uint32_t ext_sges,
			  uint32_t recv_wqes, uint32_t recv_sges,
			  struct dca_qp_attr *attr)
{
	struct dca_qp_attr known;

	if (!attr || dca_struct_read(attr, sizeof(known), &known) ||
	    attr->struct_size < offsetof(struct dca_qp_attr, qp_num))
		return -EINVAL;
	if (send_wqes > DCA_MAX_DEPTH || recv_wqes > DCA_MAX_DEPTH ||
	    (recv_wqes && recv_sges > DCA_PAGE_SIZE / SGE_SIZE))
		return -E2BIG;

	known.send.depth = power_of_two(send_wqes, MIN_WQES);
	ext_sges = ext_sges_for(known.send.depth, send_wqes, ext_sges);
	if (ext_sges > DCA_MAX_DEPTH)
		return -E2BIG;

	known.send.slot_size = SEND_WQE_SIZE;
	known.sge = known.recv = (struct dca_ring_attr){ 0 };
	if (ext_sges) {
		known.sge.depth = power_of_two(ext_sges, MIN_EXT_SGES);
		known.sge.slot_size = SGE_SIZE;
	}
	if (recv_wqes) {
		known.recv.depth = power_of_two(recv_wqes, MIN_WQES);
		known.recv.slot_size = power_of_two(recv_sges, 1) * SGE_SIZE;
	}
	return dca_struct_write(&known, sizeof(known), attr);
}

/* A size too large to round is no limit at all, which is said as @endless. */
static uint64_t round_up(uint64_t size, uint64_t step, uint64_t endless)
{
	const uint64_t missing = (step - size % step) % step;

	return size > UINT64_MAX - missing ? endless : size + missing;
}

int dca_hns_fill_pool_attr(uint64_t comp_mask, uint32_t unit_size,
			   uint64_t max_size, uint64_t min_size,
			   struct dca_pool_attr *attr)
{
	const uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
	struct dca_pool_attr known;

	if (!attr || dca_struct_read(attr, sizeof(known), &known) ||
	    attr->struct_size < offsetof(struct dca_pool_attr, idle_ns) ||
	    comp_mask & ~MASK_KNOWN)
		return -EINVAL;
	if ((comp_mask & MASK_UNIT_SIZE && !unit_size) ||
	    (comp_mask & MASK_MAX_SIZE && !max_size))
		return -EOPNOTSUPP;

	known.unit_size = DEFAULT_UNIT_PAGES * page_size;
	if (comp_mask & MASK_UNIT_SIZE)
		known.unit_size = round_up(unit_size, page_size, UINT64_MAX);
	if (known.unit_size > DCA_MAX_MEM_SIZE)
		return -E2BIG;

	known.max_size = 0;
	if (comp_mask & MASK_MAX_SIZE)
		known.max_size = round_up(max_size, known.unit_size, 0);
	known.reserved_size = UINT64_MAX;
	if (comp_mask & MASK_MIN_SIZE)
		known.reserved_size =
			round_up(min_size, known.unit_size, UINT64_MAX);
	return dca_struct_write(&known, sizeof(known), attr);
}
