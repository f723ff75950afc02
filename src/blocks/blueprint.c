#include "blocks/blueprint.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"

void weir_blueprint_free(weir_blueprint *bp)
{
    for (weir_block *block = bp->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    for (size_t i = 0; i < bp->copies.length / sizeof(void *); i++)
        free(((void **)(void *)bp->copies.data)[i]);
    weir_buffer_free(&bp->copies);
    weir_buffer_free(&bp->tensors);
    weir_buffer_free(&bp->scans);
    for (size_t c = 0; c < WEIR_MAX_CACHES; c++) weir_buffer_free(&bp->widths[c]);
    *bp = (weir_blueprint){0};
}

void weir_blueprint_enter(weir_blueprint *bp, uint32_t layer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(bp->prefix, sizeof bp->prefix, format, args);
    va_end(args);
    bp->layer = layer;
    bp->scope[0] = '\0';
}

void weir_blueprint_scope(weir_blueprint *bp, const char *scope)
{
    snprintf(bp->scope, sizeof bp->scope, "%s", scope);
}

weir_tensor_spec weir_blueprint_spec(weir_blueprint *bp, weir_tensor_role role, const char *name,
                                     uint64_t rows, uint64_t cols)
{
    weir_tensor_spec spec = {.role = role,
                             .layer = bp->layer,
                             .n_groups = 1,
                             .rows = (uint32_t)rows,
                             .cols = (uint32_t)cols};
    weir_origin *origin = &spec.origins[0];
    *origin = (weir_origin){.rows = rows, .cols = spec.cols};
    const bool named =
        snprintf(spec.name, sizeof spec.name, "%s%s", bp->scope, name) < WEIR_NAME_BYTES &&
        snprintf(origin->name, sizeof origin->name, "%s%s", bp->prefix, spec.name) <
            WEIR_NAME_BYTES;
    if (!bp->status && (!named || !rows || !cols || rows > WEIR_MAX_VOCAB || cols > WEIR_MAX_COLS))
        bp->status = weir_fail(bp->err, WEIR_E_LIMIT,
                               "%s%s would be [%llu, %llu]; the limits are %d rows, %d columns and "
                               "names of %d bytes",
                               bp->scope, name, (unsigned long long)rows, (unsigned long long)cols,
                               WEIR_MAX_VOCAB, WEIR_MAX_COLS, WEIR_NAME_BYTES - 1);
    return spec;
}

weir_tensor_id weir_blueprint_add(weir_blueprint *bp, const weir_tensor_spec *spec)
{
    if (bp->status) return 0;
    weir_buffer_append(&bp->tensors, spec, sizeof *spec);
    if ((bp->status = weir_buffer_status(&bp->tensors, bp->err))) return 0;
    weir_tensor_spec *added = weir_blueprint_tensor(bp, weir_blueprint_count(bp) - 1);
    if (bp->is_draft_head) { /* with fewer than 8 bits, its drafts are seldom right */
        added->role = spec->role == WEIR_ROLE_TRUNK ? WEIR_ROLE_FINE : spec->role;
        added->is_fine = spec->role == WEIR_ROLE_EXPERTS;
    }
    for (uint32_t m = 0; m < weir_spec_matrices(spec); m++)
        bp->max_cols = WEIR_MAX(bp->max_cols, weir_spec_cols(spec, m));
    const weir_tensor_id end = (weir_tensor_id)weir_blueprint_count(bp);
    if (bp->last_block && bp->last_block->layer == spec->layer) bp->last_block->end_tensor = end;
    return end - 1;
}

weir_tensor_id weir_add_matrix(weir_blueprint *bp, weir_tensor_role role, const char *name,
                               uint64_t rows, uint64_t cols)
{
    const weir_tensor_spec spec = weir_blueprint_spec(bp, role, name, rows, cols);
    return weir_blueprint_add(bp, &spec);
}

weir_tensor_id weir_add_vector(weir_blueprint *bp, const char *name, uint64_t length, float typical)
{
    weir_tensor_spec spec = weir_blueprint_spec(bp, WEIR_ROLE_VECTOR, name, 1, length);
    spec.typical = typical;
    return weir_blueprint_add(bp, &spec);
}

weir_tensor_id weir_add_integers(weir_blueprint *bp, const char *name, uint64_t rows, uint64_t cols,
                                 uint8_t n_words)
{
    weir_tensor_spec spec = weir_blueprint_spec(bp, WEIR_ROLE_VECTOR, name, rows, n_words * cols);
    spec.origins[0].n_words = n_words;
    return weir_blueprint_add(bp, &spec);
}

/* Several files make a conversion easy to resume, and each is open while the model is. */
weir_table weir_add_table(weir_blueprint *bp, const char *name, weir_table table, bool is_unscaled)
{
    enum { MAX_PARTS = 1024, MAX_FILES = 64, OWN_PART_ROWS = 1 << 21 };
    const char *mark = strchr(name, '#');
    if (!mark) table.part_rows = OWN_PART_ROWS;
    const uint64_t n_parts = weir_ceil_div(table.n_rows, table.part_rows),
                   parts_each = weir_ceil_div(n_parts, MAX_FILES);
    if (!bp->status && n_parts > MAX_PARTS)
        bp->status = weir_fail(bp->err, WEIR_E_LIMIT, "%s%s would have %llu parts; the limit is %d",
                               bp->scope, name, (unsigned long long)n_parts, MAX_PARTS);
    table.first_part = (weir_tensor_id)weir_blueprint_count(bp);
    for (uint32_t part = 0; !bp->status && part < n_parts; part++) {
        const uint64_t first = (uint64_t)part * table.part_rows;
        char own[WEIR_NAME_BYTES];
        if (mark) snprintf(own, sizeof own, "%.*s%u%s", (int)(mark - name), name, part, mark + 1);
        weir_tensor_spec spec =
            weir_blueprint_spec(bp, WEIR_ROLE_TABLE, mark ? own : name,
                                WEIR_MIN(table.part_rows, table.n_rows - first), table.cols);
        snprintf(spec.name, sizeof spec.name, "part.%u", (unsigned)(part % parts_each));
        spec.file = (uint32_t)(part / parts_each);
        spec.origins[0].is_unscaled = is_unscaled;
        if (!mark) {
            spec.origins[0].rows = table.n_rows;
            spec.origins[0].first_row = (uint32_t)first;
        }
        weir_blueprint_add(bp, &spec);
    }
    return table;
}

void *weir_blueprint_keep(weir_blueprint *bp, const void *data, size_t bytes)
{
    if (bp->status) return NULL;
    void *copy = malloc(bytes);
    if (copy) weir_buffer_append(&bp->copies, &copy, sizeof copy);
    if (copy && !bp->copies.failed) return memcpy(copy, data, bytes);
    free(copy);
    bp->status = weir_fail_memory(bp->err);
    return NULL;
}

void *weir_add_block(weir_blueprint *bp, const weir_block_ops *ops, size_t bytes,
                     weir_reading reading, const char *scope)
{
    if (bp->status) return NULL;
    weir_block *block = calloc(1, bytes);
    if (!block) {
        bp->status = weir_fail_memory(bp->err);
        return NULL;
    }
    *block = (weir_block){ops,
                          NULL,
                          bp->layer,
                          bp->width,
                          bp->epsilon,
                          .reading = reading,
                          .first_state = bp->state_bytes,
                          .first_tensor = (weir_tensor_id)weir_blueprint_count(bp)};
    *(bp->last_block ? &bp->last_block->next : &bp->blocks) = block;
    bp->last_block = block;
    weir_blueprint_scope(bp, scope);
    return block;
}

uint64_t weir_add_state(weir_blueprint *bp, uint64_t n_floats)
{
    const uint64_t start = bp->state_bytes;
    bp->state_bytes += weir_round_up(n_floats * sizeof(float), 64);
    return start;
}

weir_columns weir_add_entries(weir_blueprint *bp, weir_cache_spec spec)
{
    const bool is_strip = spec.type == WEIR_KEYS_AND_VALUES;
    const uint32_t width = (uint32_t)spec.width;
    if (is_strip) bp->max_cols = WEIR_MAX(bp->max_cols, width);
    bp->window = WEIR_MAX(bp->window, spec.window);
    for (uint32_t i = 0; i < WEIR_MAX_CACHES; i++) {
        weir_cache_spec *cache = &bp->caches[i];
        const uint64_t first = cache->width;
        const bool is_alike = cache->stride == spec.stride && cache->type == spec.type &&
                              !cache->window == !spec.window;
        if (first && !is_alike) continue;
        *cache = (weir_cache_spec){spec.stride, WEIR_MAX(cache->window, spec.window), spec.type,
                                   first + spec.width};
        const weir_columns columns = {i, first, bp->rounded_bytes[i]};
        bp->rounded_bytes[i] += is_strip ? weir_strip_bytes(WEIR_INT8, width) : spec.width;
        weir_buffer_append(&bp->widths[i], &width, sizeof width);
        if (!bp->status) bp->status = weir_buffer_status(&bp->widths[i], bp->err);
        return columns;
    }
    if (!bp->status)
        bp->status = weir_fail(bp->err, WEIR_E_LIMIT,
                               "the layers need more than %d kinds of cache, which is the limit",
                               WEIR_MAX_CACHES);
    return (weir_columns){0};
}

weir_columns weir_add_strips(weir_blueprint *bp, uint32_t n_strips, uint32_t width, uint32_t window)
{
    const weir_cache_spec spec = {1, window, WEIR_KEYS_AND_VALUES, width};
    const weir_columns first = weir_add_entries(bp, spec);
    for (uint32_t i = 1; i < n_strips; i++) weir_add_entries(bp, spec);
    return first;
}

void weir_add_scan(weir_blueprint *bp, weir_scan scan)
{
    weir_buffer_append(&bp->scans, &scan, sizeof scan);
    if (!bp->status) bp->status = weir_buffer_status(&bp->scans, bp->err);
}

weir_list weir_add_list(weir_blueprint *bp, uint32_t capacity)
{
    const weir_list list = {bp->chosen_width, capacity};
    bp->chosen_width += 1 + capacity;
    return list;
}

uint64_t weir_add_trace(weir_blueprint *bp, uint64_t width)
{
    bp->trace_width += width;
    return (bp->trace_width - width) * WEIR_MAX_TRACED_ROWS;
}
