/* In each chat format: a request to render, and a reply whose events must be valid UTF-8 and add up
 * to its result. Parts: the format, the request, how the reply starts and ends, and the reply, in
 * which bytes 1 to 8 and 14 to 17 stand for the format's markers. */
#include "fuzz/harness.h"
#include "support/replies.h"

static const weir_tokenizer *tokenizer_for(uint8_t mode)
{
    static const weir_chat_format *const formats[] = {
        &weir_chat_k3, &weir_chat_k2, &weir_chat_granite, &weir_chat_chatml, &weir_chat_llama3};
    static weir_tokenizer tokenizers[WEIR_COUNT(formats)];
    const size_t i = mode % WEIR_COUNT(formats);
    const char *signature = formats[i]->signatures[0];
    if (!tokenizers[i].format) load_toy(&tokenizers[i], formats[i], signature ? signature : "");
    REQUIRE(tokenizers[i].format == formats[i]);
    return &tokenizers[i];
}

static void check_reply(const weir_tokenizer *t, uint8_t mode, weir_span text)
{
    static const char *const stops[] = {"ab", "\n\n", "水", NULL};
    weir_buffer ids = {0}, outcome = {0};
    for (size_t i = 0; i < text.length; i++) {
        const int byte = (uint8_t)text.text[i], marker = byte < '\t' ? byte - 1 : byte - 6;
        const bool is_marker = byte && (byte < '\t' || byte > '\r') && marker < WEIR_MAX_MARKERS &&
                               t->marker_ids[marker] != WEIR_NO_TOKEN;
        weir_buffer_append(&ids, &(int32_t){is_marker ? t->marker_ids[marker] : byte}, 4);
    }
    const reply_setting setting = {.start = mode % 4 % 3,
                                   .finish = mode & 4 ? WEIR_FINISH_LENGTH : WEIR_FINISH_STOP,
                                   .stops = mode & 8 ? stops : NULL};
    read_reply(t, &ids, setting, &outcome);
    weir_buffer_free(&ids);
    weir_buffer_free(&outcome);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span input = {(const char *)data, size};
    const weir_tokenizer *t = tokenizer_for(next_mode(&input));
    const weir_span request = next_part(&input);
    const weir_chat_options options = {.size = sizeof options, .date = "2025-01-31"};
    weir_prompt *prompt;
    weir_error err;
    accepted(weir_prompt_from_json(t, request.text, request.length, &options, &prompt, &err), &err);
    weir_prompt_free(prompt);
    const uint8_t mode = next_mode(&input);
    check_reply(t, mode, input);
    return 0;
}
