#include "source/catalogue.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "source/table.h"

void weir_catalogue_add(weir_catalogue *c, const char *name, const char *type_name,
                        weir_entry entry)
{
    entry.name_at = c->names.length;
    weir_buffer_append(&c->names, name, strlen(name) + 1);
    weir_buffer_append(&c->names, type_name, strlen(type_name) + 1);
    weir_buffer_append(&c->entries, &entry, sizeof entry);
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const weir_entry *)a)->name, ((const weir_entry *)b)->name);
}

static const char *file_of(const weir_catalogue *c, const weir_entry *e)
{
    return weir_shard_at(&c->shards, e->shard)->name;
}

weir_status weir_catalogue_seal(weir_catalogue *c, weir_error *err)
{
    if (c->shards.failed || c->entries.failed || c->names.failed) return weir_fail_memory(err);
    weir_entry *entries = (void *)c->entries.data;
    const size_t n = weir_catalogue_count(c);
    for (size_t i = 0; i < n; i++) entries[i].name = c->names.data + entries[i].name_at;
    if (n) qsort(entries, n, sizeof *entries, compare_entries);
    for (size_t i = 1; i < n; i++) {
        const weir_entry *a = &entries[i - 1], *b = &entries[i];
        if (compare_entries(a, b) != 0) continue;
        if (a->shard == b->shard)
            return weir_fail(err, WEIR_E_CORRUPT, "%s: %s is in %s twice; download the model again",
                             c->location, a->name, file_of(c, a));
        return weir_fail(err, WEIR_E_CORRUPT, "%s: %s is in both %s and %s; download them again",
                         c->location, a->name, file_of(c, a), file_of(c, b));
    }
    return WEIR_OK;
}

void weir_catalogue_free(weir_catalogue *c)
{
    weir_buffer_free(&c->shards);
    weir_buffer_free(&c->entries);
    weir_buffer_free(&c->names);
}

uint64_t weir_catalogue_footprint(const weir_catalogue *c)
{
    return c->shards.capacity + c->entries.capacity + c->names.capacity;
}

static const weir_entry *find_entry(const weir_catalogue *c, const char *name, const char *suffix)
{
    char whole[WEIR_NAME_BYTES + 32];
    snprintf(whole, sizeof whole, "%s%s", name, suffix);
    const weir_entry key = {.name = whole};
    const size_t n = weir_catalogue_count(c);
    return n ? bsearch(&key, c->entries.data, n, sizeof key, compare_entries) : NULL;
}

const weir_entry *weir_catalogue_entry(const weir_catalogue *c, const char *name)
{
    return find_entry(c, name, "");
}

bool weir_catalogue_has(const weir_catalogue *c, const char *name)
{
    return find_entry(c, name, "") || find_entry(c, name, "_packed");
}

typedef struct {
    const weir_catalogue *catalogue;
    weir_origin origin;
    char name[WEIR_NAME_BYTES + 16];
    weir_error *err;
} search;

static weir_status refuse_absence(const search *s, const char *suffix)
{
    return weir_fail(s->err, WEIR_E_NOT_FOUND,
                     "%s has no tensor %s%s, which its config.json calls for",
                     s->catalogue->location, s->name, suffix);
}

static weir_status refuse_type(const search *s, const weir_entry *e)
{
    return weir_fail(s->err, WEIR_E_UNSUPPORTED,
                     "%s: %s: %s has the type %s; weir reads BF16, F16, F32, MXFP4, INT4 with BF16 "
                     "scales, and F8_E4M3 "
                     "with block scales",
                     s->catalogue->location, file_of(s->catalogue, e), e->name,
                     e->name + strlen(e->name) + 1);
}

static weir_status check_shape(const search *s, const weir_entry *e, uint64_t rows, uint64_t cols)
{
    if (e->rows == rows && e->cols == cols) return WEIR_OK;
    return weir_fail(s->err, WEIR_E_CORRUPT,
                     "%s: %s: %s has the shape [%llu, %llu] but config.json implies [%llu, %llu]",
                     s->catalogue->location, file_of(s->catalogue, e), e->name,
                     (unsigned long long)e->rows, (unsigned long long)e->cols,
                     (unsigned long long)rows, (unsigned long long)cols);
}

/* Floats, and the types whose entry places their scales too. */
static weir_status take_whole(const search *s, const weir_entry *e, weir_published *found)
{
    const weir_origin *o = &s->origin;
    const uint64_t count = e->rows * e->cols, wanted = o->rows * o->cols;
    const bool counts = o->may_be_padded ? count >= wanted : count == wanted;
    const bool is_recut = (o->rows == 1 || e->any_shape) && counts && e->cols <= WEIR_MAX_COLS;
    found->format = e->type;
    found->values.shard = found->scales.shard = e->shard;
    found->values.offset = e->offset;
    found->scales.offset = e->scale_offset;
    if (!is_recut) return check_shape(s, e, o->rows, o->cols);
    if (weir_format_is_float(found->format)) return WEIR_OK;
    found->cols = (uint32_t)e->cols;
    found->rows = (uint32_t)weir_ceil_div(wanted, e->cols);
    return WEIR_OK;
}

static void take_pair(weir_format format, const weir_entry *values, const weir_entry *scales,
                      weir_published *found)
{
    found->format = format;
    found->values.shard = values->shard;
    found->values.offset = values->offset;
    found->scales.shard = scales->shard;
    found->scales.offset = scales->offset;
}

/* DeepSeek's own files have X.scale beside X.weight. */
static const weir_entry *find_scale_beside(const search *s)
{
    search stem = *s;
    char *dot = strrchr(stem.name, '.');
    if (!dot) return NULL;
    *dot = '\0';
    return find_entry(s->catalogue, stem.name, ".scale");
}

/* A stack of `n_stacked` matrices has blocks that start anew in each. */
static weir_status take_fp8(const search *s, const weir_entry *values, uint64_t n_stacked,
                            weir_published *found)
{
    const weir_origin *o = &s->origin;
    const weir_entry *scales = find_entry(s->catalogue, s->name, "_scale_inv");
    if (!scales && !(scales = find_scale_beside(s))) return refuse_type(s, values);
    if (scales->type == WEIR_BF16) found->scale_type = WEIR_BF16_SCALES;
    if (scales->type == WEIR_TYPE_EXPONENTS) found->scale_type = WEIR_E8M0_SCALES;
    if (scales->type != WEIR_F32 && !found->scale_type) return refuse_type(s, scales);
    const uint64_t n_rows = o->rows / n_stacked;
    const bool is_fine = scales->cols == weir_ceil_div(o->cols, WEIR_BLOCK_COLS) &&
                         scales->rows == n_stacked * weir_ceil_div(n_rows, WEIR_BLOCK_COLS) &&
                         scales->rows * scales->cols > n_stacked;
    take_pair(is_fine ? WEIR_FP8_32 : WEIR_FP8, values, scales, found);
    const uint32_t side = weir_fp8_side(found->format);
    const weir_status st = check_shape(s, values, o->rows, o->cols);
    return st ? st
              : check_shape(s, scales, n_stacked * weir_ceil_div(n_rows, side),
                            weir_ceil_div(o->cols, side));
}

/* compressed-tensors packs MXFP4 in bytes, and INT4 in words. */
static weir_status take_packed(const search *s, weir_published *found)
{
    const weir_origin *o = &s->origin;
    const weir_entry *values = find_entry(s->catalogue, s->name, "_packed"),
                     *scales = find_entry(s->catalogue, s->name, "_scale");
    if (!values || !scales || o->cols % WEIR_MXFP4_GROUP)
        return refuse_absence(s, values ? "_scale" : scales ? "_packed" : "");
    const bool int4 = values->type == WEIR_TYPE_WORDS;
    if (!int4 && values->type != WEIR_TYPE_BYTES) return refuse_type(s, values);
    if (scales->type != (int4 ? WEIR_BF16 : WEIR_TYPE_BYTES)) return refuse_type(s, scales);
    take_pair(int4 ? WEIR_INT4 : WEIR_MXFP4, values, scales, found);
    const weir_status st = check_shape(s, values, o->rows, o->cols / (int4 ? 8 : 2));
    return st ? st : check_shape(s, scales, o->rows, o->cols / WEIR_BLOCK_COLS);
}

/* DeepSeek's MXFP4. Signed bytes with any other scales are integers, which weir does not read. */
static weir_status take_nibbles(const search *s, const weir_entry *values, weir_published *found)
{
    const weir_origin *o = &s->origin;
    const weir_entry *scales = find_scale_beside(s);
    if (!scales || o->cols % WEIR_MXFP4_GROUP) return refuse_type(s, values);
    if (scales->type != WEIR_TYPE_EXPONENTS) return refuse_type(s, scales);
    take_pair(WEIR_MXFP4, values, scales, found);
    const weir_status st = check_shape(s, values, o->rows, o->cols / 2);
    return st ? st : check_shape(s, scales, o->rows, o->cols / WEIR_MXFP4_GROUP);
}

static const char *blocks_suffix(const char *name)
{
    const char *suffix = strrchr(name, '_');
    return suffix && strcmp(suffix, "_blocks") == 0 ? suffix : NULL;
}

/* OpenAI's MXFP4: X_blocks, whose last dimension is a block's bytes, and X_scales. */
static weir_status take_blocks(const search *s, const weir_entry *values, weir_published *found)
{
    const weir_origin *o = &s->origin;
    const uint64_t n_blocks = weir_ceil_div(o->cols, WEIR_MXFP4_GROUP);
    search stem = *s;
    stem.name[blocks_suffix(s->name) - s->name] = '\0';
    const weir_entry *scales = find_entry(s->catalogue, stem.name, "_scales");
    if (!scales) return refuse_absence(&stem, "_scales");
    if (values->type != WEIR_TYPE_BYTES || o->cols % WEIR_MXFP4_GROUP)
        return refuse_type(s, values);
    if (scales->type != WEIR_TYPE_BYTES) return refuse_type(s, scales);
    take_pair(WEIR_MXFP4, values, scales, found);
    const weir_status st = check_shape(s, values, o->rows * n_blocks, WEIR_MXFP4_GROUP / 2);
    return st ? st : check_shape(s, scales, o->rows, n_blocks);
}

static weir_status take_integers(const search *s, const weir_entry *e, weir_published *found)
{
    const weir_origin *o = &s->origin;
    if (e->type != (o->n_words == 1 ? WEIR_TYPE_WORDS : WEIR_TYPE_INTEGERS))
        return weir_fail(s->err, WEIR_E_UNSUPPORTED, "%s: %s: %s has the type %s and must have I%d",
                         s->catalogue->location, file_of(s->catalogue, e), e->name,
                         e->name + strlen(e->name) + 1, 32 * o->n_words);
    take_pair(WEIR_F32, e, e, found);
    return check_shape(s, e, o->rows, o->cols / o->n_words);
}

/* X.weight, and for fp8 X.scale. Its rows must need nothing but their own bytes and those. */
static weir_status take_table(const search *s, const weir_entry *e, weir_published *found)
{
    const weir_origin *o = &s->origin;
    const uint64_t n_groups = weir_ceil_div(o->cols, WEIR_TABLE_GROUP);
    if (e->type >= WEIR_N_FORMATS ||
        (e->type != WEIR_FP8 && !weir_format_is_float(e->type) && !weir_format_is_ggml(e->type)))
        return refuse_type(s, e);
    const weir_entry *scales = e;
    weir_status st = check_shape(s, e, o->rows, o->cols);
    if (!st && e->type == WEIR_FP8 && !o->is_unscaled) {
        search stem = *s;
        *strrchr(stem.name, '.') = '\0';
        if (!(scales = find_entry(s->catalogue, stem.name, ".scale")))
            return refuse_absence(&stem, ".scale");
        st = scales->type == WEIR_TYPE_EXPONENTS ? check_shape(s, scales, o->rows, n_groups)
                                                 : refuse_type(s, scales);
    }
    take_pair(e->type, e, scales, found);
    found->values.offset += weir_value_bytes(e->type, o->first_row, o->cols);
    found->scales.offset += o->first_row * n_groups;
    return st;
}

static uint64_t scale_bytes(const weir_published *p, uint64_t n_rows)
{
    return weir_scale_bytes(p->format, n_rows, p->cols) >> p->scale_type;
}

uint64_t weir_published_scale_bytes(const weir_published *p)
{
    return scale_bytes(p, (uint64_t)p->skipped_rows + p->rows);
}

weir_published weir_published_rows(const weir_published *all, uint64_t first, uint32_t n_rows)
{
    weir_published part = *all;
    part.rows = n_rows;
    if (weir_format_is_fp8(all->format))
        part.skipped_rows = (uint32_t)((all->skipped_rows + first) % weir_fp8_side(all->format));
    part.values.offset += weir_value_bytes(all->format, first, all->cols);
    part.scales.offset += scale_bytes(all, all->skipped_rows + first - part.skipped_rows);
    return part;
}

weir_status weir_catalogue_find(const weir_catalogue *c, const weir_tensor_spec *spec,
                                uint32_t matrix, uint32_t group, weir_published *found,
                                weir_error *err)
{
    search s = {c, spec->origins[matrix], .err = err};
    const weir_origin *o = &s.origin;
    const char *mark = strchr(o->name, '#');
    if (mark)
        snprintf(s.name, sizeof s.name, "%.*s%u%s", (int)(mark - o->name), o->name, group,
                 mark + 1);
    else
        snprintf(s.name, sizeof s.name, "%s", o->name);
    const bool is_stacked = spec->role == WEIR_ROLE_EXPERTS && o->group_stride;
    const weir_entry *e = find_entry(c, s.name, "");
    if (spec->role == WEIR_ROLE_TABLE || o->n_words) {
        if (!e) return refuse_absence(&s, "");
        *found = (weir_published){.name = e->name, .rows = spec->rows, .cols = o->cols};
        return o->n_words ? take_integers(&s, e, found) : take_table(&s, e, found);
    }
    weir_published all = {.cols = o->cols};
    const weir_status st = !e                                  ? take_packed(&s, &all)
                           : blocks_suffix(s.name)             ? take_blocks(&s, e, &all)
                           : e->type == WEIR_TYPE_SIGNED_BYTES ? take_nibbles(&s, e, &all)
                           : e->type >= WEIR_N_FORMATS         ? refuse_type(&s, e)
                           : e->type == WEIR_FP8
                               ? take_fp8(&s, e, is_stacked ? spec->n_groups : 1, &all)
                               : take_whole(&s, e, &all);
    if (st) return st;
    all.name = (e ? e : find_entry(c, s.name, "_packed"))->name;
    uint64_t first_row = o->first_row + (uint64_t)group * o->group_stride;
    if (is_stacked) {
        all.values.offset += group * weir_value_bytes(all.format, o->group_stride, all.cols);
        all.scales.offset += group * scale_bytes(&all, o->group_stride);
        first_row = o->first_row;
    }
    const uint32_t n_rows =
        o->transposed ? weir_spec_cols(spec, matrix) : weir_spec_rows(spec, matrix);
    *found = all.cols == o->cols ? weir_published_rows(&all, first_row, n_rows) : all;
    return WEIR_OK;
}

weir_status weir_catalogue_inspect(const weir_catalogue *c, const weir_tensor_spec *spec,
                                   weir_inspection *out, bool *used, weir_error *err)
{
    bool is_mixed = false, is_rearranged = false, splits_blocks = false;
    for (uint32_t i = 0; i < spec->n_groups * weir_spec_matrices(spec); i++) {
        const weir_origin *origin = &spec->origins[i / spec->n_groups];
        weir_published p;
        const weir_status st =
            weir_catalogue_find(c, spec, i / spec->n_groups, i % spec->n_groups, &p, err);
        if (st) return st;
        if (used) used[p.values.shard] = used[p.scales.shard] = true;
        is_mixed |= i && out->published != p.format;
        is_rearranged |= origin->transposed || p.cols != origin->cols;
        splits_blocks |= p.skipped_rows != 0;
        out->published = is_mixed ? WEIR_F32 : p.format;
    }
    /* The image tower takes only floats. */
    const bool is_widened = is_rearranged || splits_blocks || spec->layer == WEIR_LAYER_VISION;
    out->lossless = is_widened && !weir_format_is_float(out->published) ? WEIR_F32 : out->published;
    out->usable_in_place = !is_mixed && !is_rearranged &&
                           (spec->role == WEIR_ROLE_EXPERTS ||
                            (spec->role != WEIR_ROLE_VECTOR && !weir_spec_is_grouped(spec) &&
                             out->lossless == out->published));
    return WEIR_OK;
}
