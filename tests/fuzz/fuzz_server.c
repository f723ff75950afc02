/* In each of the server's dialects: a body to translate and render, and then a reply to write, all
 * of whose events must be JSON. Parts: the dialect, the body, and the reply, in which a byte below
 * 5 starts an event of that type. The body also stands in for the headers that the guards read. */
#include "fuzz/harness.h"
#include "server/body.h"
#include "server/dialect.h"
#include "server/embedding_body.h"
#include "server/guard.h"
#include "server/prompting.h"
#include "support/rig.h"
#include "support/texts.h"

/* It is as large as a request's can be, so that it never asks a model for more. */
static memory_charge toy_charge(bool takes_images)
{
    static weir_tokenizer tokenizer;
    static service s = {
        .tokenizer = &tokenizer, .info.vocab_size = 300, .shares.most_bytes = 64 << 20};
    static rig *disk;
    if (!disk) {
        load_toy(&tokenizer, &weir_chat_k3, "");
        disk = rig_with_model(rig_k3);
        s.model = rig_open(disk, (weir_options){.n_threads = 1});
    }
    s.takes_images = takes_images;
    return (memory_charge){.service = &s, .bytes = s.shares.most_bytes};
}

static void check_guards(const char *header)
{
    static const char *const names[] = {"box.example", "https://page.example/"};
    const server_options options = {.host = "127.0.0.1",
                                    .api_key = "key",
                                    .hosts = names,
                                    .n_hosts = 1,
                                    .origins = names + 1,
                                    .n_origins = 1};
    api_fault fault = {0};
    guard_key(&options, header, header, &fault);
    REQUIRE(fault.status || strstr(header, "key"));
    guard_host(&options, header, &fault);
    guard_origin(&options, header, "localhost", &fault);
}

static void check_json(weir_span text)
{
    json_t *value = json_loadb(text.text, text.length, JSON_ALLOW_NUL, NULL);
    REQUIRE(json_is_object(value));
    json_decref(value);
}

static void check_reply(const api_dialect *dialect, const api_request *r, weir_span script,
                        uint8_t mode)
{
    transcript t = {.dialect = dialect, .request = r, .model = "toy", .stop = "stop"};
    t.ending = (reply_ending)(mode / 8 % (ENDED_CONTEXT + 1));
    transcript_begin(&t);
    for (size_t at = 0, end; at < script.length && !r->fault.status; at = end) {
        for (end = at + 1; end < script.length && script.text[end] >= 5;) end++;
        const weir_event event = {.type = r->raw ? WEIR_EVENT_CONTENT : (uint8_t)script.text[at],
                                  .call_id = "call",
                                  .text = script.text + at + 1,
                                  .length = end - at - 1};
        json_t *text = json_stringn(event.text, event.length);
        if (text && event.length) transcript_add(&t, &event, NULL);
        json_decref(text);
        if (script.text[at] == 4) transcript_keep_alive(&t);
    }
    transcript_end(&t, r->fault.status ? &r->fault : NULL);
    REQUIRE(!t.out.failed);
    weir_span out = {t.out.data, t.out.length}, line;
    if (!r->streams) check_json(out);
    while (r->streams && weir_span_cut(&out, "\n", &line))
        if (weir_span_take(&line, "data: ") && !weir_span_is(line, "[DONE]")) check_json(line);
    transcript_free(&t);
}

/* A glance must not find what parsing does not. */
static void check_glance(byte_buffer *body, const json_t *parsed)
{
    json_t *model = body_glance(body, "model");
    REQUIRE(!model || !parsed || json_object_get(parsed, "model"));
    json_decref(model);
}

/* `file` stands in for the clients' vocabulary. */
static void check_embeddings(json_t *body, weir_span file)
{
    client_tokens tokens = {0};
    byte_buffer text = {0}, out = {0};
    embedding_request e = {.request.body = json_incref(body)};
    bytes_add(&text, file.text, file.length);
    if (client_tokens_read(&tokens, "file", &text, &(weir_error){0})) client_tokens_free(&tokens);
    embedding_read(&e, &tokens, 5);
    if (!e.request.fault.status) embedding_allocate(&e, &tokens);
    for (size_t i = 0; !e.request.fault.status && i <= e.n_inputs; i++)
        embedding_write(&e, i, "toy", &out);
    if (out.length) check_json((weir_span){out.data, out.length});
    embedding_free(&e);
    client_tokens_free(&tokens);
    bytes_free(&text);
    bytes_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const api_dialect *const dialects[] = {&chat_dialect, &completions_dialect,
                                                  &responses_dialect, &messages_dialect};
    weir_span input = {(const char *)data, size};
    const uint8_t mode = next_mode(&input);
    const api_dialect *dialect = dialects[mode % 4];
    const weir_span text = next_part(&input);
    byte_buffer body = {0};
    api_request r = {0};
    request_prompt prompt = {0};
    memory_charge charge = toy_charge(!(mode & 4));
    bytes_add(&body, text.text, text.length);
    check_guards(body.data ? body.data : "");
    body_survey(&body, &r.fault);
    r.body = body_parse(&body, &r.fault);
    check_glance(&body, r.body);
    if (r.body) check_embeddings(r.body, input);
    if (!r.fault.status) dialect->read(&r);
    if (!r.fault.status) prompt_write(&prompt, &charge, &r);
    REQUIRE(!r.fault.status || (r.fault.status < 500 && r.fault.message[0]));
    check_reply(dialect, &r, input, mode);
    prompt_free(&prompt);
    request_free(&r);
    bytes_free(&body);
    return 0;
}
