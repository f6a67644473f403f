// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * For test guests only. Soft-RoCE in Linux 6.1 checks an access through a
 * memory window against the window's region, but not against the window. This
 * adds that check, from the bounds in each bind request that the device runs.
 */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <rdma/rdma_user_rxe.h>

struct bounds {
	u64 addr;
	u64 length;
};

/* By the index in an rkey. A test has far fewer windows at once. */
static struct bounds windows[4096];
/* The responder looks a window up, then checks the range, in one tasklet. */
static DEFINE_PER_CPU(const struct bounds *, looked_up);

static struct bounds *bounds_of(u32 rkey)
{
	return &windows[(rkey >> 8) % ARRAY_SIZE(windows)];
}

/* rxe_bind_mw(qp, wqe) */
static int note_bind(struct kretprobe_instance *call, struct pt_regs *regs)
{
	const struct rxe_send_wqe *wqe =
		(void *)regs_get_kernel_argument(regs, 1);

	*bounds_of(wqe->wr.wr.mw.mw_rkey) =
		(struct bounds){ wqe->wr.wr.mw.addr, wqe->wr.wr.mw.length };
	return 0;
}

/* rxe_lookup_mw(qp, access, rkey) */
static int note_lookup(struct kretprobe_instance *call, struct pt_regs *regs)
{
	this_cpu_write(looked_up, bounds_of(regs_get_kernel_argument(regs, 2)));
	return 0;
}

static int end_lookup(struct kretprobe_instance *call, struct pt_regs *regs)
{
	if (!regs_return_value(regs))
		this_cpu_write(looked_up, NULL);
	return 0;
}

/* mr_check_range(mr, iova, length). Not 0 leaves its answer alone. */
static int is_in_bounds(struct kretprobe_instance *call, struct pt_regs *regs)
{
	const struct bounds *window = this_cpu_xchg(looked_up, NULL);
	u64 addr = regs_get_kernel_argument(regs, 1);
	u64 length = regs_get_kernel_argument(regs, 2);

	return !window || (addr >= window->addr && length <= window->length &&
			   addr - window->addr <= window->length - length);
}

static int refuse(struct kretprobe_instance *call, struct pt_regs *regs)
{
	regs_set_return_value(regs, -EFAULT);
	return 0;
}

static struct kretprobe *probes[] = {
	&(struct kretprobe){ .kp.symbol_name = "rxe_bind_mw",
			     .entry_handler = note_bind },
	&(struct kretprobe){ .kp.symbol_name = "rxe_lookup_mw",
			     .entry_handler = note_lookup,
			     .handler = end_lookup },
	&(struct kretprobe){ .kp.symbol_name = "mr_check_range",
			     .entry_handler = is_in_bounds,
			     .handler = refuse },
};

static int __init start(void)
{
	return register_kretprobes(probes, ARRAY_SIZE(probes));
}

module_init(start);
MODULE_DESCRIPTION("Has Soft-RoCE enforce window bounds, for testing libdca");
MODULE_LICENSE("Dual BSD/GPL");
