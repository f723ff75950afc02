#include "chat/format.h"

#include "base/numbers.h"

const weir_chat_format *const weir_chat_formats[WEIR_N_CHAT_FORMATS] = {
    &weir_chat_k3,           &weir_chat_k2,     &weir_chat_granite,      &weir_chat_qwen35,
    &weir_chat_qwen3,        &weir_chat_chatml, &weir_chat_gemma4,       &weir_chat_deepseek_v3,
    &weir_chat_deepseek_v31, &weir_chat_llama3, &weir_chat_deepseek_v32, &weir_chat_deepseek_v4,
    &weir_chat_deepseek_v41, &weir_chat_glm,    &weir_chat_harmony,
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
                                             const char *model_type,
                                             int32_t marker_ids[WEIR_MAX_MARKERS])
{
    for (size_t i = 0; i < WEIR_N_CHAT_FORMATS; i++) {
        const weir_chat_format *format = weir_chat_formats[i];
        const bool is_named =
            !chat_template.length && format->model_type && !strcmp(format->model_type, model_type);
        if ((is_named || fits_template(format, chat_template)) &&
            find_markers(format, vocab, marker_ids))
            return format;
    }
    return NULL;
}

unsigned weir_chat_traits(const weir_chat_format *format, weir_span chat_template,
                          const int32_t marker_ids[WEIR_MAX_MARKERS])
{
    unsigned traits = format->traits;
    for (size_t i = 0; i < WEIR_COUNT(format->clues) && format->clues[i].text; i++)
        if (weir_span_contains(chat_template, format->clues[i].text))
            traits |= format->clues[i].traits;
    if (marker_ids[format->call_marker] == WEIR_NO_TOKEN) traits &= ~(unsigned)WEIR_CAN_CALL;
    if (marker_ids[format->thought_marker] == WEIR_NO_TOKEN) traits &= ~(unsigned)WEIR_CAN_THINK;
    if (marker_ids[format->image_marker] == WEIR_NO_TOKEN) traits &= ~(unsigned)WEIR_CAN_SEE;
    return traits;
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
