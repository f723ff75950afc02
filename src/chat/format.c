#include "chat/format.h"

#include "base/numbers.h"

static const weir_chat_format *const formats[] = {
    &weir_chat_k3, &weir_chat_k2, &weir_chat_granite, &weir_chat_chatml, &weir_chat_llama3,
};

static bool find_markers(const weir_chat_format *format, const weir_vocab *vocab, int32_t *ids)
{
    for (int i = 0; i < WEIR_MAX_MARKERS; i++) {
        ids[i] = weir_vocab_find_marker(vocab, weir_span_of(format->markers[i]));
        if (ids[i] == WEIR_NO_TOKEN && i < format->n_required) return false;
    }
    return true;
}

static bool fits_template(const weir_chat_format *format, weir_span chat_template)
{
    for (size_t i = 0; i < WEIR_COUNT(format->signatures) && format->signatures[i]; i++)
        if (weir_span_contains(chat_template, format->signatures[i])) return true;
    return !format->signatures[0];
}

const weir_chat_format *weir_chat_format_for(const weir_vocab *vocab, weir_span chat_template,
                                             int32_t marker_ids[WEIR_MAX_MARKERS])
{
    for (size_t i = 0; i < WEIR_COUNT(formats); i++) {
        if (!fits_template(formats[i], chat_template)) continue;
        if (find_markers(formats[i], vocab, marker_ids)) return formats[i];
    }
    return NULL;
}

static bool holds_template_code(weir_span text)
{
    static const char *const signs[] = {"{", "}", "\\", "' +", "'+", "\" +", "\"+", " ~ "};
    for (size_t i = 0; i < WEIR_COUNT(signs); i++)
        if (weir_span_contains(text, signs[i])) return true;
    return false;
}

weir_span weir_template_literal(weir_span chat_template, const char *before, const char *after)
{
    weir_span skipped, text;
    while (weir_span_cut(&chat_template, before, &skipped) &&
           weir_span_cut(&chat_template, after, &text))
        if (!holds_template_code(text)) return text;
    return weir_span_of(NULL);
}
