/* An encoder of BERT's kind, from a published checkpoint. All its weights are in RAM. */
#ifndef WEIR_EMBED_BERT_H
#define WEIR_EMBED_BERT_H

#include "blocks/blueprint.h"
#include "stream/trunk.h"
#include "text/subwords.h"
#include "vision/attention.h"

/* The table of tensors: these, and then each layer's. A bias follows its matrix or its gains. */
enum {
    WEIR_BERT_WORDS,
    WEIR_BERT_POSITIONS,
    WEIR_BERT_TYPES,
    WEIR_BERT_NORM,
    WEIR_BERT_FIRST_LAYER = WEIR_BERT_NORM + 2,
};
enum {
    WEIR_BERT_QUERY = 0,
    WEIR_BERT_KEY = 2,
    WEIR_BERT_VALUE = 4,
    WEIR_BERT_OUT = 6,
    WEIR_BERT_ATTENTION_NORM = 8,
    WEIR_BERT_UP = 10,
    WEIR_BERT_DOWN = 12,
    WEIR_BERT_OUTPUT_NORM = 14,
    WEIR_BERT_LAYER_TENSORS = 16,
};

/* One thread's. */
typedef struct {
    float *narrow, *wide; /* [WEIR_MAX_RUN][width], and [WEIR_MAX_RUN][hidden_width] */
    weir_inputs inputs;
    weir_patch_cache cache; /* one head of one text */
    float *attention;
} weir_bert_scratch;

typedef struct {
    weir_blueprint blueprint; /* sizes and tensors; it has no blocks */
    uint32_t n_heads, hidden_width;
    uint32_t first_position; /* the row of the table that a text's first token takes */
    weir_subwords subwords;
    weir_tensor *tensors;
    weir_store *store;
    weir_cache_shape ring; /* through which the weights are loaded */
    weir_trunk *trunk;
    weir_ops ops;
    bool is_confined;
    weir_cpu_set cpus;
    uint64_t bytes; /* the most that it holds, open or while it loads */

    /* A batch is whole texts, one after another. */
    uint32_t max_rows;
    weir_arena memory;
    int32_t *ids;        /* [max_rows] */
    uint32_t *positions; /* [max_rows] within each row's text */
    uint32_t *starts;    /* [max_rows + 1] each text's first row, and then the end */
    float *x;            /* [max_rows][width] */
    float *heads;        /* [max_rows][queries, keys and values][width] */
    float *ones;         /* [widest] */
    weir_bert_scratch scratch[WEIR_MAX_THREADS];
} weir_bert;

/* Fills in a zeroed encoder, up to `bytes`, and reads no weights. The folder must outlive it. Close
 * it in any case. `options` has every field. */
weir_status weir_bert_plan(weir_bert *encoder, weir_folder *folder, const weir_json *config,
                           const weir_options *options, weir_error *err);
weir_status weir_bert_load(weir_bert *encoder, const weir_folder *folder,
                           const weir_progress *progress, weir_error *err);
void weir_bert_close(weir_bert *encoder);

/* Turns the batch's `ids` and `starts` into its last states, `x`. It reports `done` of `total`. */
weir_status weir_bert_run(weir_bert *encoder, uint32_t n_texts, const weir_progress *progress,
                          uint64_t done, uint64_t total, weir_error *err);

#endif
