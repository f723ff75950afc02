#include "pass/state.h"

#include <assert.h>

#include "base/numbers.h"
#include "os/pages.h"

/* Stands before a page's bytes, in the same memory. */
typedef struct {
    _Alignas(64) weir_arena memory;
    size_t n_owners, n_spare_owners;
} page_header;

weir_paging weir_paging_of(const weir_blueprint *blueprint, uint32_t cache, const weir_ops *ops)
{
    const weir_cache_spec *spec = &blueprint->caches[cache];
    const weir_format index_format = ops->exact ? WEIR_F32 : WEIR_INT8,
                      format = spec->type == WEIR_INDEX_KEYS ? index_format : ops->kv_format;
    const uint64_t entry_bytes = format == WEIR_INT8 ? blueprint->rounded_bytes[cache]
                                                     : spec->width * weir_strip_bytes(format, 1);
    return (weir_paging){entry_bytes * WEIR_PAGE_POSITIONS, spec->window,
                         WEIR_MAX(spec->stride, 1)};
}

void weir_page_visit(const weir_blueprint *blueprint, uint32_t cache, const weir_ops *ops,
                     size_t first, size_t end,
                     void (*visit)(void *user, size_t offset, size_t bytes), void *user)
{
    const bool is_index = blueprint->caches[cache].type == WEIR_INDEX_KEYS;
    if (is_index) {
        first -= first % WEIR_TILE_ROWS;
        end = weir_round_up(end, WEIR_TILE_ROWS);
    }
    const uint32_t *widths = (const void *)blueprint->widths[cache].data;
    size_t start = 0;
    for (size_t i = 0; i < blueprint->widths[cache].length / sizeof *widths; i++) {
        /* Rows, and then any scales. */
        size_t entry_bytes[2] = {widths[i] * (ops->exact ? sizeof(float) : 1)};
        if (!is_index) {
            entry_bytes[0] = weir_strip_row_bytes(ops->kv_format, widths[i]);
            entry_bytes[1] = weir_strip_bytes(ops->kv_format, widths[i]) - entry_bytes[0];
        }
        for (const size_t *bytes = entry_bytes; bytes < entry_bytes + 2 && *bytes; bytes++) {
            visit(user, start + first * *bytes, (end - first) * *bytes);
            start += WEIR_PAGE_POSITIONS * *bytes;
        }
    }
}

weir_page_range weir_pages_for(weir_paging paging, size_t length)
{
    if (!paging.page_bytes) return (weir_page_range){0};
    const size_t oldest = paging.window ? weir_saturating_sub(length + 1, paging.window) : 0;
    return (weir_page_range){oldest / WEIR_PAGE_POSITIONS,
                             weir_ceil_div(length / paging.stride, WEIR_PAGE_POSITIONS)};
}

weir_page_range weir_pages_through(weir_paging paging, size_t length, size_t end)
{
    return (weir_page_range){weir_pages_for(paging, length).first, weir_pages_for(paging, end).end};
}

/* The most pages that are held at once on the way from `start` to `end`, in steps of `n_rows`. */
static size_t most_pages(weir_paging paging, size_t start, size_t end, uint32_t n_rows)
{
    const size_t all = weir_pages_for(paging, end).end - weir_pages_for(paging, start).first;
    if (!paging.window) return all;
    const uint64_t span = (uint64_t)paging.window - 1 + WEIR_MAX(n_rows, 1);
    return WEIR_MIN(all, 1 + weir_ceil_div(span - 1, WEIR_PAGE_POSITIONS));
}

static uint64_t pages_cost(weir_paging paging, uint64_t n_pages)
{
    return weir_saturating_mul(n_pages, weir_ledger_cost(sizeof(page_header) + paging.page_bytes));
}

static uint8_t **pages_of(const weir_page_list *list) { return (void *)list->pages.data; }
static size_t page_count(const weir_page_list *list)
{
    return list->pages.length / sizeof(uint8_t *);
}
static page_header *header_of(uint8_t *page) { return (page_header *)(void *)page - 1; }

uint64_t weir_twin_footprint(const weir_blueprint *blueprint, const weir_ops *ops,
                             uint32_t n_positions, uint32_t n_rows)
{
    uint64_t bytes = ops->gpu->has_state ? 2 * weir_ledger_cost(blueprint->state_bytes) : 0;
    for (uint32_t c = 0; c < WEIR_MAX_CACHES; c++) {
        const weir_paging paging = weir_paging_of(blueprint, c, ops);
        const uint64_t n_pages = weir_twin_pages(most_pages(paging, 0, n_positions, n_rows));
        if (ops->gpu->caches >> c & 1)
            bytes = weir_saturating_add(bytes, pages_cost(paging, n_pages));
    }
    return bytes;
}

uint64_t weir_context_footprint(const weir_blueprint *blueprint, const weir_ops *ops,
                                uint32_t n_positions, uint32_t n_rows)
{
    uint64_t bytes = 2 * weir_ledger_cost(blueprint->state_bytes);
    if (ops->gpu && ops->gpu->has_state && ops->gpu->has_all_state) /* its steps lag */
        bytes += weir_ledger_cost(blueprint->trace_width * WEIR_MAX_TRACED_ROWS * sizeof(float));
    if (ops->gpu && ops->gpu->imports)
        bytes =
            weir_saturating_add(bytes, weir_twin_footprint(blueprint, ops, n_positions, n_rows));
    for (uint32_t c = 0; c < WEIR_MAX_CACHES; c++) {
        const weir_paging paging = weir_paging_of(blueprint, c, ops);
        bytes = weir_saturating_add(bytes,
                                    pages_cost(paging, most_pages(paging, 0, n_positions, n_rows)));
    }
    return bytes;
}

weir_status weir_state_init(weir_state *state, weir_ledger *ledger, const weir_blueprint *blueprint,
                            const weir_ops *ops, weir_error *err)
{
    *state = (weir_state){.ledger = ledger};
    for (uint32_t c = 0; c < WEIR_MAX_CACHES; c++)
        state->caches[c].paging = weir_paging_of(blueprint, c, ops);
    return weir_ledger_map(ledger, blueprint->state_bytes, &state->recurrent, err);
}

static void drop_page(weir_state *state, uint8_t *page)
{
    weir_arena memory = header_of(page)->memory;
    header_of(page)->n_spare_owners -= state->is_spare;
    if (--header_of(page)->n_owners == 0) weir_ledger_unmap(state->ledger, &memory);
}

static void keep_only(weir_state *state, weir_page_list *list, weir_page_range kept)
{
    const size_t end = WEIR_MIN(kept.end, page_count(list)), first = WEIR_MIN(kept.first, end);
    for (size_t i = WEIR_MAX(end, list->n_dropped); i < page_count(list); i++)
        drop_page(state, pages_of(list)[i]);
    for (; list->n_dropped < first; list->n_dropped++) {
        drop_page(state, pages_of(list)[list->n_dropped]);
        pages_of(list)[list->n_dropped] = NULL;
    }
    list->n_dropped = WEIR_MIN(list->n_dropped, end);
    weir_buffer_truncate(&list->pages, end * sizeof(uint8_t *));
}

static void drop_positions(weir_state *state)
{
    for (weir_page_list *list = state->caches; list < state->caches + WEIR_MAX_CACHES; list++) {
        keep_only(state, list, (weir_page_range){0});
        weir_buffer_free(&list->pages);
    }
    weir_buffer_free(&state->ids);
    weir_buffer_free(&state->images);
    weir_twin_forget(&state->twin);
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

static weir_status new_page(weir_state *state, const weir_page_list *list, uint8_t **page,
                            weir_error *err)
{
    weir_arena memory;
    const weir_status st =
        weir_ledger_map(state->ledger, sizeof(page_header) + list->paging.page_bytes, &memory, err);
    if (st) return st;
    *page = memory.base + sizeof(page_header);
    *header_of(*page) = (page_header){memory, 1, state->is_spare};
    return WEIR_OK;
}

/* Makes the page that comes next the state's own, if it has that yet. */
static weir_status unshare(weir_state *state, weir_page_list *list, weir_error *err)
{
    const size_t index = state->length / list->paging.stride / WEIR_PAGE_POSITIONS;
    if (index >= page_count(list)) return WEIR_OK;
    uint8_t **shared = &pages_of(list)[index], *page;
    if (header_of(*shared)->n_owners == 1) return WEIR_OK;
    const weir_status st = new_page(state, list, &page, err);
    /* The search for room may have evicted the other owners. */
    if (st) return header_of(*shared)->n_owners == 1 ? WEIR_OK : st;
    memcpy(page, *shared, list->paging.page_bytes);
    drop_page(state, *shared);
    *shared = page;
    return WEIR_OK;
}

void weir_state_unreserve(weir_state *state)
{
    for (weir_page_list *list = state->caches; list < state->caches + WEIR_MAX_CACHES; list++)
        keep_only(state, list, weir_pages_for(list->paging, state->length));
}

/* What cannot fit is refused before the caches are emptied for it. */
static weir_status check_room(const weir_state *state, size_t end, uint32_t n_rows, weir_error *err)
{
    const weir_ledger *ledger = state->ledger;
    uint64_t cost = 0;
    for (const weir_page_list *list = state->caches; list < state->caches + WEIR_MAX_CACHES;
         list++) {
        const size_t n_new =
            weir_saturating_sub(most_pages(list->paging, state->length, end, n_rows),
                                page_count(list) - list->n_dropped);
        cost = weir_saturating_add(cost, pages_cost(list->paging, n_new));
    }
    if (cost <= weir_ledger_room(ledger) + (ledger->reclaim ? ledger->taken_bytes : 0))
        return WEIR_OK;
    return weir_fail(err, WEIR_E_BUDGET, "the budget has no room for %s of positions",
                     weir_size(cost).text);
}

static weir_status add_pages(weir_state *state, weir_page_list *list, size_t end, weir_error *err)
{
    const size_t first = weir_pages_for(list->paging, state->length).first;
    list->pages.failed = false; /* a failed append leaves a list intact */
    while (page_count(list) < weir_pages_for(list->paging, end).end) {
        uint8_t *page = NULL;
        const weir_status st =
            page_count(list) < first ? WEIR_OK : new_page(state, list, &page, err);
        if (st) return st;
        weir_buffer_append(&list->pages, &page, sizeof page);
        if (list->pages.failed) {
            if (page) drop_page(state, page);
            return weir_fail_memory(err);
        }
        list->n_dropped += !page;
    }
    return WEIR_OK;
}

weir_status weir_state_reserve(weir_state *state, size_t n_more, uint32_t n_rows, weir_error *err)
{
    weir_page_list *const lists = state->caches;
    const size_t end = state->length + n_more, step_end = state->length + WEIR_MIN(n_more, n_rows),
                 id_bytes = end * sizeof(int32_t);
    state->ids.failed = false;
    if (id_bytes > state->ids.length &&
        !weir_buffer_extend(&state->ids, id_bytes - state->ids.length))
        return weir_fail_memory(err);
    for (weir_page_list *list = lists; list < lists + WEIR_MAX_CACHES; list++)
        keep_only(state, list,
                  (weir_page_range){weir_pages_for(list->paging, state->length).first, SIZE_MAX});
    weir_status st = check_room(state, end, n_rows, err);
    for (weir_page_list *list = lists; !st && list < lists + WEIR_MAX_CACHES; list++) {
        st = unshare(state, list, err);
        if (!st) st = add_pages(state, list, list->paging.window ? step_end : end, err);
    }
    if (st) weir_state_unreserve(state);
    return st;
}

/* Bytes from 0x38 to 0x3b make ordinary numbers in every format. */
void weir_state_fill(weir_state *state)
{
    uint64_t seed = 0;
    for (weir_page_list *list = state->caches; list < state->caches + WEIR_MAX_CACHES; list++) {
        for (size_t i = list->n_dropped; i < page_count(list); i++) {
            for (size_t at = 0; at < list->paging.page_bytes; at += sizeof seed) {
                const uint64_t noise =
                    (weir_random(&seed) & 0x0303030303030303) | 0x3838383838383838;
                memcpy(pages_of(list)[i] + at, &noise, sizeof noise);
            }
        }
    }
    if (state->length) memset(state->ids.data, 0, state->ids.length);
}

weir_status weir_state_tag_images(weir_state *state, weir_history history, size_t first,
                                  weir_error *err)
{
    state->images.failed = false;
    weir_buffer_truncate(&state->images,
                         weir_state_history(state).n_images * sizeof(weir_image_tag));
    for (size_t i = 0; i < history.n_images; i++) {
        weir_image_tag tag = history.images[i];
        if (tag.first_position < first) continue;
        tag.first_position += state->length - first;
        weir_buffer_append(&state->images, &tag, sizeof tag);
    }
    return weir_buffer_status(&state->images, err);
}

/* Lists those pages, without owning them yet. */
static weir_page_list list_needed(const weir_page_list *from, size_t length, size_t end)
{
    const weir_page_range range = weir_pages_through(from->paging, length, end);
    weir_page_list list = {.paging = from->paging, .n_dropped = range.first};
    assert(range.first >= from->n_dropped && range.end <= page_count(from));
    weir_buffer_append(&list.pages, from->pages.data, range.end * sizeof(uint8_t *));
    for (size_t i = 0; !list.pages.failed && i < range.first; i++) pages_of(&list)[i] = NULL;
    return list;
}

static weir_status share(weir_state *to, const weir_state *from, size_t length, size_t end,
                         weir_error *err)
{
    const weir_history history = weir_history_of(weir_state_ids(from), &from->images, end);
    weir_page_list lists[WEIR_MAX_CACHES];
    weir_buffer ids = {0}, images = {0};
    weir_buffer_append(&ids, history.ids, end * sizeof *history.ids);
    weir_buffer_append(&images, history.images, history.n_images * sizeof *history.images);
    bool failed = ids.failed || images.failed;
    for (size_t c = 0; c < WEIR_MAX_CACHES; c++) {
        lists[c] = list_needed(&from->caches[c], length, end);
        failed |= lists[c].pages.failed;
    }
    if (failed) {
        for (size_t c = 0; c < WEIR_MAX_CACHES; c++) weir_buffer_free(&lists[c].pages);
        weir_buffer_free(&ids);
        weir_buffer_free(&images);
        return weir_fail_memory(err);
    }
    for (const weir_page_list *list = lists; list < lists + WEIR_MAX_CACHES; list++) {
        for (size_t i = list->n_dropped; i < page_count(list); i++) {
            page_header *header = header_of(pages_of(list)[i]);
            header->n_owners++;
            header->n_spare_owners += to->is_spare;
        }
    }
    const weir_twin twin = to->twin;
    const bool is_unchanged = to == from && length == to->length;
    drop_positions(to);
    if (is_unchanged) to->twin = twin;
    memcpy(to->caches, lists, sizeof lists);
    to->ids = ids;
    to->images = images;
    to->length = length;
    return WEIR_OK;
}

weir_status weir_state_share(weir_state *to, const weir_state *from, size_t length, weir_error *err)
{
    return share(to, from, length, length, err);
}

weir_status weir_state_copy_ahead(weir_state *to, const weir_state *from, size_t n_rows,
                                  weir_error *err)
{
    assert(!from->twin.n_lagging);
    const weir_status st = share(to, from, from->length, from->length + n_rows, err);
    if (!st) memcpy(to->recurrent.base, from->recurrent.base, from->recurrent.capacity);
    return st;
}

weir_status weir_state_copy(weir_state *to, const weir_state *from, weir_error *err)
{
    return weir_state_copy_ahead(to, from, 0, err);
}

uint64_t weir_state_spare_page_bytes(const weir_state *state)
{
    uint64_t bytes = 0;
    for (const weir_page_list *list = state->caches; list < state->caches + WEIR_MAX_CACHES;
         list++) {
        for (size_t i = list->n_dropped; i < page_count(list); i++) {
            const page_header *header = header_of(pages_of(list)[i]);
            if (header->n_spare_owners == header->n_owners)
                bytes += weir_ledger_cost(header->memory.capacity) / header->n_owners;
        }
    }
    return bytes;
}
