/* What a sequence has computed so far: the blocks' recurrent state, and their cache in pages.
 * Copies share pages; a shared page is copied before it is appended to. Guarded by the model's
 * lock. */
#ifndef WEIR_PASS_STATE_H
#define WEIR_PASS_STATE_H

#include "blocks/blueprint.h"
#include "budget/ledger.h"
#include "gpu/twin.h"
#include "pass/history.h"

/* How a cache is cut into pages. */
typedef struct {
    uint64_t page_bytes; /* 0: the model has no such cache */
    uint32_t window;     /* positions that a row sees, its own included; 0: all */
    uint32_t stride;     /* positions an entry */
} weir_paging;

weir_paging weir_paging_of(const weir_blueprint *blueprint, uint32_t cache, const weir_ops *ops);

/* Gives each run of a page's bytes that holds its entries from `first` to `end`. Index keys come in
 * whole tiles. */
void weir_page_visit(const weir_blueprint *blueprint, uint32_t cache, const weir_ops *ops,
                     size_t first, size_t end,
                     void (*visit)(void *user, size_t offset, size_t bytes), void *user);

typedef struct {
    size_t first, end;
} weir_page_range;

/* The pages that a sequence of this length needs in order to go on. */
weir_page_range weir_pages_for(weir_paging paging, size_t length);
/* The same, with those of a step that takes it to `end`. */
weir_page_range weir_pages_through(weir_paging paging, size_t length, size_t end);

typedef struct {
    weir_paging paging;
    weir_buffer pages; /* uint8_t *, from position 0; may go beyond the state's length */
    size_t n_dropped;  /* the first pages, which have left the window, are NULL */
} weir_page_list;

typedef struct {
    weir_ledger *ledger;
    size_t length;        /* positions */
    weir_arena recurrent; /* the blueprint's state_bytes */
    weir_page_list caches[WEIR_MAX_CACHES];
    weir_buffer ids;    /* int32_t, one a position; may go beyond `length` */
    weir_buffer images; /* weir_image_tag; may go beyond `length` */
    bool is_spare;      /* a cache's, which gives way; set before it has pages */
    weir_twin twin;     /* only a context's has memory; see weir_context_catch_up */
} weir_state;

/* The most that one context of this many positions holds, if it is fed in steps of up to `n_rows`.
 * It has two recurrent states, since a step commits only on success. */
uint64_t weir_context_footprint(const weir_blueprint *blueprint, const weir_ops *ops,
                                uint32_t n_positions, uint32_t n_rows);

/* The most that a GPU holds of such a context. */
uint64_t weir_twin_footprint(const weir_blueprint *blueprint, const weir_ops *ops,
                             uint32_t n_positions, uint32_t n_rows);

/* Free it in any case. */
weir_status weir_state_init(weir_state *state, weir_ledger *ledger, const weir_blueprint *blueprint,
                            const weir_ops *ops, weir_error *err);
void weir_state_free(weir_state *state);
void weir_state_reset(weir_state *state);

/* Makes pages of its own, and room among the ids, ready for `n_more` positions, which come in
 * steps of up to `n_rows`. The window's pages are ready for the first step only, and those that it
 * has passed are dropped. */
weir_status weir_state_reserve(weir_state *state, size_t n_more, uint32_t n_rows, weir_error *err);
/* Drops the pages that its length does not need, as a failed reservation does. */
void weir_state_unreserve(weir_state *state);

/* Writes noise over all its pages, and zeros over its ids. */
void weir_state_fill(weir_state *state);

/* Notes the images among the positions that come next: those of `history` from `first` on. */
weir_status weir_state_tag_images(weir_state *state, weir_history history, size_t first,
                                  weir_error *err);

/* In these two, `to` is unchanged on failure. */
weir_status weir_state_copy(weir_state *to, const weir_state *from, weir_error *err);
/* Takes the first `length` positions, but not the recurrent state. `to` may be `from`. With a
 * window, `length` must not be less than what `from` had when it last reserved or shared. */
weir_status weir_state_share(weir_state *to, const weir_state *from, size_t length,
                             weir_error *err);

/* A copy that also has the ids and pages of the next `n_rows` positions, which a step has begun to
 * write. Of those who share such pages, only one may go on with them. */
weir_status weir_state_copy_ahead(weir_state *to, const weir_state *from, size_t n_rows,
                                  weir_error *err);

/* Its share of the pages that only spare states hold. */
uint64_t weir_state_spare_page_bytes(const weir_state *state);

static inline uint8_t **weir_state_pages(const weir_state *state, uint32_t cache)
{
    return (uint8_t **)(void *)state->caches[cache].pages.data;
}

static inline int32_t *weir_state_ids(const weir_state *state)
{
    return (int32_t *)(void *)state->ids.data;
}

static inline weir_history weir_state_history(const weir_state *state)
{
    return weir_history_of(weir_state_ids(state), &state->images, state->length);
}

#endif
