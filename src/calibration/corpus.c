#include "calibration/corpus.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "chat/writer.h"

enum { CHAT_PERIOD = 4 }; /* one window in so many is a reply in a chat */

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

/* A chat up to the reply, since no text has its control tokens. Empty if there is no template. */
static weir_status open_chat(const weir_tokenizer *tokenizer, weir_prompt *prompt, weir_error *err)
{
    static const char json[] = "{\"messages\":[{\"role\":\"user\",\"content\":\"Please go on.\"}]}";
    weir_request request = {.options = {.date = "2025-01-31", .effort = WEIR_EFFORT_OFF}};
    weir_status st = weir_request_read_json(&request, weir_span_of(json), NULL);
    if (!st) st = weir_write_prompt(tokenizer, &request, prompt, NULL);
    weir_request_free(&request);
    if (st) weir_buffer_truncate(&prompt->ids, 0);
    return st == WEIR_E_MEMORY ? weir_fail_memory(err) : WEIR_OK;
}

static void deal_windows(weir_corpus *corpus, id_span text, id_span start, id_span chat,
                         weir_corpus_limits limits)
{
    const size_t length = limits.window_tokens;
    if (!chat.count || chat.count > length / 2) chat = start;
    const size_t spacing = text.count / limits.most_windows;
    corpus->n_windows = corpus->starts[0] = 0;
    for (size_t w = 0, next = 0; w < limits.most_windows && next < text.count; w++) {
        const id_span opening = w % CHAT_PERIOD == 1 ? chat : start;
        const size_t first = WEIR_MAX(next, w * spacing),
                     n = WEIR_MIN(length - opening.count, text.count - first);
        int32_t *ids = corpus->ids + corpus->starts[w];
        memcpy(ids, opening.ids, opening.count * sizeof *ids);
        memcpy(ids + opening.count, text.ids + first, n * sizeof *ids);
        corpus->starts[++corpus->n_windows] = corpus->starts[w] + (uint32_t)(opening.count + n);
        next = first + n;
    }
}

weir_status weir_corpus_cut(weir_corpus *corpus, const weir_tokenizer *tokenizer, weir_span text,
                            weir_corpus_limits limits, weir_error *err)
{
    if (text.length > WEIR_MAX_CORPUS_BYTES)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "it is past the limit of 64 MiB; 100 KiB is as much as calibration uses");
    const int32_t *start_id = &tokenizer->encoding.start_id;
    weir_buffer encoded = {0};
    weir_prompt *chat = calloc(1, sizeof *chat);
    weir_status st = chat ? open_chat(tokenizer, chat, err) : weir_fail_memory(err);
    if (!st) st = weir_encode(&tokenizer->encoding, text, &encoded, err);
    const id_span ids = known_ids(&encoded, limits.vocab_size);
    if (!st && ids.count < WEIR_MIN_CORPUS_TOKENS)
        st = weir_fail(err, WEIR_E_ARGUMENT,
                       "it has %zu tokens, and calibration needs %d; give it 10,000 or more",
                       ids.count, WEIR_MIN_CORPUS_TOKENS);
    if (!st)
        deal_windows(corpus, ids, (id_span){start_id, (uint32_t)*start_id < limits.vocab_size},
                     known_ids(&chat->ids, limits.vocab_size), limits);
    weir_prompt_free(chat);
    weir_buffer_free(&encoded);
    return st;
}
