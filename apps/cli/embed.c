/* `weir embed` */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "common/messages.h"
#include "common/output.h"
#include "input.h"
#include "load.h"
#include "progress.h"
#include "results.h"
#include "values.h"

enum { TEXTS_AT_ONCE = 1024 };

static const cli_flag embed_flags[] = {
    {"--file", "F", parse_text, ARG(file), "read the text from F"},
    {"--lines", NULL, parse_switch, ARG(embed.lines), "each line of the input is a text"},
    {"--prompt-name", "NAME", parse_text, ARG(embed.prompt_name), "the model's own, such as query"},
    {"--dimensions", "N", parse_count, ARG(embed.dimensions), "keep only the first N"},
    {0},
};

static void add_text(byte_buffer *inputs, const char *text, size_t length)
{
    const weir_embed_input input = {
        .size = sizeof input, .text = length ? text : "", .length = length};
    bytes_add(inputs, &input, sizeof input);
}

static void add_texts(byte_buffer *inputs, const char *text, size_t length, bool by_lines)
{
    for (const char *end; by_lines && (end = memchr(text, '\n', length)); text = end + 1) {
        add_text(inputs, text, (size_t)(end - text));
        length -= (size_t)(end + 1 - text);
    }
    add_text(inputs, text, length);
}

/* `inputs` are weir_embed_input, and point into the operands or into `file`. */
static weir_status gather(const cli_args *args, byte_buffer *file, byte_buffer *inputs,
                          weir_error *err)
{
    const char *operand = input_operand(args);
    if (!operand == !args->file)
        return fail_usage(err,
                          "give the text in one way: after the model, in --file, or in a pipe");
    if (args->file || (!strcmp(operand, "-") && args->operands.count <= 2)) {
        const char *path = args->file ? args->file : operand;
        const weir_status status = read_text(path, file, err);
        if (status) return status;
        while (file->length && isspace((unsigned char)file->data[file->length - 1])) file->length--;
        if (!file->length) return fail(err, WEIR_E_CORRUPT, "%s is empty", input_name(path));
        add_texts(inputs, file->data, file->length, args->embed.lines);
    } else {
        for (uint32_t n = 1; (operand = args_operand(args, n)); n++)
            add_texts(inputs, operand, strlen(operand), args->embed.lines);
    }
    return inputs->failed ? fail_memory(err) : WEIR_OK;
}

static void print_vector(const float *vector, uint32_t n_dimensions, bool json, bool is_first)
{
    if (json) fputs(is_first ? "{\"embeddings\": [[" : ",\n[", stdout);
    for (uint32_t i = 0; i < n_dimensions; i++)
        printf("%s%.9g", !i ? "" : json ? ", " : " ", (double)vector[i]);
    putchar(json ? ']' : '\n');
}

static void sum_up(const cli_args *args, const weir_embed_input *inputs, size_t n_inputs,
                   uint32_t max_tokens)
{
    size_t n_tokens = 0, n_truncated = 0;
    for (size_t i = 0; i < n_inputs; i++) {
        n_tokens += inputs[i].n_tokens;
        n_truncated += inputs[i].is_truncated;
    }
    if (args->json) printf("], \"tokens\": %zu, \"truncated\": %zu}\n", n_tokens, n_truncated);
    if (n_truncated)
        notice("%zu of %zu texts ran past this model's %u tokens, and the rest of each was left "
               "out; split long texts into passages",
               n_truncated, n_inputs, max_tokens);
}

static weir_status print_vectors(const cli_args *args, weir_embedder *embedder,
                                 weir_embed_input *inputs, size_t n_inputs, weir_error *err)
{
    weir_embedder_info info = {.size = sizeof info};
    weir_embedder_get_info(embedder, &info);
    if (!info.has_pooling && !args->quiet)
        notice("this model has no modules.json to say how to pool, so a vector is its %s, at "
               "length 1",
               info.is_encoder ? "mean state" : "last token's state");
    float *vectors = malloc(sizeof *vectors * TEXTS_AT_ONCE * info.n_dimensions);
    if (!vectors) return fail_memory(err);
    progress_bar bar;
    const weir_embed_options options = {
        .size = sizeof options,
        .n_dimensions = args->embed.dimensions ? args->embed.dimensions : info.n_dimensions,
        .prompt_name = args->embed.prompt_name,
        .progress = progress_start(&bar, "embedding", PROGRESS_TEXTS, args)};
    bar.whole = n_inputs;
    weir_status status = WEIR_OK;
    for (size_t first = 0; !status && first < n_inputs && flush_stdout(); first += TEXTS_AT_ONCE) {
        const size_t n = n_inputs - first < TEXTS_AT_ONCE ? n_inputs - first : TEXTS_AT_ONCE;
        bar.base = first;
        status = weir_embed(embedder, inputs + first, n, &options, vectors, err);
        if (first + n == n_inputs) progress_end(&bar);
        for (size_t i = 0; !status && i < n; i++)
            print_vector(vectors + i * options.n_dimensions, options.n_dimensions, args->json,
                         first + i == 0);
    }
    progress_end(&bar);
    if (!status) sum_up(args, inputs, n_inputs, info.max_tokens);
    free(vectors);
    return status;
}

static weir_status embed(const cli_args *args, weir_error *err)
{
    byte_buffer file = {0}, inputs = {0};
    weir_embedder *embedder = NULL;
    weir_status status = gather(args, &file, &inputs, err);
    if (!status) {
        progress_bar bar;
        weir_options options = model_options(args);
        options.progress = progress_start(&bar, "loading", PROGRESS_BYTES, args);
        status = weir_embedder_open(args_operand(args, 0), &options, &embedder, err);
        progress_end(&bar);
    }
    if (!status)
        status = print_vectors(args, embedder, (void *)inputs.data,
                               inputs.length / sizeof(weir_embed_input), err);
    weir_embedder_close(embedder);
    bytes_free(&inputs);
    bytes_free(&file);
    return status;
}

const cli_command embed_command = {
    .name = "embed",
    .operands = "MODEL [TEXT...|-]",
    .min_operands = 1,
    .max_operands = UINT32_MAX,
    .model = MODEL_FETCHED,
    .summary = "Print a vector for each text, for search",
    .example = "weir embed sentence-transformers/all-MiniLM-L6-v2 \"A weir is a low dam.\" --json",
    .flags = {embed_flags, model_flags, result_flags},
    .run = embed,
};
