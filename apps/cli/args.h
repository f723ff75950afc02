/* The command line: tables of flags, the commands that list them, and the parser. */
#ifndef WEIR_CLI_ARGS_H
#define WEIR_CLI_ARGS_H

#include <stdbool.h>

#include "weir.h"

/* Values whose absence differs from zero. */
typedef struct {
    bool given;
    uint64_t value;
} optional_count;

typedef struct {
    bool given;
    float value;
} optional_real;

typedef struct {
    const char **items; /* borrowed from argv */
    uint32_t count;
} text_list;

typedef struct {
    uint32_t *items;
    uint32_t count;
} cpu_list;

typedef struct {
    const weir_gpu_driver *driver; /* NULL: off */
    const char *name;              /* NULL: auto */
} gpu_choice;

typedef struct {
    uint32_t rank, n_ranks; /* both 0: no share */
} share_choice;

/* What any command can be told. An absent flag leaves its field zero. */
typedef struct {
    text_list operands;
    /* What was typed for MODEL. The first operand has become its path. */
    const char *model_name;
    bool help, quiet, json, yes;
    optional_count seed;
    const char *file, *ids;

    /* Making a container */
    uint32_t experts, trunk, jobs;
    bool alias, dry_run, no_smoke, allow_sleep;
    const char *revision, *calibration;
    share_choice share;

    /* list and verify */
    bool names, smoke, list;

    /* Running a model */
    uint64_t budget, cache;
    uint32_t context_size, threads;
    cpu_list cpus;
    const char *kernels;
    gpu_choice gpu;
    uint64_t gpu_memory;
    text_list mirrors;
    uint32_t active_experts, kv_bits;
    bool no_lookahead, exact;
    const weir_cluster *cluster; /* set by weir-mpi */
    uint32_t trunk_slicing;

    /* plan */
    const char *drive;
    bool no_forecast;
    struct {
        uint32_t n_ranks;
        optional_real gigabits;
        optional_count microseconds;
    } link;

    /* Generating */
    optional_count max_tokens, top_k;
    optional_real temperature, top_p, min_p;
    text_list stops;
    const char *system, *prompt, *chat_template;
    uint32_t effort;
    optional_count think_budget;
    text_list files, images;
    uint32_t image_positions;
    const char *session, *prefix_dir, *draft, *json_schema;
    uint64_t prefix_dir_size;
    bool raw, no_speculation, no_learn;

    /* embed */
    struct {
        const char *prompt_name;
        uint32_t dimensions;
        bool lines;
    } embed;

    /* serve */
    struct {
        const char *host, *api_key, *client_tokens;
        optional_count port, queue;
        uint32_t parallel, idle_timeout, unload_after;
        optional_real keep_alive, log_every;
        uint64_t max_body;
        text_list model_ids, hosts, origins;
        bool parse_special;
    } serve;

    /* eval, tokenize and bench */
    const char *logits, *draft_logits, *routes, *chosen, *text, *against;
    uint32_t batch;
    bool request, warm;
    optional_count prefill, decode, depth;
} cli_args;

/* Stores a flag's value in `field`. On failure it returns what the value should have been. */
typedef const char *value_parser(const char *text, void *field);

typedef struct {
    const char *name;  /* NULL ends a table */
    const char *value; /* its name in help, such as "SIZE"; NULL if the flag takes none */
    value_parser *parse;
    size_t offset;    /* of its field in cli_args */
    const char *help; /* NULL hides the flag */
} cli_flag;

#define ARG(field) offsetof(cli_args, field)
#define MAX_FLAG_TABLES 7 /* the last is left for weir-mpi */

/* What a command's first operand is. */
typedef enum {
    MODEL_NONE,
    MODEL_PUBLISHED, /* a path, or the name of a checkpoint that is downloaded as published */
    MODEL_LOCAL,     /* a path, or the name of a downloaded model */
    MODEL_FETCHED,   /* or of one to download after asking; the command then takes --yes */
} model_use;

typedef struct {
    const char *name;
    const char *operands; /* as the usage line shows them */
    uint32_t min_operands, max_operands;
    model_use model;
    const char *summary;
    const char *example;
    const cli_flag *flags[MAX_FLAG_TABLES];
    weir_status (*run)(const cli_args *args, weir_error *err);
} cli_command;

/* Every command takes these. */
extern const cli_flag common_flags[];

/* The nth flag that `command` takes, or NULL after the last. */
const cli_flag *command_flag(const cli_command *command, size_t n);
/* NULL if it takes none of that name. */
const cli_flag *flag_named(const cli_command *command, const char *word, size_t length);

/* Parses the words after the command's name. Call args_free whatever the result. */
weir_status args_parse(const cli_command *command, int n_words, char **words, cli_args *args,
                       weir_error *err);
void args_free(cli_args *args);

/* The nth operand, or NULL. */
const char *args_operand(const cli_args *args, uint32_t n);

#endif
