/* A family names tensors as their publisher does. transformers has other names and layouts in
 * memory, which it saves with save_original_format=False, and a trainer's wrappers (torch.compile,
 * DistributedDataParallel) put their own names first. So a spelling is a prefix, at most one
 * renaming, and at most one change of layout. */
#include "families/spelling.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "blocks/moe.h"

static const char *const renamings[][2] = {
    {"", ""},
    /* Granite */
    {"input_linear.weight", "experts.gate_up_proj"},
    {"output_linear.weight", "experts.down_proj"},
    {"router.layer.", "router."},
    /* Kimi K2.5. Undoing a renaming in the image tower, transformers renames the text model. */
    {".layers.", ".blocks."},
    /* Kimi-Linear. Undoing the first, transformers also renames the dense layers. */
    {".block_sparse_moe.", ".mlp."},
    {".mlp.", ".block_sparse_moe."},
    {".self_attn.", ".self_attn.forget_gate."},
};

/* Replaces the first `from`. False, with the name as it was, if there is none or no room. */
static bool replace(weir_origin *o, const char *from, const char *to)
{
    const weir_origin old = *o;
    const char *at = strstr(old.name, from);
    if (at && snprintf(o->name, sizeof o->name, "%.*s%s%s", (int)(at - old.name), old.name, to,
                       at + strlen(from)) < (int)sizeof o->name)
        return true;
    *o = old;
    return false;
}

/* A tensor for each expert's matrix becomes one for all experts, or the reverse. */
static bool regroup(const weir_tensor_spec *spec, uint32_t matrix, weir_origin *o)
{
    static const char *const fused[] = WEIR_FUSED_EXPERTS, *const separate[] =
                                                               WEIR_SEPARATE_EXPERTS;
    const uint32_t rows = weir_spec_rows(spec, matrix);
    const char *own = strstr(o->name, "experts.#.");
    if (!own) {
        o->rows = rows;
        o->first_row = o->group_stride = 0;
        return replace(o, fused[matrix], separate[matrix]);
    }
    o->first_row = matrix == WEIR_UP ? rows : 0;
    o->group_stride = matrix == WEIR_DOWN ? rows : 2 * rows;
    o->rows = (uint64_t)o->group_stride * spec->n_groups;
    const weir_origin old = *o;
    return replace(o, old.name + (own - o->name), fused[matrix]);
}

/* The taps of queries, keys and values become one tensor. */
static bool stack_taps(weir_origin *o)
{
    static const char *const parts[] = {".q_conv1d.", ".k_conv1d.", ".v_conv1d."};
    for (uint32_t i = 0; i < WEIR_COUNT(parts); i++) {
        if (!replace(o, parts[i], ".conv1d.")) continue;
        o->first_row = i * (uint32_t)o->rows;
        o->rows *= WEIR_COUNT(parts);
        return true;
    }
    return false;
}

enum { N_SPELLINGS = 2 * WEIR_COUNT(renamings) };

/* The nth spelling of an origin, but for its prefix; the first is its own. False if it has none. */
static bool spell(const weir_tensor_spec *spec, uint32_t matrix, size_t nth, weir_origin *o)
{
    *o = spec->origins[matrix];
    if (!replace(o, renamings[nth / 2][0], renamings[nth / 2][1])) return false;
    if (nth % 2 == 0) return true;
    return spec->role == WEIR_ROLE_EXPERTS ? regroup(spec, matrix, o) : stack_taps(o);
}

static weir_origin first_group(weir_origin o)
{
    replace(&o, "#", "0");
    return o;
}

static bool find_spelling(const weir_catalogue *c, weir_tensor_spec *spec, uint32_t matrix)
{
    weir_origin o;
    for (size_t nth = 0; nth < N_SPELLINGS; nth++) {
        if (!spell(spec, matrix, nth, &o) || !weir_catalogue_has(c, first_group(o).name)) continue;
        spec->origins[matrix] = o;
        return true;
    }
    return false;
}

/* The name that ends so. Of several, transformers takes the one under "model."; failing that it is
 * not known which is meant, and there is none. */
static const char *find_ending(const weir_catalogue *c, const char *ending)
{
    const size_t length = strlen(ending);
    const char *found = NULL;
    size_t n_found = 0;
    for (size_t i = 0; i < weir_catalogue_count(c); i++) {
        const char *name = weir_catalogue_at(c, i)->name;
        const size_t total = strlen(name), at = total - length;
        if (total < length || total >= WEIR_NAME_BYTES || (at && name[at - 1] != '.') ||
            strcmp(name + at, ending) != 0)
            continue;
        if (at == strlen("model.") && strncmp(name, "model.", at) == 0) return name;
        found = name;
        n_found++;
    }
    return n_found == 1 ? found : NULL;
}

/* The tensor that shows where the layers are. A draft head or an image tower has layers too, but
 * fewer; and the shards that a link lists need hold nothing but experts. */
static weir_tensor_spec choose_landmark(const weir_blueprint *bp)
{
    const weir_tensor_spec *best = NULL;
    for (size_t t = 0; t < weir_blueprint_count(bp); t++) {
        const weir_tensor_spec *spec = weir_blueprint_tensor(bp, t);
        if (spec->layer < bp->n_layers &&
            (spec->role == WEIR_ROLE_EXPERTS || !best || best->role != WEIR_ROLE_EXPERTS))
            best = spec;
    }
    return *(best ? best : weir_blueprint_tensor(bp, WEIR_EMBEDDING));
}

static void move_body(weir_blueprint *bp, const weir_catalogue *c)
{
    weir_tensor_spec landmark = choose_landmark(bp);
    if (find_spelling(c, &landmark, 0)) return;
    const char *name = NULL;
    weir_origin o;
    for (size_t nth = 0; !name && nth < N_SPELLINGS; nth++) {
        if (!spell(&landmark, 0, nth, &o)) continue;
        o = first_group(o);
        name = find_ending(c, o.name + bp->body_length);
    }
    if (!name) return;
    char found[WEIR_NAME_BYTES];
    snprintf(found, sizeof found, "%.*s", (int)(strlen(name) - strlen(o.name + bp->body_length)),
             name);
    o.name[bp->body_length] = '\0';
    for (size_t t = 0; t < weir_blueprint_count(bp); t++) {
        weir_tensor_spec *spec = weir_blueprint_tensor(bp, t);
        for (uint32_t m = 0; m < weir_spec_matrices(spec); m++)
            replace(&spec->origins[m], o.name, found);
    }
}

void weir_blueprint_respell(weir_blueprint *bp, const weir_catalogue *c)
{
    move_body(bp, c);
    for (size_t t = 0; t < weir_blueprint_count(bp); t++) {
        weir_tensor_spec *spec = weir_blueprint_tensor(bp, t);
        for (uint32_t m = 0; m < weir_spec_matrices(spec); m++) find_spelling(c, spec, m);
    }
    weir_tensor_spec *head = bp->head ? weir_blueprint_tensor(bp, bp->head) : &bp->own_head;
    const char *moved = find_spelling(c, head, 0) ? NULL : find_ending(c, head->name);
    if (moved) snprintf(head->origins[0].name, WEIR_NAME_BYTES, "%s", moved);
    /* Of two names for one table, safetensors keeps either. */
    weir_tensor_spec *table = weir_blueprint_tensor(bp, WEIR_EMBEDDING);
    if (!bp->head && !find_spelling(c, table, 0) && find_spelling(c, head, 0)) {
        table->origins[0] = head->origins[0];
        *head = (weir_tensor_spec){0};
    }
}
