/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stands between the core and any one backend. It keeps its own record of what
 * is registered, holds the core to the rules of backend.h, and fails ops as
 * refusal_plan says.
 */
#ifndef PROOF_SPY_H
#define PROOF_SPY_H

#include <libdca/backend.h>

#include "require.h"

enum spy_op {
	SPY_REG,
	SPY_DEREG,
	SPY_ATTACH,
	SPY_DETACH,
	SPY_QUERY,
	SPY_SHRINK,
	SPY_STOP,
	SPY_OPS
};

struct spy_mem {
	char *addr;
	size_t length;
	uint64_t key;
	uint32_t lkey;
	bool stale;
	uint64_t used_ns; /* for the user of the spy */
};

/* Read it while no op runs. */
extern struct spy {
	bool watching; /* the next backend that is created */
	uint32_t page_size; /* for the backend to pretend */
	uint64_t cap;
	uint64_t pin_limit; /* as RLIMIT_MEMLOCK; 0 is none */
	int reg_error; /* that every reg_mem gives */
	uint64_t regs_refused; /* by those two */
	/* Runs before and after an op, with no lock held. @mem may be NULL. */
	void (*hook)(enum spy_op op, bool after, const struct dca_mem *mem);

	uint64_t calls[SPY_OPS];
	uint64_t growths, shrinks;
	uint64_t registered, peak;
	uint64_t last_key;
	bool lost; /* only dereg_mem may be called now */
	uint32_t mem_count, stale_count;
	struct spy_mem *mems; /* oldest first */
} spy;

/* Forgets the last backend, and watches the next. */
void spy_restart(uint32_t page_size);
struct spy_mem *spy_mem_at(const void *addr);

#endif
