/* What a rank of a cluster other than the leader computes. It runs no block, and has no state. */
#ifndef WEIR_BLOCKS_FOLLOW_H
#define WEIR_BLOCKS_FOLLOW_H

#include "blocks/blueprint.h"

/* For any command of up to that many rows. */
uint64_t weir_follower_scratch_bytes(const weir_blueprint *bp, const weir_ops *ops,
                                     uint32_t n_rows);

/* Answers the message that starts the step's scratch. The leader learns of any failure. */
weir_status weir_answer_leader(const weir_blueprint *bp, weir_step *step, weir_error *err);

#endif
