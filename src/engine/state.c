#include "engine/state.h"

#include "base/numbers.h"
#include "os/pages.h"

/* Stands before a page's bytes, in the same memory. */
typedef struct {
    _Alignas(64) weir_arena memory;
    size_t n_owners, n_spare_owners;
} page_header;

uint64_t weir_page_bytes(const weir_blueprint *blueprint, bool exact)
{
    return blueprint->cache_width * WEIR_PAGE_POSITIONS *
           (exact ? sizeof(float) : sizeof(uint16_t));
}

size_t weir_pages_for(uint64_t page_bytes, size_t n_positions)
{
    return page_bytes ? weir_ceil_div(n_positions, WEIR_PAGE_POSITIONS) : 0;
}

static size_t page_count(const weir_state *state)
{
    return state->pages.length / sizeof(uint8_t *);
}
static page_header *header_of(uint8_t *page) { return (page_header *)(void *)page - 1; }

uint64_t weir_context_footprint(const weir_blueprint *blueprint, bool exact, uint32_t n_positions)
{
    const uint64_t bytes = weir_page_bytes(blueprint, exact);
    return weir_saturating_add(2 * weir_ledger_cost(blueprint->state_bytes),
                               weir_saturating_mul(weir_pages_for(bytes, n_positions),
                                                   weir_ledger_cost(sizeof(page_header) + bytes)));
}

weir_status weir_state_init(weir_state *state, weir_ledger *ledger, const weir_blueprint *blueprint,
                            bool exact, weir_error *err)
{
    *state = (weir_state){.ledger = ledger, .page_bytes = weir_page_bytes(blueprint, exact)};
    return weir_ledger_map(ledger, blueprint->state_bytes, &state->recurrent, err);
}

static void drop_page(weir_state *state, uint8_t *page)
{
    weir_arena memory = header_of(page)->memory;
    header_of(page)->n_spare_owners -= state->is_spare;
    if (--header_of(page)->n_owners == 0) weir_ledger_unmap(state->ledger, &memory);
}

static void drop_positions(weir_state *state)
{
    for (size_t i = 0; i < page_count(state); i++) drop_page(state, weir_state_pages(state)[i]);
    weir_buffer_free(&state->pages);
    weir_buffer_free(&state->ids);
    weir_buffer_free(&state->images);
}

void weir_state_free(weir_state *state)
{
    drop_positions(state);
    weir_ledger_unmap(state->ledger, &state->recurrent);
}

void weir_state_reset(weir_state *state)
{
    drop_positions(state);
    if (state->length) memset(state->recurrent.base, 0, state->recurrent.capacity);
    state->length = 0;
}

static weir_status new_page(weir_state *state, uint8_t **page, weir_error *err)
{
    weir_arena memory;
    const weir_status st =
        weir_ledger_map(state->ledger, sizeof(page_header) + state->page_bytes, &memory, err);
    if (st) return st;
    *page = memory.base + sizeof(page_header);
    *header_of(*page) = (page_header){memory, 1, state->is_spare};
    return WEIR_OK;
}

static weir_status unshare(weir_state *state, size_t index, weir_error *err)
{
    uint8_t **shared = &weir_state_pages(state)[index], *page;
    if (header_of(*shared)->n_owners == 1) return WEIR_OK;
    const weir_status st = new_page(state, &page, err);
    /* The search for room may have evicted the other owners. */
    if (st) return header_of(*shared)->n_owners == 1 ? WEIR_OK : st;
    memcpy(page, *shared, state->page_bytes);
    drop_page(state, *shared);
    *shared = page;
    return WEIR_OK;
}

void weir_state_unreserve(weir_state *state)
{
    const size_t n_used = weir_pages_for(state->page_bytes, state->length);
    for (size_t i = n_used; i < page_count(state); i++)
        drop_page(state, weir_state_pages(state)[i]);
    weir_buffer_truncate(&state->pages, n_used * sizeof(uint8_t *));
}

static weir_status add_pages(weir_state *state, size_t n_pages, weir_error *err)
{
    const weir_ledger *ledger = state->ledger;
    const uint64_t cost =
        weir_saturating_mul(weir_saturating_sub(n_pages, page_count(state)),
                            weir_ledger_cost(sizeof(page_header) + state->page_bytes));
    /* What cannot fit is refused before the caches are emptied for it. */
    if (cost > weir_ledger_room(ledger) + (ledger->reclaim ? ledger->taken_bytes : 0))
        return weir_fail(err, WEIR_E_BUDGET, "the budget has no room for %s of positions",
                         weir_size(cost).text);
    while (page_count(state) < n_pages) {
        uint8_t *page;
        const weir_status st = new_page(state, &page, err);
        if (st) return st;
        weir_buffer_append(&state->pages, &page, sizeof page);
        if (state->pages.failed) {
            drop_page(state, page);
            return weir_fail_memory(err);
        }
    }
    return WEIR_OK;
}

weir_status weir_state_reserve(weir_state *state, size_t n_more, weir_error *err)
{
    const size_t first = state->length / WEIR_PAGE_POSITIONS;
    const size_t id_bytes = (state->length + n_more) * sizeof(int32_t);
    /* A failed append leaves a list intact, and the next call may succeed. */
    state->ids.failed = state->pages.failed = false;
    if (id_bytes > state->ids.length &&
        !weir_buffer_extend(&state->ids, id_bytes - state->ids.length))
        return weir_fail_memory(err);
    weir_status st = first < page_count(state) ? unshare(state, first, err) : WEIR_OK;
    if (!st) st = add_pages(state, weir_pages_for(state->page_bytes, state->length + n_more), err);
    if (st) weir_state_unreserve(state);
    return st;
}

weir_status weir_state_tag_images(weir_state *state, weir_trail trail, size_t first,
                                  weir_error *err)
{
    state->images.failed = false;
    weir_buffer_truncate(&state->images, weir_state_trail(state).n_images * sizeof(weir_image_tag));
    for (size_t i = 0; i < trail.n_images; i++) {
        weir_image_tag tag = trail.images[i];
        if (tag.first_position < first) continue;
        tag.first_position += state->length - first;
        weir_buffer_append(&state->images, &tag, sizeof tag);
    }
    return weir_buffer_status(&state->images, err);
}

weir_status weir_state_share(weir_state *to, const weir_state *from, size_t length, weir_error *err)
{
    const size_t n_pages = weir_pages_for(from->page_bytes, length);
    const weir_trail trail = weir_trail_first(weir_state_trail(from), length);
    weir_buffer pages = {0}, ids = {0}, images = {0};
    weir_buffer_append(&pages, from->pages.data, n_pages * sizeof(uint8_t *));
    weir_buffer_append(&ids, trail.ids, length * sizeof *trail.ids);
    weir_buffer_append(&images, trail.images, trail.n_images * sizeof *trail.images);
    if (pages.failed || ids.failed || images.failed) {
        weir_buffer_free(&pages);
        weir_buffer_free(&ids);
        weir_buffer_free(&images);
        return weir_fail_memory(err);
    }
    for (size_t i = 0; i < n_pages; i++) {
        page_header *header = header_of(weir_state_pages(from)[i]);
        header->n_owners++;
        header->n_spare_owners += to->is_spare;
    }
    drop_positions(to);
    to->pages = pages;
    to->ids = ids;
    to->images = images;
    to->length = length;
    return WEIR_OK;
}

weir_status weir_state_copy(weir_state *to, const weir_state *from, weir_error *err)
{
    const weir_status st = weir_state_share(to, from, from->length, err);
    if (!st) memcpy(to->recurrent.base, from->recurrent.base, from->recurrent.capacity);
    return st;
}

uint64_t weir_state_spare_page_bytes(const weir_state *state)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < page_count(state); i++) {
        const page_header *header = header_of(weir_state_pages(state)[i]);
        if (header->n_spare_owners == header->n_owners)
            bytes += weir_ledger_cost(header->memory.capacity) / header->n_owners;
    }
    return bytes;
}
