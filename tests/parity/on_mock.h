/* SPDX-License-Identifier: BSD-2-Clause */
/* For the tests that steer or inspect the mock NIC. */
#ifndef TESTS_PARITY_ON_MOCK_H
#define TESTS_PARITY_ON_MOCK_H

#include <libdca/mock_nic.h>

#include "device.h"

/* As that provider, or if it is NULL as a strict RoCE NIC; and with @flags. */
void open_mock(const char *provider, uint64_t flags);
struct dca_nic_stats nic_stats(void);
struct dca_nic_attr nic_settings(void);
/* A loop test, whose index is that of dca_nic_provider(). */
void add_for_each_provider(TCase *tests, const TTest *test);

#endif
