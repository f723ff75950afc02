/* Encodes text in which the spelling of a control token stands for that token. */
#include "text/encoding.h"

#include "base/numbers.h"

/* Publishers' code finds markup too, such as Qwen's <|fim_prefix|>. */
static bool is_control(const weir_vocab *vocab, int32_t id)
{
    return weir_vocab_kind(vocab, id) >= WEIR_TOKEN_MARKUP;
}

void weir_encoding_list_controls(weir_encoding *encoding)
{
    const weir_vocab *vocab = &encoding->vocab;
    for (int32_t id = 0; (uint32_t)id < vocab->n_tokens; id++) {
        const weir_span bytes = weir_vocab_bytes(vocab, id);
        if (!is_control(vocab, id) || !bytes.length || bytes.length > WEIR_MAX_CONTROL_BYTES)
            continue;
        encoding->starts_control[(unsigned char)*bytes.text] = true;
        encoding->is_control_length[bytes.length] = true;
    }
}

int32_t weir_control_at(const weir_encoding *encoding, weir_span text)
{
    if (!text.length || !encoding->starts_control[(unsigned char)*text.text]) return WEIR_NO_TOKEN;
    for (size_t length = WEIR_MIN(text.length, WEIR_MAX_CONTROL_BYTES); length; length--) {
        if (!encoding->is_control_length[length]) continue;
        const int32_t id = weir_vocab_find_marker(&encoding->vocab, (weir_span){text.text, length});
        if (is_control(&encoding->vocab, id)) return id;
    }
    return WEIR_NO_TOKEN;
}

weir_status weir_encode_special(const weir_encoding *encoding, weir_span text, weir_buffer *ids,
                                weir_error *err)
{
    const weir_vocab *vocab = &encoding->vocab;
    weir_text_place place = WEIR_TEXT_FIRST;
    for (size_t at = 0; at < text.length;) {
        const int32_t id = weir_control_at(encoding, weir_span_skip(text, at));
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
