/* How the ranks of a cluster open a model together. All make these calls, whatever has failed, so
 * that none waits for ever and the leader can say which rank failed, and why. */
#ifndef WEIR_ENGINE_MEETING_H
#define WEIR_ENGINE_MEETING_H

#include "plan/plan.h"
#include "plan/slicing.h"

/* On the leader: tells the followers to open their models. */
weir_status weir_summon(weir_peers *peers, const weir_options *options, weir_error *err);
/* On a follower: takes the leader's settings from that command. */
void weir_take_settings(const weir_command *summons, weir_options *options);

/* `status` is that of opening the description. Compares the ranks' models and kernels, measures the
 * link, and slices the description. If `has_met` is then set, weir_agree must follow. */
weir_status weir_meet(weir_peers *peers, weir_description *description, const weir_options *options,
                      weir_status status, bool *has_met, weir_error *err);

/* `status` is that of loading. Settles how many rows a command may have. */
weir_status weir_agree(weir_peers *peers, const weir_description *description,
                       const weir_layout *layout, const weir_log *log, weir_status status,
                       weir_error *err);

#endif
