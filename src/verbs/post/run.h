/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Taking the caller's requests. Those that can go to the device at once go as a
 * *run*, which shares one slot and one call to the provider.
 */
#ifndef DCA_VERBS_RUN_H
#define DCA_VERBS_RUN_H

#include "post.h"

/* Posts a run from *next or holds one request, and moves *next past what it took. */
int dca__take_some(struct dca_verbs_qp *qp, struct ibv_send_wr **next);

#endif
