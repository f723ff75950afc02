/* Encodes text in which the spelling of a control token stands for that token. */
#include "text/encoding.h"

#include "base/numbers.h"

enum { MAX_SPELLING_BYTES = 255 }; /* a longer control token is never found */

/* Which look-ups are worth making. */
typedef struct {
    bool first_bytes[256], lengths[MAX_SPELLING_BYTES + 1];
} spelling_filter;

/* Publishers' code finds markup too, such as Qwen's <|fim_prefix|>. */
static bool is_control(const weir_vocab *vocab, int32_t id)
{
    const weir_token_kind kind = weir_vocab_kind(vocab, id);
    return kind == WEIR_TOKEN_CONTROL || kind == WEIR_TOKEN_MARKUP;
}

/* The longest control token that starts the text, or WEIR_NO_TOKEN. */
static int32_t control_at(const weir_vocab *vocab, const spelling_filter *filter, weir_span text)
{
    if (!filter->first_bytes[(unsigned char)*text.text]) return WEIR_NO_TOKEN;
    for (size_t length = WEIR_MIN(text.length, MAX_SPELLING_BYTES); length; length--) {
        if (!filter->lengths[length]) continue;
        const int32_t id = weir_vocab_find_marker(vocab, (weir_span){text.text, length});
        if (is_control(vocab, id)) return id;
    }
    return WEIR_NO_TOKEN;
}

weir_status weir_encode_special(const weir_encoding *encoding, weir_span text, weir_buffer *ids,
                                weir_error *err)
{
    const weir_vocab *vocab = &encoding->vocab;
    spelling_filter filter = {0};
    for (int32_t id = 0; (uint32_t)id < vocab->n_tokens; id++) {
        const weir_span bytes = weir_vocab_bytes(vocab, id);
        if (is_control(vocab, id) && bytes.length && bytes.length <= MAX_SPELLING_BYTES)
            filter.first_bytes[(unsigned char)*bytes.text] = filter.lengths[bytes.length] = true;
    }
    weir_text_place place = WEIR_TEXT_FIRST;
    for (size_t at = 0; at < text.length;) {
        const int32_t id = control_at(vocab, &filter, weir_span_skip(text, at));
        if (id == WEIR_NO_TOKEN) {
            at++;
            continue;
        }
        const weir_status st =
            weir_encode_at(encoding, (weir_span){text.text, at}, place, ids, err);
        if (st) return st;
        weir_buffer_append(ids, &id, sizeof id);
        text = weir_span_skip(text, at + weir_vocab_bytes(vocab, id).length);
        at = 0;
        place = WEIR_TEXT_AFTER_MARKER;
    }
    return weir_encode_at(encoding, text, place, ids, err);
}
