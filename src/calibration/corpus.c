#include "calibration/corpus.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "chat/writer.h"

/* One window in so many is text as the reply in a chat, or a chat with tools. */
enum { REPLY_PERIOD = 4, TOOLS_PERIOD = 12 };

typedef struct {
    const int32_t *ids;
    size_t count;
} id_span;

/* A tokenizer may have tokens that the embedding lacks. */
static id_span known_ids(weir_buffer *buffer, uint32_t vocab_size)
{
    int32_t *ids = (void *)buffer->data;
    size_t n = 0;
    for (size_t i = 0; i < buffer->length / sizeof *ids; i++)
        if ((uint32_t)ids[i] < vocab_size) ids[n++] = ids[i];
    return (id_span){ids, n};
}

/* Replaces `ids`, with none if there is no template or it cannot write this request. */
static weir_status write_chat(const weir_tokenizer *tokenizer, weir_span json, weir_buffer *ids,
                              weir_error *err)
{
    weir_prompt *prompt = calloc(1, sizeof *prompt);
    if (!prompt) return weir_fail_memory(err);
    weir_request request = {.options = {.date = "2025-01-31", .effort = WEIR_EFFORT_OFF}};
    weir_status st = weir_request_read_json(&request, json, NULL);
    if (!st) st = weir_write_prompt(tokenizer, &request, prompt, NULL);
    weir_request_free(&request);
    if (st) weir_buffer_truncate(&prompt->ids, 0);
    weir_buffer_free(ids);
    *ids = prompt->ids;
    prompt->ids = (weir_buffer){0};
    weir_prompt_free(prompt);
    return st == WEIR_E_MEMORY ? weir_fail_memory(err) : WEIR_OK;
}

/* Returns how many of the body's tokens the window has taken. */
static size_t add_window(weir_corpus *corpus, id_span opening, id_span body, size_t length)
{
    const uint32_t first = weir_corpus_tokens(corpus);
    const size_t n = WEIR_MIN(length - opening.count, body.count);
    memcpy(corpus->ids + first, opening.ids, opening.count * sizeof *corpus->ids);
    memcpy(corpus->ids + first + opening.count, body.ids, n * sizeof *corpus->ids);
    corpus->starts[++corpus->n_windows] = first + (uint32_t)(opening.count + n);
    return n;
}

/* No text has the tokens with which a template offers tools and writes their calls. */
static weir_status deal_chats(weir_corpus *corpus, const weir_tokenizer *tokenizer, weir_span chats,
                              weir_buffer *chat, weir_corpus_limits limits, weir_error *err)
{
    const uint32_t most = (limits.most_windows + TOOLS_PERIOD / 3) / TOOLS_PERIOD;
    for (const char *end;
         corpus->n_windows < most && (end = memchr(chats.text, '\n', chats.length));) {
        const size_t length = (size_t)(end + 1 - chats.text);
        const weir_status st = write_chat(tokenizer, (weir_span){chats.text, length}, chat, err);
        if (st) return st;
        const id_span ids = known_ids(chat, limits.vocab_size);
        if (ids.count) add_window(corpus, (id_span){ids.ids, 0}, ids, limits.window_tokens);
        chats = (weir_span){end + 1, chats.length - length};
    }
    return WEIR_OK;
}

static void deal_text(weir_corpus *corpus, id_span text, id_span start, id_span chat,
                      weir_corpus_limits limits)
{
    const size_t length = limits.window_tokens, n_windows = limits.most_windows - corpus->n_windows;
    if (!chat.count || chat.count > length / 2) chat = start;
    for (size_t w = 0, next = 0; w < n_windows && next < text.count; w++) {
        const size_t first = WEIR_MAX(next, w * (text.count / n_windows));
        next = first + add_window(corpus, w % REPLY_PERIOD == 1 ? chat : start,
                                  (id_span){text.ids + first, text.count - first}, length);
    }
}

weir_status weir_corpus_cut(weir_corpus *corpus, const weir_tokenizer *tokenizer, weir_span text,
                            weir_span chats, weir_corpus_limits limits, weir_error *err)
{
    static const char opening[] =
        "{\"messages\":[{\"role\":\"user\",\"content\":\"Please go on.\"}]}";
    if (text.length > WEIR_MAX_CORPUS_BYTES)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "it is past the limit of 64 MiB; 100 KiB is as much as calibration uses");
    const int32_t *start_id = &tokenizer->encoding.start_id;
    weir_buffer encoded = {0}, chat = {0};
    corpus->n_windows = corpus->starts[0] = 0;
    weir_status st = deal_chats(corpus, tokenizer, chats, &chat, limits, err);
    if (!st) st = write_chat(tokenizer, weir_span_of(opening), &chat, err);
    if (!st) st = weir_encode(&tokenizer->encoding, text, &encoded, err);
    const id_span ids = known_ids(&encoded, limits.vocab_size);
    if (!st && ids.count < WEIR_MIN_CORPUS_TOKENS)
        st = weir_fail(err, WEIR_E_ARGUMENT,
                       "it has %zu tokens, and calibration needs %d; give it 10,000 or more",
                       ids.count, WEIR_MIN_CORPUS_TOKENS);
    if (!st)
        deal_text(corpus, ids, (id_span){start_id, (uint32_t)*start_id < limits.vocab_size},
                  known_ids(&chat, limits.vocab_size), limits);
    weir_buffer_free(&chat);
    weir_buffer_free(&encoded);
    return st;
}
