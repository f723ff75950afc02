#include "source/placement.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "source/waste/waste.h"

enum {
    VIEW_BYTES = WEIR_IO_ALIGNMENT,
    /* A record that is converted is read beside itself, and every core has one in hand. */
    MADE_RECORD_WEIGHTS = 1 << 20,
};

_Static_assert(sizeof(weir_expert) <= VIEW_BYTES, "an expert's views fit before its bytes");

weir_status weir_in_place_init(weir_in_place *p, const weir_folder *folder, weir_precision trunk,
                               uint32_t max_cols, weir_error *err)
{
    *p = (weir_in_place){.folder = folder, .trunk = trunk};
    if (!(p->used = calloc(weir_shard_count(&folder->catalogue.shards) + 1, sizeof *p->used)))
        return weir_fail_memory(err);
    return weir_encoder_init(&p->encoder, &folder->catalogue, max_cols, err);
}

void weir_in_place_free(weir_in_place *p)
{
    weir_encoder_free(&p->encoder);
    free(p->used);
}

static bool is_in_bank(const weir_in_place *p, const weir_tensor *t)
{
    return p->folder->waste && t->spec->role == WEIR_ROLE_EXPERTS;
}

static const weir_bank *bank_of(const weir_in_place *p, const weir_tensor *t, weir_error *err)
{
    const weir_bank *bank;
    return weir_waste_find_bank(p->folder->waste, t->spec, &bank, err) ? NULL : bank;
}

static weir_status choose_bank(weir_in_place *p, weir_tensor *t, weir_error *err)
{
    const weir_bank *bank = bank_of(p, t, err);
    if (!bank) {
        weir_error_prefix(err, "%s", p->folder->path);
        return WEIR_E_CORRUPT;
    }
    p->used[bank->shard] = true;
    t->storage = (weir_storage){.format = bank->format,
                                .kind = WEIR_RECORD_IN_PLACE,
                                .record_rows = bank->hidden,
                                .n_records = bank->n_experts,
                                .stride = VIEW_BYTES + bank->record_bytes,
                                .bytes = (uint64_t)bank->n_experts * bank->record_bytes};
    return WEIR_OK;
}

/* Where a made record's payload ends, and the encoder's scratch starts. */
static uint64_t made_bytes(const weir_tensor *t)
{
    return weir_round_up(weir_record_payload(t->spec, &t->storage, 0), WEIR_IO_ALIGNMENT);
}

static void choose_made(const weir_in_place *p, weir_tensor *t)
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

weir_status weir_in_place_choose(weir_in_place *p, weir_tensor *t, weir_error *err)
{
    if (is_in_bank(p, t)) return choose_bank(p, t, err);
    const weir_tensor_spec *spec = t->spec;
    weir_inspection found;
    const weir_status st =
        weir_catalogue_inspect(&p->folder->catalogue, spec, &found, p->used, err);
    if (st) return st;
    /* WASTE's trunk is quantised already, and to do so again would add a second error. */
    weir_recipe recipe = {WEIR_PRECISION_EXACT, p->trunk};
    if (p->folder->waste && p->trunk != WEIR_PRECISION_EXACT)
        recipe.trunk = found.usable_in_place ? WEIR_PRECISION_EXACT : WEIR_PRECISION_8;
    weir_storage *s = &t->storage;
    *s =
        weir_storage_choose(spec, recipe, found.usable_in_place ? found.published : found.lossless);
    if (!s->n_records)
        return weir_fail(err, WEIR_E_LIMIT, "%s: %s is past the limit of 1 GiB a record",
                         p->folder->path, spec->name);
    if (found.usable_in_place && s->format == found.published) {
        s->kind = WEIR_RECORD_IN_PLACE;
        s->stride = VIEW_BYTES + (spec->role == WEIR_ROLE_EXPERTS
                                      ? weir_gather_expert_room(spec, s->format)
                                      : weir_gather_room(s->format, s->record_rows, spec->cols));
    } else {
        choose_made(p, t);
    }
    s->bytes = weir_tensor_payload(spec, s);
    return WEIR_OK;
}

weir_status weir_in_place_read(const weir_in_place *p, const weir_shard_reader *reader,
                               const weir_tensor *t, uint32_t record, bool only_read, uint8_t *into,
                               weir_error *err)
{
    const weir_tensor_spec *spec = t->spec;
    const bool experts = spec->role == WEIR_ROLE_EXPERTS,
               made = t->storage.kind == WEIR_RECORD_MADE;
    weir_expert *views = (void *)into;
    uint8_t *room = into + VIEW_BYTES;
    if (is_in_bank(p, t)) {
        const weir_bank *bank = bank_of(p, t, err);
        *views = weir_bank_expert(bank, room);
        return weir_bank_read(reader, bank, record, room, err);
    }
    if (made && !only_read) {
        const weir_arena scratch = {into, made_bytes(t), t->storage.stride};
        memset(into, 0, scratch.used);
        return weir_encoder_fill(&p->encoder, reader, spec, &t->storage, record, into, scratch,
                                 err);
    }
    if (experts && !made)
        return weir_gather_expert(reader, p->encoder.catalogue, spec, record, room, views, err);
    weir_published rows;
    const weir_status st = weir_encoder_find(&p->encoder, spec, &t->storage, record, 0,
                                             experts ? record : 0, &rows, err);
    return st ? st : weir_gather(reader, &rows, 1, room, views->matrices, err);
}

weir_status weir_in_place_check(const weir_in_place *p, const weir_tensor *t, uint32_t record,
                                const uint8_t *into, weir_error *err)
{
    return is_in_bank(p, t) ? weir_bank_check(bank_of(p, t, err), record, into + VIEW_BYTES, err)
                            : WEIR_OK;
}

weir_matrix weir_tensor_rows(const weir_tensor *t, uint32_t record, const uint8_t *into)
{
    if (t->storage.kind == WEIR_RECORD_IN_PLACE) return weir_tensor_expert(t, into).matrices[0];
    return weir_matrix_at(t->storage.format, weir_record_rows(t->spec, &t->storage, record),
                          t->spec->cols, into);
}

weir_expert weir_tensor_expert(const weir_tensor *t, const uint8_t *into)
{
    return t->storage.kind == WEIR_RECORD_IN_PLACE
               ? *(const weir_expert *)(const void *)into
               : weir_record_expert(t->spec, t->storage.format, into);
}
