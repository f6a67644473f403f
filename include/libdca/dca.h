/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief All of the core. Add one of mock.h, verbs.h or hns.h for a backend.
 */
#ifndef LIBDCA_RDMA_DCA_H
#define LIBDCA_RDMA_DCA_H

#include <libdca/backend.h>
#include <libdca/event.h>
#include <libdca/lease.h>
#include <libdca/pool.h>
#include <libdca/qp.h>
#include <libdca/send.h>
#include <libdca/service.h>
#include <libdca/stats.h>
#include <libdca/version.h>

#endif
