/* A chat in which the model may read the clock. Each line of standard input is a message.
 *   cc tool_chat.c $(pkg-config --cflags --libs weir) -o tool_chat
 *   echo "What time is it?" | ./tool_chat MODEL
 * The conversation is kept as the JSON of a chat-completions request. A program whose tools take
 * arguments would build and read it with a JSON library. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): for open_memstream */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <weir.h>

enum { MAX_ROUNDS = 4 }; /* of replies to one message */

static const char request_start[] =
    "{\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"get_current_time\","
    " \"description\": \"Get the current date and time\","
    " \"parameters\": {\"type\": \"object\", \"properties\": {}}}}],"
    " \"messages\": [";

/* Text that grows as it is printed to. `data` and `length` are good after each fflush. */
typedef struct {
    FILE *stream;
    char *data;
    size_t length;
} text;

typedef struct {
    weir_tokenizer *tokenizer;
    weir_model *model;
    weir_context *context;
    weir_prefixes *prefixes; /* so that each turn computes only what is new */
    text request;            /* less its closing brackets */
    size_t n_asked;
    int failed;
    weir_error err;
} chat;

static void print_json_string(FILE *out, const char *string)
{
    fputc('"', out);
    for (const unsigned char *c = (const unsigned char *)string; *c; c++)
        fprintf(out, *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    fputc('"', out);
}

static void call_tool(const weir_event *call, FILE *results)
{
    static const char name[] = "get_current_time";
    char result[64] = "There is no such tool.";
    const time_t now = time(NULL);
    if (call->length == strlen(name) && !memcmp(call->text, name, call->length))
        strftime(result, sizeof result, "%A %Y-%m-%d %H:%M UTC", gmtime(&now));
    fprintf(stderr, "[tool: %s]\n", result);
    fprintf(results, ", {\"role\": \"tool\", \"tool_call_id\": \"%s\", \"content\": \"%s\"}",
            call->call_id, result);
}

static void on_event(void *results, const weir_event *event)
{
    if (event->type == WEIR_EVENT_CALL) call_tool(event, results);
    if (event->type == WEIR_EVENT_CONTENT) fwrite(event->text, 1, event->length, stdout);
    fflush(stdout);
}

static int on_token(void *reply, int32_t id) { return (int)weir_reply_push(reply, id, NULL); }

static weir_status make_prompt(chat *c, weir_prompt **prompt)
{
    fputs("]}", c->request.stream);
    fflush(c->request.stream);
    const weir_status status = weir_prompt_from_json(c->tokenizer, c->request.data,
                                                     c->request.length, NULL, prompt, &c->err);
    fseek(c->request.stream, -2, SEEK_CUR);
    return status;
}

static weir_status generate(chat *c, const weir_prompt *prompt, weir_constraint *constraint,
                            weir_reply *reply, weir_reply_result *result)
{
    const weir_sampling likeliest = {.size = sizeof likeliest};
    weir_reuse reuse = {.size = sizeof reuse, .prefixes = c->prefixes};
    weir_generate_options options = {.size = sizeof options,
                                     .sampling = &likeliest,
                                     .on_token = on_token,
                                     .user = reply,
                                     .reuse = &reuse,
                                     .constraint = constraint};
    options.stop_ids = weir_tokenizer_stop_ids(c->tokenizer, &options.n_stop_ids);
    size_t n_ids;
    const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
    weir_finish finish;
    const weir_status status = weir_generate(c->context, ids, n_ids, &options, &finish, &c->err);
    return status ? status : weir_reply_finish(reply, finish, result, &c->err);
}

/* Adds one reply to the conversation, and the results of its calls. True if it made any. */
static int reply_once(chat *c)
{
    text results = {0};
    if (!(results.stream = open_memstream(&results.data, &results.length))) abort();
    const weir_reply_options reading = {
        .size = sizeof reading, .on_event = on_event, .user = results.stream};
    weir_prompt *prompt = NULL;
    weir_constraint *constraint = NULL; /* enforces any tool_choice or strict tool in the request */
    weir_reply *reply = NULL;
    weir_reply_result result = {.size = sizeof result};
    c->failed = make_prompt(c, &prompt) ||
                weir_constraint_new(c->tokenizer, prompt, NULL, &constraint, &c->err) ||
                weir_reply_new(c->tokenizer, prompt, &reading, &reply, &c->err) ||
                generate(c, prompt, constraint, reply, &result);
    fclose(results.stream);
    if (!c->failed) fprintf(c->request.stream, ", %s%s", result.message, results.data);
    free(results.data);
    weir_reply_free(reply);
    weir_constraint_free(constraint);
    weir_prompt_free(prompt);
    return !c->failed && result.n_calls;
}

static void converse(chat *c)
{
    char *line = NULL;
    size_t capacity = 0;
    while (!c->failed && getline(&line, &capacity, stdin) > 0) {
        line[strcspn(line, "\r\n")] = '\0';
        fprintf(c->request.stream,
                "%s{\"role\": \"user\", \"content\": ", c->n_asked++ ? ", " : "");
        print_json_string(c->request.stream, line);
        fputc('}', c->request.stream);
        for (int round = 0; round < MAX_ROUNDS && reply_once(c); round++) continue;
        putchar('\n');
    }
    free(line);
}

int main(int argc, char **argv)
{
    if (argc != 2) return fputs("usage: tool_chat MODEL\n", stderr), 2;
    chat c = {0};
    if (!(c.request.stream = open_memstream(&c.request.data, &c.request.length))) abort();
    fputs(request_start, c.request.stream);
    c.failed = weir_tokenizer_open(argv[1], &c.tokenizer, &c.err) ||
               weir_model_open(argv[1], NULL, &c.model, &c.err) ||
               weir_context_new(c.model, &c.context, &c.err) ||
               weir_prefixes_new(c.model, NULL, &c.prefixes, &c.err);
    if (!c.failed) converse(&c);
    if (c.failed) fprintf(stderr, "%s\n", c.err.message);
    fclose(c.request.stream);
    free(c.request.data);
    weir_prefixes_free(c.prefixes);
    weir_context_free(c.context);
    weir_model_close(c.model);
    weir_tokenizer_close(c.tokenizer);
    return c.failed;
}
