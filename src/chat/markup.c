#include "chat/markup.h"

#include "base/numbers.h"

/* These keep the search of a template linear. A tag may have several ends, as <<SYS>> has. */
enum { MAX_TAG_BYTES = 255, MAX_TAG_ENDS = 4 };

void weir_reserve_tags(weir_vocab *vocab, weir_span text)
{
    for (; text.length; text = weir_span_skip(text, 1)) {
        if (*text.text != '<' && *text.text != '[') continue;
        const size_t most = WEIR_MIN(text.length, MAX_TAG_BYTES);
        for (size_t length = 1, n_ends = 0; length <= most && n_ends < MAX_TAG_ENDS; length++) {
            const weir_span tag = {text.text, length};
            if (!weir_span_is_tag(tag)) continue;
            weir_vocab_reserve(vocab, weir_vocab_find_marker(vocab, tag));
            n_ends++;
        }
    }
}

/* DeepSeek's and Qwen's, of which some are in no template. */
static bool is_published_markup(weir_span tag)
{
    static const char *const starts[] = {"<｜", "<|EOT|>", "<|fim_", "<|file_sep|>",
                                         "<|repo_name|>"};
    for (size_t i = 0; i < WEIR_COUNT(starts); i++)
        if (weir_span_take(&tag, starts[i])) return true;
    return false;
}

weir_status weir_reserve_markup(weir_tokenizer *t, weir_error *err)
{
    weir_vocab *vocab = &t->encoding.vocab;
    for (int i = 0; t->format && i < WEIR_MAX_MARKERS; i++)
        weir_vocab_reserve(vocab, t->marker_ids[i]);
    for (int32_t id = 0; (uint32_t)id < vocab->n_tokens; id++) {
        if (weir_vocab_kind(vocab, id) != WEIR_TOKEN_ADDED) continue;
        const weir_span text = weir_vocab_bytes(vocab, id);
        const bool starts_or_stops = id == t->encoding.start_id || weir_tokenizer_stops_at(t, id) ||
                                     weir_span_is(text, t->chat_template.tokens[WEIR_BOS_TOKEN]);
        if (weir_span_is_tag(text) && (starts_or_stops || is_published_markup(text)))
            weir_vocab_reserve(vocab, id);
    }
    weir_encoding_list_controls(&t->encoding);
    return weir_encoding_settle_words(&t->encoding, err);
}
