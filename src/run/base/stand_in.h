/* SPDX-License-Identifier: BSD-2-Clause */
/* For a file that defines functions of libibverbs' names. */
#ifndef DCA_RUN_STAND_IN_H
#define DCA_RUN_STAND_IN_H

#include <infiniband/verbs.h>

/* The header hides these functions behind macros. */
#undef ibv_get_device_list
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* Exports a stand-in from code whose other functions are hidden. */
#define VERB __attribute__((visibility("default")))

#endif
