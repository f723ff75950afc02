#include "source/placement.h"

#include <stdlib.h>

#include "base/numbers.h"

/* A record that is converted is read beside itself, and every core has one in hand. */
enum { MADE_RECORD_WEIGHTS = 1 << 20 };

_Static_assert(sizeof(weir_expert) <= WEIR_VIEW_BYTES, "an expert's views fit before its bytes");

weir_status weir_placement_init(weir_placement *p, weir_error *err)
{
    const weir_folder *folder = p->folder;
    const size_t n_shards = weir_shard_count(&folder->catalogue.shards);
    uint32_t max_cols = 1;
    for (size_t t = 0; t < p->n_tensors; t++)
        max_cols = WEIR_MAX(max_cols, p->tensors[t].spec->cols);
    if (!(p->used = calloc(n_shards + weir_shard_count(&folder->own_files) + 1, sizeof *p->used)))
        return weir_fail_memory(err);
    const weir_status st =
        n_shards ? weir_encoder_init(&p->encoder, &folder->catalogue, max_cols, err) : WEIR_OK;
    return st ? st : folder->methods->place(p, err);
}

void weir_placement_free(weir_placement *p)
{
    weir_encoder_free(&p->encoder);
    weir_buffer_free(&p->records);
    free(p->used);
}

weir_status weir_number_records(weir_placement *p, weir_tensor *t, weir_error *err)
{
    const weir_record record = {.tensor = (uint32_t)(t - p->tensors)};
    t->first_record = (uint32_t)(p->records.length / sizeof record);
    if (t->storage.n_records > WEIR_MAX_RECORDS - t->first_record)
        return weir_fail(err, WEIR_E_LIMIT, "the model has more than 2^24 records");
    for (uint32_t r = 0; r < t->storage.n_records; r++)
        weir_buffer_append(&p->records, &record, sizeof record);
    return weir_buffer_status(&p->records, err);
}

weir_status weir_place_each(weir_placement *p,
                            weir_status (*place)(weir_placement *, weir_tensor *, weir_error *),
                            weir_error *err)
{
    weir_status st = WEIR_OK;
    for (size_t t = 0; !st && t < p->n_tensors; t++) st = place(p, &p->tensors[t], err);
    /* The experts come last and together, so that a probe of the drive can read them alone. */
    for (int experts = 0; experts < 2; experts++)
        for (weir_tensor *t = p->tensors; !st && t < p->tensors + p->n_tensors; t++)
            if ((t->spec->role == WEIR_ROLE_EXPERTS) == experts)
                st = weir_number_records(p, t, err);
    return st;
}

/* Where a made record's payload ends, and the encoder's scratch starts. */
static uint64_t made_bytes(const weir_tensor *t)
{
    return weir_round_up(weir_record_payload(t->spec, &t->storage, 0), WEIR_IO_ALIGNMENT);
}

static void choose_made(const weir_placement *p, weir_tensor *t)
{
    const weir_format format = t->storage.format;
    const uint64_t most = (uint64_t)MADE_RECORD_WEIGHTS * weir_format_bits(format) / 8;
    if (t->storage.stride > most) t->storage = weir_storage_cut(t->spec, format, most);
    weir_arena room = {.used = made_bytes(t)};
    weir_encoder_plan(&p->encoder, t->spec, &t->storage, &room);
    weir_arena_align(&room, WEIR_IO_ALIGNMENT);
    t->storage.kind = WEIR_RECORD_MADE;
    t->storage.stride = room.used;
}

weir_status weir_place_published(weir_placement *p, weir_tensor *t, weir_error *err)
{
    const weir_tensor_spec *spec = t->spec;
    weir_inspection found;
    const weir_status st =
        weir_catalogue_inspect(&p->folder->catalogue, spec, &found, p->used, err);
    if (st) return st;
    if (spec->role == WEIR_ROLE_TABLE) { /* its one record is never read whole */
        t->storage =
            (weir_storage){found.published, WEIR_RECORD_IN_PLACE, spec->rows, 1,
                           .bytes = weir_value_bytes(found.published, spec->rows, spec->cols)};
        return WEIR_OK;
    }
    weir_recipe recipe = {WEIR_PRECISION_EXACT, p->trunk};
    const bool stays = found.usable_in_place || weir_format_is_ggml(found.lossless);
    if (p->folder->methods->is_quantised && p->trunk != WEIR_PRECISION_EXACT)
        recipe.trunk = stays ? WEIR_PRECISION_EXACT : WEIR_PRECISION_8;
    weir_storage *s = &t->storage;
    *s =
        weir_storage_choose(spec, recipe, found.usable_in_place ? found.published : found.lossless);
    if (!s->n_records)
        return weir_fail(err, WEIR_E_LIMIT, "%s: %s is past the limit of 1 GiB a record",
                         p->folder->path, spec->name);
    if (found.usable_in_place && s->format == found.published) {
        s->kind = WEIR_RECORD_IN_PLACE;
        s->stride =
            WEIR_VIEW_BYTES + (spec->role == WEIR_ROLE_EXPERTS
                                   ? weir_gather_expert_room(spec, s->format)
                                   : weir_gather_room(s->format, s->record_rows, spec->cols));
    } else {
        choose_made(p, t);
    }
    s->bytes = weir_tensor_payload(spec, s);
    return WEIR_OK;
}

weir_status weir_fetch_published(const weir_placement *p, const weir_shard_reader *reader,
                                 const weir_tensor *t, uint32_t record, bool only_read,
                                 uint8_t *into, weir_error *err)
{
    const weir_tensor_spec *spec = t->spec;
    const bool experts = spec->role == WEIR_ROLE_EXPERTS,
               made = t->storage.kind == WEIR_RECORD_MADE;
    weir_expert *views = (void *)into;
    uint8_t *room = into + WEIR_VIEW_BYTES;
    if (made && !only_read) {
        const weir_arena scratch = {into, made_bytes(t), t->storage.stride};
        memset(into, 0, scratch.used);
        return weir_encoder_fill(&p->encoder, reader, spec, &t->storage, record, NULL, into,
                                 scratch, err);
    }
    if (experts && !made)
        return weir_gather_expert(reader, p->encoder.catalogue, spec, record, room, views, err);
    weir_published rows;
    const weir_status st = weir_encoder_find(&p->encoder, spec, &t->storage, record, 0,
                                             experts ? record : 0, &rows, err);
    return st ? st : weir_gather(reader, &rows, 1, room, views->matrices, err);
}

weir_matrix weir_tensor_rows(const weir_tensor *t, uint32_t record, const uint8_t *into)
{
    if (t->storage.kind == WEIR_RECORD_IN_PLACE) return weir_tensor_expert(t, into).matrices[0];
    return weir_matrix_at(t->storage.format, weir_record_rows(t->spec, &t->storage, record),
                          t->spec->cols, into);
}

weir_expert weir_tensor_expert(const weir_tensor *t, const uint8_t *into)
{
    return t->storage.kind == WEIR_RECORD_IN_PLACE ? *(const weir_expert *)(const void *)into
                                                   : weir_record_expert(t->spec, &t->storage, into);
}
