/* SPDX-License-Identifier: BSD-2-Clause */
/* The tests of this folder, for on_mock.c and in_guest.c to choose from. */
#ifndef TESTS_PARITY_PARITY_H
#define TESTS_PARITY_PARITY_H

#include "device.h"

/* Runs the programs of those seeds, unless the environment names others. */
void compare_random_programs(uint32_t first, uint32_t last);

/* On any device with RNR retries. The bursts need none, and run on iWARP too. */
void add_send_tests(TCase *tests);
void add_receive_tests(TCase *tests);
void add_burst_tests(TCase *tests);
/* It leaves the caller's own verbs objects open, as they cannot be destroyed. */
void block_a_post_and_remove_the_device(void (*unplug)(void));

/* These open the mock NIC by themselves. */
void add_provider_tests(TCase *tests);
void add_scale_tests(TCase *tests);

/* In a Soft-RoCE guest. */
void reopen_as_root(void);
void add_cm_tests(TCase *tests);
void add_recovery_tests(TCase *tests);
void add_two_cpu_tests(TCase *tests);

#endif
