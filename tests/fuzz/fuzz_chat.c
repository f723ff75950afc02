/* In each chat format: a request to render, and a reply whose events must be valid UTF-8 and add up
 * to its result. Parts: the format, perhaps a template, the request, how the reply
 * starts and ends, and the reply, in which bytes 1 to 8 and 14 to 21 stand for the markers. */
#include "fuzz/harness.h"
#include "support/replies.h"

/* Without a template, the format's own writer or stand-in writes the prompt. Loading costs
 * more than a request does, so the latest tokenizers are kept. */
static const weir_tokenizer *tokenizer_for(uint8_t mode, weir_span chat_template)
{
    static weir_tokenizer kept[WEIR_N_CHAT_FORMATS][2];
    weir_tokenizer *t = &kept[mode % WEIR_N_CHAT_FORMATS][chat_template.length > 0];
    const weir_chat_format *format = weir_chat_formats[mode % WEIR_N_CHAT_FORMATS];
    weir_buffer source = {0};
    for (size_t i = 0; i < chat_template.length; i++) /* it goes into JSON */
        weir_buffer_append(&source, chat_template.text[i] & 0x80 ? "?" : chat_template.text + i, 1);
    if (!source.length)
        weir_buffer_printf(&source, "%s <think></think>", weir_span_of(format->signatures[0]).text);
    if (!weir_span_equal(weir_span_of_buffer(&t->chat_template.source),
                         weir_span_of_buffer(&source))) {
        weir_tokenizer_unload(t);
        load_toy(t, format, source.data);
    }
    REQUIRE(chat_template.length || t->format == format);
    weir_buffer_free(&source);
    return t;
}

static void check_marks(const weir_prompt *prompt)
{
    size_t n_ids, n_marks;
    weir_prompt_ids(prompt, &n_ids);
    const size_t *marks = weir_prompt_marks(prompt, &n_marks);
    for (size_t i = 0; i < n_marks; i++)
        REQUIRE(marks[i] <= n_ids && (!i || marks[i - 1] < marks[i]));
}

static void check_reply(const weir_tokenizer *t, const weir_prompt *prompt, uint8_t mode,
                        weir_span text)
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
    if (prompt && mode % 4 == 3)
        read_reply_to(t, prompt, &ids, setting, &outcome);
    else
        read_reply(t, &ids, setting, &outcome);
    weir_buffer_free(&ids);
    weir_buffer_free(&outcome);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span input = {(const char *)data, size};
    const uint8_t format = next_mode(&input);
    const weir_tokenizer *t = tokenizer_for(format, next_part(&input));
    const weir_span request = next_part(&input);
    const weir_chat_options options = {.size = sizeof options, .date = "2025-01-31"};
    weir_prompt *prompt;
    weir_error err;
    accepted(weir_prompt_from_json(t, request.text, request.length, &options, &prompt, &err), &err);
    if (prompt) check_marks(prompt);
    const uint8_t mode = next_mode(&input);
    check_reply(t, prompt, mode, input);
    weir_prompt_free(prompt);
    return 0;
}
