/* SPDX-License-Identifier: BSD-2-Clause */
/* One connection's account for loans: see pool/loan.h. */
#ifndef DCA_CORE_BORROWER_H
#define DCA_CORE_BORROWER_H

#include <stdint.h>

/* It lies in its user's memory, and its address is the user_data of @qp. */
struct borrower {
	_Alignas(8) uint64_t held; /* bytes; a dump reads it with no lock */
	struct class_bins *bins; /* NULL if each loan takes a call */
	struct dca_qp *qp; /* a sparse one that never claims */
};

#endif
