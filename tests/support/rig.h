/* A tiny model on a disk in memory, reached through injectable faults. */
#ifndef WEIR_TESTS_RIG_H
#define WEIR_TESTS_RIG_H

#include "generate/feed.h"
#include "support/fault_io.h"
#include "support/memory_io.h"
#include "support/unit.h"

/* Between them they have every block. All have this vocabulary, and only the last
 * has a stop token. */
extern const char rig_k3[], rig_granite[], rig_qwen[], rig_gemma[], rig_v4[], rig_v41[],
    rig_glm_flash[], rig_flash_next[];
enum { RIG_VOCAB = 50 };

#define RIG_SOURCE "source"
#define RIG_MODEL "model"

typedef struct {
    memory_io disk;
    fault_io faults;
} rig;

/* The disk holds only RIG_SOURCE, with this config.json. */
rig *rig_new(const char *config);
/* The same, and random weights in RIG_MODEL. */
rig *rig_with_model(const char *config);
/* The same with a vocabulary of another size. */
rig *rig_with_vocabulary(const char *config, int vocab_size);
void rig_free(rig *r);

/* Adds float32 weights to RIG_SOURCE. Their rows and columns differ in size, as trained ones do. */
void rig_publish(rig *r);
float rig_published_weight(const char *tensor, uint64_t row, uint32_t column);
void rig_published_name(const weir_origin *origin, uint32_t group, char name[WEIR_NAME_BYTES]);

/* Plans RIG_MODEL, or if there is none the config. */
weir_plan rig_plan(rig *r, weir_options options);
/* One thread, and the least budget: a streamed trunk and the smallest cache. */
weir_options rig_floor(rig *r);
weir_model *rig_open(rig *r, weir_options options);
weir_context *rig_context(weir_model *model);

typedef struct {
    float values[RIG_VOCAB];
} rig_logits;

/* Text number `text` is an endless random sequence. */
int32_t rig_id(uint32_t text, size_t position);
/* Feeds a text, from the context's length up to `end`. */
weir_status rig_feed(weir_context *context, uint32_t text, size_t end, weir_feed_options options,
                     rig_logits *logits, weir_error *err);
/* The logits of a new context after the first `end` ids of a text. */
rig_logits rig_run(weir_model *model, uint32_t text, size_t end);
/* The same from a model of its own, with everything in RAM. */
rig_logits rig_reference(rig *r, uint32_t text, size_t end);

#define assert_same_logits(a, b) assert_memory_equal((a).values, (b).values, sizeof(rig_logits))

#endif
