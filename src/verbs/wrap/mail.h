/* SPDX-License-Identifier: BSD-2-Clause */
/* The pool's events for this layer: leases that receives awaited, and turns. */
#ifndef DCA_VERBS_MAIL_H
#define DCA_VERBS_MAIL_H

#include "../base/hub.h"

/* Posts the leases that have come, and passes on turns. Needs upkeep_lock alone. */
void dca__take_mail(struct hub *hub);
/* Has every CQ's next post look for leases that have come. Needs no CQ's lock. */
void dca__slow_posts(struct hub *hub);
/* dca__take_mail(), for a caller that holds no lock. */
void dca__feed_hungry(struct hub *hub);

#endif
