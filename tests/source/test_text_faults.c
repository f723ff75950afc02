/* Fails every allocation and read on the way from a folder's tokenizer files to a prompt and a
 * reply. An optional file that cannot be read must not pass for a missing one. */
#include <errno.h>
#include <string.h>

#include "base/crc32c.h"
#include "source/folder.h"
#include "support/fault_alloc.h"
#include "support/fault_io.h"
#include "support/memory_io.h"
#include "support/texts.h"

static const char request[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": \"aab e\\u0301 12\"}, {\"role\": "
    "\"assistant\", \"tool_calls\": [{\"id\": \"c\", \"function\": {\"name\": \"f\", "
    "\"arguments\": \"{\\\"k\\\": [1.5]}\"}}]}, {\"role\": \"tool\", \"tool_call_id\": \"c\", "
    "\"content\": \"x\"}], \"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"f\"}}]}";

typedef struct {
    memory_io disk;
    fault_io faults;
    weir_buffer reply; /* int32_t */
} bench;

static weir_status read_small_file(const void *folder, const char *name, weir_buffer *contents,
                                   weir_error *err)
{
    return weir_folder_read(folder, name, contents, err);
}

static weir_status load(bench *b, weir_tokenizer *t, weir_error *err)
{
    weir_folder *folder;
    *t = (weir_tokenizer){0};
    weir_status st = weir_folder_open(&b->faults.io, "toy", &folder, err);
    if (!st)
        st = weir_tokenizer_load(t, &(weir_text_files){read_small_file, folder, .location = "toy"},
                                 err);
    weir_folder_close(folder);
    return st;
}

/* `sum` becomes a checksum of all that came out. */
static weir_status converse(bench *b, uint32_t *sum, weir_error *err)
{
    const weir_chat_options options = {.size = sizeof options, .date = "2025-01-31"};
    weir_reply_result result = {.size = sizeof result};
    weir_tokenizer t;
    weir_prompt *prompt = NULL;
    weir_reply *reply = NULL;
    char *text = NULL;
    size_t n_ids = 0, length;
    weir_status st = load(b, &t, err);
    if (!st) st = weir_prompt_from_json(&t, request, strlen(request), &options, &prompt, err);
    const int32_t *ids = st ? NULL : weir_prompt_ids(prompt, &n_ids);
    if (!st) st = weir_detokenize(&t, ids, n_ids, &text, &length, err);
    if (!st) st = weir_reply_new(&t, prompt, NULL, &reply, err);
    for (size_t i = 0; !st && i < b->reply.length / sizeof *ids; i++)
        st = weir_reply_push(reply, ((const int32_t *)(void *)b->reply.data)[i], err);
    if (!st) st = weir_reply_finish(reply, WEIR_FINISH_STOP, &result, err);
    if (!st) {
        assert_int_equal(result.n_calls, 1);
        *sum = weir_crc32c(weir_crc32c(0, ids, n_ids * sizeof *ids), text, length);
        *sum = weir_crc32c(*sum, result.message, strlen(result.message));
        *sum = weir_crc32c(*sum, t.stop_ids, t.n_stop_ids * sizeof *ids);
    }
    weir_free(text);
    weir_reply_free(reply);
    weir_prompt_free(prompt);
    weir_tokenizer_unload(&t);
    return st;
}

static void sweep(bench *b, fault_trigger *trigger, weir_status expected)
{
    uint32_t want = 0, got = 0;
    weir_error err;
    int n_refused = 0;
    if (converse(b, &want, &err)) fail_msg("%s", err.message);
    for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, trigger);) {
        const weir_status st = converse(b, &got, &err);
        if (st ? st != expected || err.status != st : got != want)
            fail_msg("run %ld: status %d: %s", sweep.n_runs, st, st ? err.message : "other text");
        n_refused += st != WEIR_OK;
    }
    assert_true(n_refused > 10);
}

/* Ends the text with the format's markers, stores it and frees it. */
static void put_with_markers(bench *b, const char *path, weir_buffer *text,
                             const weir_chat_format *format, bool as_list)
{
    for (int i = 0; i < WEIR_MAX_MARKERS && format->markers[i]; i++) {
        weir_buffer_append_text(text, i ? "," : "");
        if (!as_list) weir_buffer_printf(text, "\"%d\":", 300 + i);
        weir_buffer_printf(text, "{\"id\": %d, \"content\": \"%s\", \"special\": true}", 300 + i,
                           format->markers[i]);
    }
    weir_buffer_append_text(text, as_list ? "]}" : "}}");
    memory_io_put(&b->disk, path, text->data, text->length);
    weir_buffer_free(text);
}

static void put_ranks(bench *b, const weir_chat_format *format)
{
    weir_buffer text = {0};
    write_toy_ranks(&text);
    memory_io_put(&b->disk, "toy/tiktoken.model", text.data, text.length);
    weir_buffer_truncate(&text, 0);
    weir_buffer_append_text(&text, "{\"added_tokens_decoder\": {");
    put_with_markers(b, "toy/tokenizer_config.json", &text, format, false);
}

static void put_tokenizer_json(bench *b, const weir_chat_format *format)
{
    weir_buffer text = {0};
    weir_buffer_append_text(&text, "\xef\xbb\xbf{\"normalizer\": {\"type\": \"NFC\"}, "
                                   "\"pre_tokenizer\": {\"type\": \"ByteLevel\", "
                                   "\"add_prefix_space\": false}, \"decoder\": {\"type\": "
                                   "\"ByteLevel\"}, \"model\": {\"type\": \"BPE\", \"merges\": "
                                   "[\"a b\"], \"vocab\": {\"ab\": 256");
    for (int byte = 0, next = 256; byte < 256; byte++) {
        const bool visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
        weir_buffer_printf(&text, ", \"\\u%04x\": %d", visible ? byte : next++, byte);
    }
    weir_buffer_append_text(&text, "}}, \"added_tokens\": [");
    put_with_markers(b, "toy/tokenizer.json", &text, format, true);
}

static void check_format(const weir_chat_format *format,
                         void (*put)(bench *b, const weir_chat_format *format), const char *reply)
{
    fault_trigger *allocations = fault_alloc_trigger();
    bench b = {0};
    memory_io_init(&b.disk);
    fault_io_init(&b.faults, &b.disk.io);
    b.disk.io.make_folder(&b.disk.io, "toy", false);
    put(&b, format);
    memory_io_print(&b.disk, "toy/generation_config.json", "{\"eos_token_id\": 7}");
    memory_io_print(&b.disk, "toy/chat_template.jinja", "%s\r\n",
                    format->signatures[0] ? format->signatures[0] : "");
    weir_tokenizer t;
    weir_error err;
    if (load(&b, &t, &err)) fail_msg("%s", err.message);
    encode_shown(&t, reply, &b.reply);
    weir_tokenizer_unload(&t);

    sweep(&b, allocations, WEIR_E_MEMORY);
    b.faults.failing = FAULT_ANY;
    b.faults.code = EIO;
    sweep(&b, &b.faults.trigger, WEIR_E_IO);
    weir_buffer_free(&b.reply);
    memory_io_free(&b.disk);
}

static void kimi_survives_every_fault(void **state)
{
    (void)state;
    check_format(&weir_chat_k3, put_ranks,
                 "t«<|close|>»think«<|sep|>»«<|open|>»tools«<|sep|>»«<|open|>»call tool=\"f\""
                 "«<|sep|>»«<|open|>»argument key=\"k\" type=\"object\"«<|sep|>»{\"a\": 1}"
                 "«<|close|>»argument«<|sep|>»«<|close|>»call«<|sep|>»");
    check_format(&weir_chat_k2, put_ranks,
                 "«</think>»c«<|tool_calls_section_begin|>»«<|tool_call_begin|>»functions.f:0"
                 "«<|tool_call_argument_begin|>»{}«<|tool_call_end|>»");
}

static void granite_survives_every_fault(void **state)
{
    (void)state;
    check_format(&weir_chat_granite, put_tokenizer_json,
                 "c«<|tool_call|>»[{\"name\": \"f\", \"arguments\": {\"k\": 1}}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kimi_survives_every_fault),
        cmocka_unit_test(granite_survives_every_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
