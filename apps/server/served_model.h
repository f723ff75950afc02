/* One of a server's models: what it needs, and loading it. roster.h decides when. */
#ifndef WEIR_SERVER_SERVED_MODEL_H
#define WEIR_SERVER_SERVED_MODEL_H

#include "service.h"

enum { AMPLE_INTAKE = 256 << 20 }; /* no budget gives the intake more */

typedef struct {
    server_model setup;
    json_t *id;       /* valid UTF-8, whatever the model's path is */
    bool only_embeds; /* then its service has a queue and counters, but no model */
    bool thinks, takes_images;
    uint32_t context_size; /* before the first load, the least that it will be */

    uint64_t least_bytes; /* the budget with which it runs */
    uint64_t whole_bytes; /* and with which all its weights stay in RAM */
    bool has_own_room;    /* otherwise it takes turns with the others that have none */

    service service;
    weir_tokenizer *tokenizer;
    weir_embedder *embedder; /* NULL if it is not loaded, or has no tokenizer */
} served_model;

/* Checks the model and loads no weights. One that `loads_now` is not measured, and keeps its
 * tokenizer. Free it whatever the result. */
weir_status served_model_init(served_model *m, const server_model *setup,
                              const server_options *options, bool loads_now, weir_error *err);
void served_model_free(served_model *m);

/* Unload it whatever the result. */
weir_status served_model_load(served_model *m, weir_progress progress, weir_error *err);
void served_model_unload(served_model *m);

/* Gives each model its budget, out of `total` or with 0 what the machine has, and leaves
 * `*intake_bytes` for the requests that no model has yet taken over. */
weir_status share_budget(served_model *const *models, uint32_t n_models, uint64_t *total,
                         uint64_t *intake_bytes, weir_error *err);

#endif
