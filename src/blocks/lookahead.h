/* Guesses the next layer's experts by running its router on this layer's state, so that the disk
 * works while attention runs. It changes timing only.
 *
 * It keeps score of how often each rank of its guesses is used, and reads only the ranks that
 * mostly are. While nothing misses, or no rank pays, it runs just often enough to keep that score.
 */
#ifndef WEIR_BLOCKS_LOOKAHEAD_H
#define WEIR_BLOCKS_LOOKAHEAD_H

#include "blocks/residual.h"
#include "blocks/router.h"

struct weir_lookahead {
    float waste[WEIR_MAX_ACTIVE]; /* [rank] the recent share of guesses that went unused */
    uint32_t n_quiet_layers;      /* since the last miss */
    uint32_t n_skipped;
    const weir_router *target; /* whose experts were guessed; NULL if none were */
    uint32_t n_guesses;
    uint8_t *ranks;       /* [expert] 1 + the best rank that it was given, or 0 */
    uint32_t *guesses;    /* [n_guesses] records */
    const uint32_t *held; /* NULL, or [record] not 0 if a GPU has it */
};

void weir_lookahead_layout(weir_lookahead *lookahead, weir_arena *arena, uint32_t n_experts);

/* The layer whose experts are to be guessed. */
typedef struct {
    const weir_router *router;
    weir_tensor_id experts;
    const weir_reading *reading;
} weir_target;

typedef struct {
    weir_normed normed;
    weir_arena preview;
    weir_routes routes;
} weir_guess_scratch;

weir_guess_scratch weir_guess_layout(weir_arena *arena, const weir_ops *ops,
                                     const weir_target *target, uint32_t n_rows);

/* Scores any guess for this router against its real routes. `n_misses` is what it had to read. */
void weir_lookahead_score(weir_lookahead *lookahead, const weir_step *step,
                          const weir_router *router, const weir_routes *routes, uint32_t n_misses);

/* Makes the guesses for `target`, if that is worth doing. */
void weir_lookahead_guess(weir_lookahead *lookahead, const weir_step *step,
                          const weir_target *target, const weir_guess_scratch *scratch);

/* Its two ends, for a GPU that runs the router. */
bool weir_lookahead_wants(weir_lookahead *lookahead, const weir_step *step,
                          const weir_router *router);
void weir_lookahead_adopt(weir_lookahead *lookahead, const weir_step *step,
                          const weir_target *target, const weir_routes *routes);

/* Hands the guesses to the cache. Call again when slots have come free. */
void weir_lookahead_read(const weir_lookahead *lookahead, const weir_step *step);

#endif
