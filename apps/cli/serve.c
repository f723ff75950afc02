/* `weir serve`: its flags, and its models. apps/server does the work, if it was built. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "common/folders.h"
#include "common/messages.h"
#include "common/output.h"
#include "common/system.h"
#include "load.h"
#include "progress.h"
#include "resolve.h"
#include "server/server.h"
#include "template.h"
#include "values.h"

enum { MOST_PARALLEL = 256, MOST_QUEUED = 4096, MOST_BODY_BYTES = 256 << 20 };
enum { IDLE_MODEL_SECONDS = 1800 };

static const char *parse_seconds(const char *text, void *field)
{
    const optional_real *seconds = field;
    return parse_temperature(text, field) || seconds->value <= 0 ? "expected seconds, above 0"
                                                                 : NULL;
}

static const char *parse_word(const char *text, void *field)
{
    return *text ? parse_text(text, field) : "it cannot be empty";
}

static const char *parse_words(const char *text, void *field)
{
    return *text ? parse_stop(text, field) : "it cannot be empty";
}

static const cli_flag serve_flags[] = {
    {"--host", "ADDRESS", parse_word, ARG(serve.host), "where to listen (127.0.0.1)"},
    {"--port", "N", parse_optional_count, ARG(serve.port), "the port (8000); 0 takes a free one"},
    {"--api-key", "KEY", parse_word, ARG(serve.api_key), "ask for this key (or set WEIR_API_KEY)"},
    {"--model-id", "ID", parse_words, ARG(serve.model_ids), "a model's name; repeat it for each"},
    {"--unload-after", "SECONDS", parse_count, ARG(serve.unload_after),
     "unload an idle model (1800, if several)"},
    {"--allow-host", "NAME", parse_words, ARG(serve.hosts), "answer to this name too; repeatable"},
    {"--allow-origin", "URL", parse_words, ARG(serve.origins), "let its pages in; repeatable"},
    {"--parallel", "N", parse_count, ARG(serve.parallel), "requests answered at once (8)"},
    {"--queue", "N", parse_optional_count, ARG(serve.queue), "requests that may wait (64)"},
    {"--max-body", "SIZE", parse_size, ARG(serve.max_body), "the largest request (32M)"},
    {"--idle-timeout", "SECONDS", parse_count, ARG(serve.idle_timeout),
     "close a silent connection (60)"},
    {"--keep-alive", "SECONDS", parse_seconds, ARG(serve.keep_alive),
     "the longest silence in a reply (3)"},
    {"--log-every", "SECONDS", parse_seconds, ARG(serve.log_every),
     "log each request's progress (30)"},
    {"--client-tokens", "FILE", parse_path, ARG(serve.client_tokens),
     "a .tiktoken file, to embed token ids"},
    {"--think", "off|low|medium|high|max", parse_effort, ARG(effort),
     "effort, if a request names none"},
    {"--image-positions", "N", parse_count, ARG(image_positions), "shrink images to N positions"},
    {"--prefix-dir", "DIR", parse_path, ARG(prefix_dir), "keep snapshots of prompts in DIR"},
    {"--prefix-dir-size", "SIZE", parse_size, ARG(prefix_dir_size), "the most to keep there (16G)"},
    {"--parse-special", NULL, parse_switch, ARG(serve.parse_special),
     "let raw prompts spell control tokens"},
    {"--draft", "MODEL", parse_text, ARG(draft), "a smaller model that drafts tokens"},
    {"--no-speculation", NULL, parse_switch, ARG(no_speculation), "write one token at a time"},
    {"--no-learn", NULL, parse_switch, ARG(no_learn), "keep no counts of the experts used"},
    {0},
};

#ifdef WEIR_HAVE_SERVER

static uint64_t count_or(optional_count count, uint64_t otherwise)
{
    return count.given ? count.value : otherwise;
}

static weir_status read_options(const cli_args *args, server_options *options, weir_error *err)
{
    const uint64_t port = count_or(args->serve.port, 8000);
    const char *key = args->serve.api_key ? args->serve.api_key : getenv("WEIR_API_KEY");
    *options = (server_options){
        .budget_bytes = args->budget,
        .unload_seconds = args->serve.unload_after || args->operands.count == 1
                              ? args->serve.unload_after
                              : IDLE_MODEL_SECONDS,
        .client_tokens = args->serve.client_tokens,
        .host = args->serve.host ? args->serve.host : "127.0.0.1",
        .port = (uint16_t)port,
        .api_key = key && *key ? key : NULL,
        .hosts = args->serve.hosts.items,
        .n_hosts = args->serve.hosts.count,
        .origins = args->serve.origins.items,
        .n_origins = args->serve.origins.count,
        .n_parallel = args->serve.parallel ? args->serve.parallel : 8,
        .n_queued = (uint32_t)count_or(args->serve.queue, 64),
        .max_body_bytes = args->serve.max_body ? args->serve.max_body : 32 << 20,
        .idle_seconds = args->serve.idle_timeout ? args->serve.idle_timeout : 60,
        .keep_alive_seconds = args->serve.keep_alive.given ? args->serve.keep_alive.value : 3,
        .progress_seconds = args->serve.log_every.given ? args->serve.log_every.value : 30,
        .image_positions = args->image_positions,
        .effort = args->effort,
        .no_speculation = args->no_speculation,
        .parses_special = args->serve.parse_special,
        .log = notice_log,
        .is_quiet = args->quiet,
    };
    /* Or the server would take its own silence for the client's. */
    if (options->keep_alive_seconds > options->idle_seconds / 2.0)
        options->keep_alive_seconds = options->idle_seconds / 2.0;
    if (args->operands.count > SERVER_MAX_MODELS)
        return fail_usage(err, "a server has at most %d models", SERVER_MAX_MODELS);
    if (args->operands.count > 1 && args->serve.model_ids.count > args->operands.count)
        return fail_usage(err, "there are more of --model-id than models");
    if (port > UINT16_MAX) return fail_usage(err, "--port is at most %d", UINT16_MAX);
    if (options->n_parallel > MOST_PARALLEL)
        return fail_usage(err, "--parallel is at most %d", MOST_PARALLEL);
    if (options->n_queued > MOST_QUEUED)
        return fail_usage(err, "--queue is at most %d", MOST_QUEUED);
    if (options->max_body_bytes > MOST_BODY_BYTES)
        return fail_usage(err, "--max-body is at most %dM", MOST_BODY_BYTES >> 20);
    return WEIR_OK;
}

/* The name that the user typed, or the last part of the path. A malloc'd string, or NULL. */
static char *name_model(const cli_args *args, uint32_t nth, const char *path)
{
    const char *typed = nth ? args_operand(args, nth) : args->model_name;
    const text_list *ids = &args->serve.model_ids;
    if (nth < ids->count)
        return strdup(ids->items[args->operands.count == 1 ? ids->count - 1 : nth]);
    if (typed && strcmp(typed, path)) return strdup(typed);
    size_t end = strlen(path);
    while (end > 1 && is_separator(path[end - 1])) end--;
    size_t start = end;
    while (start && !is_separator(path[start - 1])) start--;
    if (end - start > 5 &&
        (!strncmp(path + end - 5, ".weir", 5) || !strncmp(path + end - 5, ".gguf", 5)))
        end -= 5;
    return strndup(path + start, end - start);
}

static void announce(const server *s)
{
    printf("%s\n", server_url(s));
    flush_stdout();
}

/* What the server's models point to. */
typedef struct {
    server_model models[SERVER_MAX_MODELS];
    struct {
        char *id, *path, *prefix_folder;
    } owned[SERVER_MAX_MODELS];
    char *usage_folder;
    byte_buffer chat_template;
} model_list;

/* The first model has the flags that can suit only one, and the prefix folder itself. */
static weir_status add_model(const cli_args *args, uint32_t nth, model_list *list, weir_error *err)
{
    server_model *m = &list->models[nth];
    const weir_status status = nth ? model_resolve(args, args_operand(args, nth), MODEL_FETCHED,
                                                   &list->owned[nth].path, err)
                                   : WEIR_OK;
    if (status) return status;
    m->path = nth ? list->owned[nth].path : args_operand(args, 0);
    if (!(m->id = list->owned[nth].id = name_model(args, nth, m->path))) return fail_memory(err);
    m->options = model_options(args);
    m->options.usage_folder = list->usage_folder;
    m->tokenizer.size = sizeof m->tokenizer;
    m->prefixes = (weir_prefix_options){.size = sizeof m->prefixes,
                                        .folder = args->prefix_dir,
                                        .folder_bytes = args->prefix_dir_size};
    if (!nth) {
        m->tokenizer.chat_template = list->chat_template.data;
        m->tokenizer.chat_template_length = (uint32_t)list->chat_template.length;
        return WEIR_OK;
    }
    m->options.draft = NULL;
    m->options.cluster = NULL;
    m->options.n_mirrors = m->options.active_experts = 0;
    m->options.cache_bytes = 0;
    if (!args->prefix_dir) return WEIR_OK;
    m->prefixes.folder = list->owned[nth].prefix_folder =
        format_new("%s/model-%u", args->prefix_dir, nth + 1);
    return m->prefixes.folder ? WEIR_OK : fail_memory(err);
}

static weir_status load_and_run(const cli_args *args, const server_options *options,
                                weir_error *err)
{
    server *s;
    weir_status status = server_open(options, &s, err);
    if (status) return status;
    progress_bar bar;
    status = server_load(s, progress_start(&bar, "loading", PROGRESS_BYTES, args), err);
    progress_end(&bar);
    if (!status && !args->quiet)
        notice("the chat page is at %s, and the API under %s/v1", server_url(s), server_url(s));
    if (!status) status = server_run(s, announce, err);
    server_close(s);
    return status;
}

static weir_status serve(const cli_args *args, weir_error *err)
{
    server_options options;
    model_list list = {.usage_folder = args->no_learn ? NULL : usage_folder()};
    weir_status status = read_options(args, &options, err);
    if (!status) status = template_read(args, &list.chat_template, err);
    options.models = list.models;
    while (!status && options.n_models < args->operands.count)
        status = add_model(args, options.n_models++, &list, err);
    if (!status) status = load_and_run(args, &options, err);
    for (uint32_t i = 0; i < options.n_models; i++) {
        free(list.owned[i].id);
        free(list.owned[i].path);
        free(list.owned[i].prefix_folder);
    }
    free(list.usage_folder);
    bytes_free(&list.chat_template);
    return status;
}

#else

static weir_status serve(const cli_args *args, weir_error *err)
{
    (void)args;
    return fail(err, WEIR_E_UNSUPPORTED,
                "this weir was built without its server; install libmicrohttpd-dev and "
                "libjansson-dev (Homebrew: libmicrohttpd and jansson), or run 'make features', and "
                "then 'make'");
}

#endif

const cli_command serve_command = {
    .name = "serve",
    .operands = "MODEL...",
    .min_operands = 1,
    .max_operands = UINT32_MAX,
    .model = MODEL_FETCHED,
    .summary = "Serve OpenAI's and Anthropic's APIs, and a chat page",
    .example = "weir serve granite.weir --port 8000 --prefix-dir snapshots",
    .flags = {serve_flags, template_flags, model_flags},
    .run = serve,
};
