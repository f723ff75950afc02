/* From a config to the tensors, and the memory. bert_pass.c does the maths. */
#include "embed/bert.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "families/config.h"
#include "os/pages.h"
#include "os/thread.h"
#include "plan/plan.h"

enum {
    ROWS_A_THREAD = 512,
    MAX_POSITIONS = 1 << 16,
    /* Memory for each byte of tokenizer.json: while it is parsed, and afterwards. */
    PARSING_GROWTH = 8,
    VOCABULARY_GROWTH = 2,
    PROGRAM_BYTES = 20 << 20,
};

/* A matrix or, without columns, a norm's gains; and then the bias. */
static void add_with_bias(weir_blueprint *bp, const char *scope, uint32_t rows, uint32_t cols)
{
    weir_blueprint_scope(bp, scope);
    if (cols)
        weir_add_matrix(bp, WEIR_ROLE_TRUNK, "weight", rows, cols);
    else
        weir_add_vector(bp, "weight", rows, 1);
    weir_add_vector(bp, "bias", rows, 0);
}

static void read_config(weir_bert *e, weir_config config, const char *body)
{
    weir_blueprint *bp = &e->blueprint;
    const uint32_t width = bp->width =
        weir_config_count(config, "hidden_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    bp->n_layers = weir_config_count(config, "num_hidden_layers", WEIR_REQUIRED, WEIR_MAX_LAYERS);
    bp->vocab_size = weir_config_count(config, "vocab_size", WEIR_REQUIRED, WEIR_MAX_VOCAB);
    bp->epsilon = weir_config_positive(config, "layer_norm_eps", 1e-12F);
    e->n_heads = weir_config_count(config, "num_attention_heads", WEIR_REQUIRED, width);
    e->hidden_width = weir_config_count(config, "intermediate_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    const uint32_t n_rows =
        weir_config_count(config, "max_position_embeddings", 512, MAX_POSITIONS);
    if (!weir_json_equals(weir_json_get(config.object, "model_type"), "bert"))
        e->first_position = 1 + weir_config_count(config, "pad_token_id", 1, n_rows);
    bp->max_positions = (uint32_t)weir_saturating_sub(n_rows, e->first_position);
    if (!bp->status && width % e->n_heads)
        weir_config_refuse(config, "num_attention_heads", "it must divide hidden_size");
    weir_config_choice(config, "hidden_act", "gelu");
    weir_config_choice(config, "position_embedding_type", "absolute");
    weir_config_forbid(config, "is_decoder");
    weir_config_forbid(config, "quantization_config");

    weir_blueprint_enter(bp, WEIR_LAYER_OUTER, "%sembeddings.", body);
    weir_add_matrix(bp, WEIR_ROLE_FINE, "word_embeddings.weight", bp->vocab_size, width);
    weir_add_matrix(bp, WEIR_ROLE_PUBLISHED, "position_embeddings.weight", n_rows, width);
    weir_add_matrix(bp, WEIR_ROLE_PUBLISHED, "token_type_embeddings.weight",
                    weir_config_count(config, "type_vocab_size", 2, WEIR_MAX_COLS), width);
    add_with_bias(bp, "LayerNorm.", width, 0);
    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_blueprint_enter(bp, layer, "%sencoder.layer.%u.", body, layer);
        add_with_bias(bp, "attention.self.query.", width, width);
        add_with_bias(bp, "attention.self.key.", width, width);
        add_with_bias(bp, "attention.self.value.", width, width);
        add_with_bias(bp, "attention.output.dense.", width, width);
        add_with_bias(bp, "attention.output.LayerNorm.", width, 0);
        add_with_bias(bp, "intermediate.dense.", e->hidden_width, width);
        add_with_bias(bp, "output.dense.", width, e->hidden_width);
        add_with_bias(bp, "output.LayerNorm.", width, 0);
    }
}

/* A model that was saved with a task's head has its body under a name. */
static const char *find_body(const weir_catalogue *catalogue)
{
    if (weir_catalogue_has(catalogue, "bert.embeddings.word_embeddings.weight")) return "bert.";
    return weir_catalogue_has(catalogue, "roberta.embeddings.word_embeddings.weight") ? "roberta."
                                                                                      : "";
}

static void layout(weir_bert *e, weir_arena *arena)
{
    const weir_blueprint *bp = &e->blueprint;
    const uint32_t head_width = bp->width / e->n_heads;
    const weir_ops in_float32 = {.exact = true}; /* one head's keys stay in the cache anyway */
    weir_ops_layout(&e->ops, arena);
    e->ids = weir_arena_take(arena, e->max_rows, sizeof *e->ids);
    e->positions = weir_arena_take(arena, e->max_rows, sizeof *e->positions);
    e->starts = weir_arena_take(arena, e->max_rows + 1ULL, sizeof *e->starts);
    e->x = weir_arena_f32(arena, e->max_rows, bp->width);
    e->heads = weir_arena_f32(arena, e->max_rows, 3ULL * bp->width);
    e->ones = weir_arena_f32(arena, 1, bp->max_cols);
    for (weir_bert_scratch *s = e->scratch; s < e->scratch + e->ops.n_threads; s++) {
        s->narrow = weir_arena_f32(arena, WEIR_MAX_RUN, weir_padded_cols(bp->width));
        s->wide = weir_arena_f32(arena, WEIR_MAX_RUN, e->hidden_width);
        s->inputs = weir_inputs_layout(arena, &e->ops, WEIR_MAX_RUN, bp->max_cols);
        s->cache = weir_patch_cache_layout(arena, &in_float32, bp->max_positions, 1, head_width);
        s->attention = weir_arena_f32(arena, 1, weir_patch_attend_scratch_floats(head_width));
    }
}

static weir_status count_bytes(weir_bert *e, const weir_folder *folder, weir_error *err)
{
    const size_t n_tensors = weir_blueprint_count(&e->blueprint);
    e->ring.n_readers = e->ring.n_guess_readers = WEIR_MIN(e->ops.n_threads + 1, 4);
    e->ring.n_slots = e->ring.n_readers + 2;
    weir_arena arena = {0};
    for (weir_tensor *t = e->tensors; t < e->tensors + n_tensors; t++) {
        if (weir_format_is_grouped(t->storage.format) || weir_format_is_fp8(t->storage.format))
            return weir_fail(err, WEIR_E_UNSUPPORTED,
                             "%s is quantised; use the original checkpoint", folder->path);
        weir_trunk_layout(&arena, t, &(bool){true}, 1);
        e->ring.slot_bytes = WEIR_MAX(e->ring.slot_bytes, t->storage.stride);
    }
    layout(e, &arena);
    const uint64_t file_bytes = weir_folder_file_bytes(folder, "tokenizer.json"),
                   held = arena.used + weir_cache_footprint(&e->ring, weir_store_count(e->store)) +
                          VOCABULARY_GROWTH * file_bytes +
                          (uint64_t)e->ops.n_threads * WEIR_THREAD_BYTES;
    e->bytes = PROGRAM_BYTES + WEIR_MAX(held, PARSING_GROWTH * file_bytes);
    return WEIR_OK;
}

weir_status weir_bert_plan(weir_bert *e, weir_folder *folder, const weir_json *config,
                           const weir_options *o, weir_error *err)
{
    weir_blueprint *bp = &e->blueprint;
    weir_recipe recipe;
    weir_status st;
    if ((st = weir_recipe_init(&recipe, 0, o->trunk, err)) ||
        (st = weir_choose_threads(folder->io, o, &e->cpus, &e->ops, err)) ||
        (st = weir_folder_open_weights(folder, err)) ||
        (st = weir_folder_require_weights(folder, err)))
        return st;
    bp->err = err;
    read_config(e, (weir_config){config, bp}, find_body(&folder->catalogue));
    if (bp->status) {
        weir_error_prefix(err, "%s/config.json", folder->path);
        return bp->status;
    }
    e->is_confined = o->n_cpus > 0;
    e->ops.exact = o->exact;
    e->ops.max_cols = bp->max_cols;
    e->max_rows = WEIR_MAX(bp->max_positions, ROWS_A_THREAD * e->ops.n_threads);
    const size_t n_tensors = weir_blueprint_count(bp);
    if (!(e->tensors = calloc(n_tensors, sizeof *e->tensors))) return weir_fail_memory(err);
    for (size_t t = 0; t < n_tensors; t++) e->tensors[t].spec = weir_blueprint_tensor(bp, t);
    st = weir_store_open(folder, e->tensors, n_tensors, recipe.trunk, o->log, &e->store, err);
    return st ? st : count_bytes(e, folder, err);
}

static weir_status load_tokenizer(weir_bert *e, const weir_folder *folder, weir_error *err)
{
    const weir_subwords *s = &e->subwords;
    weir_buffer file = {0};
    weir_status st = weir_folder_read(folder, "tokenizer.json", &file, err);
    if (!st && (st = weir_subwords_load(&e->subwords, weir_span_of_buffer(&file), err)))
        weir_error_prefix(err, "%s/tokenizer.json", folder->path);
    weir_buffer_free(&file);
    const int64_t last_id =
        WEIR_MAX((int64_t)s->vocab.n_tokens - 1, WEIR_MAX(s->start_id, s->end_id));
    if (st || last_id < e->blueprint.vocab_size) return st;
    return weir_fail(err, WEIR_E_CORRUPT,
                     "%s/tokenizer.json has more tokens than the model's %u; fetch both again",
                     folder->path, e->blueprint.vocab_size);
}

weir_status weir_bert_load(weir_bert *e, const weir_folder *folder, const weir_progress *progress,
                           weir_error *err)
{
    const size_t n_tensors = weir_blueprint_count(&e->blueprint);
    const weir_cpu_set *cpus = e->is_confined ? &e->cpus : NULL;
    weir_status st = load_tokenizer(e, folder, err);
    if (st) return st;
    layout(e, &e->memory);
    if ((st = weir_arena_map(&e->memory, err))) return st;
    layout(e, &e->memory);
    for (uint32_t i = 0; i < e->blueprint.max_cols; i++) e->ones[i] = 1;
    if ((st = weir_pool_new(e->ops.n_threads, cpus, &e->ops.pool, err))) return st;
    bool *keep = malloc(n_tensors);
    if (!keep) return weir_fail_memory(err);
    memset(keep, true, n_tensors);
    st = weir_trunk_open(e->store, e->tensors, keep, n_tensors, &e->ring, cpus, progress, &e->trunk,
                         err);
    free(keep);
    return st;
}

void weir_bert_close(weir_bert *e)
{
    weir_trunk_close(e->trunk);
    weir_pool_free(e->ops.pool);
    weir_arena_unmap(&e->memory);
    weir_store_close(e->store);
    free(e->tensors);
    weir_subwords_free(&e->subwords);
    weir_blueprint_free(&e->blueprint);
}
