#include "stream/trunk.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "os/pages.h"

struct weir_trunk {
    weir_cache *ring;
    weir_arena memory;
    const weir_tensor *tensors;
    uint32_t window;     /* records read ahead */
    weir_buffer order;   /* uint32_t: the records in turn, then the first `window` again */
    uint32_t n_in_order; /* without the repeat */
    uint32_t places[];   /* [tensor] where its records start in `order` */
};

void weir_trunk_layout(weir_arena *arena, weir_tensor *tensors, const bool *keep, size_t n_tensors)
{
    for (size_t t = 0; t < n_tensors; t++)
        if (keep[t])
            tensors[t].resident = weir_arena_take(
                arena, 1, weir_tensor_payload(tensors[t].spec, &tensors[t].storage));
}

static void add_to_order(weir_trunk *trunk, size_t t)
{
    const weir_tensor *tensor = &trunk->tensors[t];
    trunk->places[t] = trunk->n_in_order;
    trunk->n_in_order += tensor->storage.n_records;
    for (uint32_t r = tensor->first_record; r < tensor->first_record + tensor->storage.n_records;
         r++)
        weir_buffer_append(&trunk->order, &r, sizeof r);
}

static void read_ahead(weir_trunk *trunk, const weir_tensor *tensor, uint32_t record)
{
    const size_t next = trunk->places[tensor - trunk->tensors] + record + 1;
    const size_t n_left = trunk->order.length / sizeof(uint32_t) - next;
    weir_cache_guess(trunk->ring, (const uint32_t *)(void *)trunk->order.data + next,
                     WEIR_MIN(trunk->window, n_left));
}

static weir_status borrow(weir_trunk *trunk, const weir_tensor *tensor, uint32_t record,
                          weir_pinned *pinned, weir_error *err)
{
    pinned->slot = weir_cache_pin(trunk->ring, tensor->first_record + record, 0);
    read_ahead(trunk, tensor, record);
    while (!weir_cache_landed(trunk->ring, pinned->slot))
        weir_cache_wait(trunk->ring, &pinned->slot, 1);
    const weir_status st = weir_cache_data(trunk->ring, pinned->slot, &pinned->data, err);
    if (st) {
        weir_trunk_unpin(trunk, pinned);
        return st;
    }
    pinned->matrix = weir_tensor_rows(tensor, record, pinned->data);
    pinned->data = pinned->matrix.data;
    return WEIR_OK;
}

static weir_matrix resident_rows(const weir_tensor *t, uint32_t record)
{
    const weir_matrix all = weir_resident_matrix(t);
    return weir_matrix_rows(&all, record * t->storage.record_rows,
                            weir_record_rows(t->spec, &t->storage, record));
}

static weir_status load_kept(weir_trunk *trunk, size_t n_tensors, const weir_progress *progress,
                             weir_error *err)
{
    for (size_t t = 0; t < n_tensors; t++)
        if (trunk->tensors[t].resident) add_to_order(trunk, t);
    weir_status st = weir_buffer_status(&trunk->order, err);
    for (const weir_tensor *t = trunk->tensors; t < trunk->tensors + n_tensors; t++) {
        uint64_t done = t->resident ? (uint64_t)(t->resident - trunk->memory.base) : 0;
        for (uint32_t r = 0; !st && t->resident && r < t->storage.n_records; r++) {
            const weir_matrix place = resident_rows(t, r);
            const size_t bytes = weir_record_payload(t->spec, &t->storage, r);
            weir_pinned pinned;
            if ((st = borrow(trunk, t, r, &pinned, err))) break;
            if (t->spec->n_groups > 1)
                memcpy((uint8_t *)t->resident, pinned.data, bytes);
            else
                weir_matrix_copy(&place, &pinned.matrix);
            done += bytes;
            weir_trunk_unpin(trunk, &pinned);
            st = weir_report(progress, done, trunk->memory.used, err);
        }
    }
    return st;
}

static weir_status order_streamed(weir_trunk *trunk, size_t n_tensors, const bool *skipped,
                                  weir_error *err)
{
    weir_buffer_truncate(&trunk->order, 0);
    trunk->n_in_order = 0;
    for (size_t i = 1; i <= n_tensors; i++) { /* a tied embedding comes first and is used last */
        const weir_tensor *t = &trunk->tensors[i % n_tensors];
        if (skipped && skipped[i % n_tensors]) continue;
        if (!t->resident && t->spec->role != WEIR_ROLE_EXPERTS && !weir_spec_is_looked_up(t->spec))
            add_to_order(trunk, i % n_tensors);
    }
    const size_t repeated = WEIR_MIN(trunk->window, trunk->n_in_order) * sizeof(uint32_t);
    void *room = weir_buffer_extend(&trunk->order, repeated);
    if (!room) return weir_fail_memory(err);
    memcpy(room, trunk->order.data, repeated);
    return WEIR_OK;
}

weir_status weir_trunk_open(weir_store *store, weir_tensor *tensors, const bool *keep,
                            size_t n_tensors, const weir_cache_shape *ring,
                            const weir_cpu_set *cpus, const weir_progress *progress,
                            weir_trunk **out, weir_error *err)
{
    weir_trunk *trunk = calloc(1, sizeof *trunk + n_tensors * sizeof *trunk->places);
    if (!(*out = trunk)) return weir_fail_memory(err);
    trunk->tensors = tensors;
    trunk->window = ring->n_slots - 2;
    weir_status st;
    weir_trunk_layout(&trunk->memory, tensors, keep, n_tensors);
    if ((st = weir_arena_map(&trunk->memory, err))) goto fail;
    weir_trunk_layout(&trunk->memory, tensors, keep, n_tensors);
    if ((st = weir_cache_new(store, ring, cpus, &trunk->ring, err))) goto fail;
    if ((st = load_kept(trunk, n_tensors, progress, err))) goto fail;
    if ((st = order_streamed(trunk, n_tensors, NULL, err))) goto fail;
    weir_pages_lock(trunk->memory.base, trunk->memory.capacity);
    return WEIR_OK;
fail:
    weir_trunk_close(trunk);
    *out = NULL;
    return st;
}

weir_arena weir_trunk_memory(const weir_trunk *trunk) { return trunk->memory; }

/* It cannot fail: the order is never longer than it was at first. */
void weir_trunk_skip(weir_trunk *trunk, size_t n_tensors, const bool *skipped)
{
    order_streamed(trunk, n_tensors, skipped, NULL);
}

void weir_trunk_close(weir_trunk *trunk)
{
    if (!trunk) return;
    weir_cache_free(trunk->ring);
    weir_arena_unmap(&trunk->memory);
    weir_buffer_free(&trunk->order);
    free(trunk);
}

weir_status weir_trunk_pin(weir_trunk *trunk, const weir_tensor *tensor, uint32_t record,
                           weir_pinned *pinned, weir_error *err)
{
    if (!tensor->resident) return borrow(trunk, tensor, record, pinned, err);
    *pinned = (weir_pinned){.matrix = resident_rows(tensor, record)};
    pinned->data = pinned->matrix.data;
    return WEIR_OK;
}

void weir_trunk_unpin(weir_trunk *trunk, weir_pinned *pinned)
{
    if (pinned->slot) weir_cache_unpin(trunk->ring, pinned->slot);
    *pinned = (weir_pinned){0};
}
