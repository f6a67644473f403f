/* SPDX-License-Identifier: BSD-2-Clause */
/* An RC QP that is its own peer, so that no other host hears of it. */
#ifndef DCA_VERBS_SELF_CONNECT_H
#define DCA_VERBS_SELF_CONNECT_H

#include <infiniband/verbs.h>

/*
 * Takes a new QP to RTS on the first active port, or gives -ENETDOWN if there is
 * none. A send that finds no receive waits for one for ever. Not for iWARP.
 */
int dca__connect_to_itself(struct ibv_qp *qp);

#endif
