/* What a sequence has computed so far: the blocks' recurrent state, and their cache in pages.
 * Copies share pages; a shared page is copied before it is appended to. Guarded by the model's
 * lock. */
#ifndef WEIR_ENGINE_STATE_H
#define WEIR_ENGINE_STATE_H

#include "blocks/blueprint.h"
#include "engine/ledger.h"
#include "engine/prefix_trail.h"

typedef struct {
    weir_ledger *ledger;
    uint64_t page_bytes;
    size_t length;        /* positions */
    weir_arena recurrent; /* the blueprint's state_bytes */
    weir_buffer pages;    /* uint8_t *; may go beyond `length` */
    weir_buffer ids;      /* int32_t, one a position; may go beyond `length` */
    weir_buffer images;   /* weir_image_tag; may go beyond `length` */
    bool is_spare;        /* a cache's, which gives way; set before it has pages */
} weir_state;

/* 0 for a model that has no pages. */
uint64_t weir_page_bytes(const weir_blueprint *blueprint, bool exact);
size_t weir_pages_for(uint64_t page_bytes, size_t n_positions);

/* One context of this many positions: two recurrent states, since a step commits only on success.
 */
uint64_t weir_context_footprint(const weir_blueprint *blueprint, bool exact, uint32_t n_positions);

/* Free it in any case. */
weir_status weir_state_init(weir_state *state, weir_ledger *ledger, const weir_blueprint *blueprint,
                            bool exact, weir_error *err);
void weir_state_free(weir_state *state);
void weir_state_reset(weir_state *state);

/* Makes pages of its own, and room among the ids, ready for `n_more` positions. */
weir_status weir_state_reserve(weir_state *state, size_t n_more, weir_error *err);
/* Drops the pages beyond its length, as a failed reservation does. */
void weir_state_unreserve(weir_state *state);

/* Notes the images among the positions that come next: those of `trail` from `first` on. */
weir_status weir_state_tag_images(weir_state *state, weir_trail trail, size_t first,
                                  weir_error *err);

/* In these two, `to` is unchanged on failure. */
weir_status weir_state_copy(weir_state *to, const weir_state *from, weir_error *err);
/* Takes the first `length` positions, but not the recurrent state. `to` may be `from`. */
weir_status weir_state_share(weir_state *to, const weir_state *from, size_t length,
                             weir_error *err);

/* Its share of the pages that only spare states hold. */
uint64_t weir_state_spare_page_bytes(const weir_state *state);

static inline uint8_t **weir_state_pages(const weir_state *state)
{
    return (uint8_t **)(void *)state->pages.data;
}

static inline int32_t *weir_state_ids(const weir_state *state)
{
    return (int32_t *)(void *)state->ids.data;
}

static inline weir_trail weir_state_trail(const weir_state *state)
{
    return weir_trail_of(weir_state_ids(state), &state->images, state->length);
}

#endif
