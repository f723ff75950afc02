/* From flags to an open model with one context. */
#ifndef WEIR_CLI_LOAD_H
#define WEIR_CLI_LOAD_H

#include "args.h"

/* Taken wherever a model runs. */
extern const cli_flag model_flags[];
/* The few of those that matter where running a model is only a check. */
extern const cli_flag machine_flags[];

weir_options model_options(const cli_args *args);
/* The same, with room planned for a prompt of this many positions. */
weir_options prompt_options(const cli_args *args, size_t n_positions);

/* Whether the plan runs, and --budget would not make this machine page. */
bool plan_fits_memory(const cli_args *args, const weir_plan *plan);

typedef struct {
    weir_model *model;
    weir_context *context;
    weir_prefixes *prefixes; /* NULL unless asked for */
    weir_info info;
} loaded_model;

/* Call model_unload whatever the result. */
weir_status model_load(const char *path, weir_options options, const cli_args *args,
                       loaded_model *loaded, weir_error *err);
/* The same for the command's own model, whose cache then learns from one run to the next. */
weir_status model_load_to_reply(const cli_args *args, size_t n_positions, loaded_model *loaded,
                                weir_error *err);
/* `folder` may be NULL. */
weir_status model_keep_prefixes(loaded_model *loaded, const cli_args *args, const char *folder,
                                weir_error *err);
void model_unload(loaded_model *loaded);

/* Returns `status`. If the budget had no room for a prompt, its message gains the remedy. */
weir_status suggest_context(const loaded_model *loaded, const cli_args *args, weir_status status,
                            size_t n_positions, weir_error *err);

/* The model's counters, less those of `since` unless it is NULL. */
weir_stats model_stats(const loaded_model *loaded, const weir_stats *since);

/* The share of experts that needed no read; 1 if none was asked for. */
double hit_rate(const weir_stats *stats);

#endif
