/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory for requests and events. A queue costs only what is posted to it, and
 * since records are used again, steady traffic allocates nothing.
 */
#ifndef DCA_RUN_MOCK_RECORDS_H
#define DCA_RUN_MOCK_RECORDS_H

#include "nic.h"

/* At most 128 KiB. Gives NULL if the host has no memory. */
void *dca__nic_record_get(size_t size);
void dca__nic_record_put(void *record, size_t size);
/* Gives the host back all that have been put. */
void dca__nic_records_free(void);

#endif
