/* A layer's routed experts in a cluster, where each rank holds some rows of all their matrices.
 *
 * The leader broadcasts the routes and the inputs. For each wave of experts, every rank computes
 * its hidden values, all-gathers them, and applies its rows of the down matrices. Each sums its
 * columns in router order, and the leader gathers those. No sum crosses ranks, so the bits are
 * those of one machine. Waves follow from the routes alone, since the ranks' caches differ. */
#ifndef WEIR_BLOCKS_SLICED_EXPERTS_H
#define WEIR_BLOCKS_SLICED_EXPERTS_H

#include "blocks/experts.h"
#include "cluster/inputs.h"
#include "cluster/peers.h"

typedef struct {
    /* The message. The command's arguments are the guessed experts' tensor, and their count. */
    weir_command *command;
    weir_routes routes; /* without scores */
    uint32_t *guesses;  /* [max_guesses] experts */
    uint32_t max_guesses;
    weir_sent_inputs sent;
    uint64_t message_bytes;

    weir_inputs inputs; /* on followers */
    uint8_t *gathered;
    weir_dispatch dispatch;
} weir_sliced_experts;

/* `format` is the experts'. WEIR_F32 takes the most. */
weir_sliced_experts weir_sliced_experts_layout(weir_arena *arena, const weir_experts *experts,
                                               const weir_router *router, const weir_ops *ops,
                                               weir_format format, uint32_t n_rows);

/* On the leader, for the step's rows. Begin starts its own reads, and send those of the others,
 * with the lookahead's guesses among the experts `guessed`. Then weir_sliced_finish must be called.
 */
void weir_sliced_begin(weir_sliced_experts *s, const weir_step *step, const weir_routes *routes,
                       const weir_input *inputs);
weir_status weir_sliced_send(weir_sliced_experts *s, weir_tensor_id guessed, weir_error *err);

/* Writes each row's weighted sum to `sums`, [row][width]. A `status` that is a failure already ends
 * the work on all ranks. */
weir_status weir_sliced_finish(weir_sliced_experts *s, float *sums, weir_status status,
                               weir_error *err);

/* Answers the message that starts the step's scratch. */
weir_status weir_follow_experts(const weir_experts *experts, const weir_router *router,
                                const weir_step *step, weir_error *err);

#endif
