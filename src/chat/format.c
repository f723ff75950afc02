#include "chat/format.h"

#include "base/numbers.h"

const weir_chat_format *const weir_chat_formats[WEIR_N_CHAT_FORMATS] = {
    &weir_chat_k3,           &weir_chat_k2,     &weir_chat_granite,      &weir_chat_qwen35,
    &weir_chat_qwen3,        &weir_chat_chatml, &weir_chat_gemma4,       &weir_chat_deepseek_v3,
    &weir_chat_deepseek_v31, &weir_chat_llama3, &weir_chat_deepseek_v32, &weir_chat_deepseek_v4,
    &weir_chat_deepseek_v41, &weir_chat_glm,    &weir_chat_harmony,
};

bool weir_format_find_markers(const weir_chat_format *format, const weir_vocab *vocab,
                              int32_t ids[WEIR_MAX_MARKERS])
{
    bool has_required = true;
    for (int i = 0; i < WEIR_MAX_MARKERS; i++) {
        ids[i] = weir_vocab_find_marker(vocab, weir_span_of(format->markers[i]));
        has_required &= ids[i] != WEIR_NO_TOKEN || i >= format->n_required;
    }
    return has_required;
}

unsigned weir_format_traits(const weir_chat_format *format, const int32_t ids[WEIR_MAX_MARKERS])
{
    unsigned traits = format->traits;
    if (ids[format->call_marker] == WEIR_NO_TOKEN) traits &= ~(unsigned)WEIR_CAN_CALL;
    if (ids[format->thought_marker] == WEIR_NO_TOKEN) traits &= ~(unsigned)WEIR_CAN_THINK;
    if (ids[format->image_marker] == WEIR_NO_TOKEN) traits &= ~(unsigned)WEIR_CAN_SEE;
    return traits;
}

static bool starts_but_for_blanks(weir_span text, const char *start)
{
    for (size_t i = 0; *start && i < text.length; i++) {
        if (text.text[i] == *start)
            start++;
        else if (!i || (unsigned char)text.text[i] > ' ')
            return false;
    }
    return !*start;
}

/* The markers of turns may be missing: Granite 4 writes Qwen3's calls between turns of its own. */
const weir_chat_format *weir_format_by_call(const weir_vocab *vocab, weir_span sample,
                                            int32_t ids[WEIR_MAX_MARKERS])
{
    for (size_t i = 0; i < WEIR_N_CHAT_FORMATS; i++) {
        const weir_chat_format *format = weir_chat_formats[i];
        weir_format_find_markers(format, vocab, ids);
        if (!format->sample_call || ids[format->call_marker] == WEIR_NO_TOKEN) continue;
        for (size_t at = 0; at < sample.length; at++)
            if (starts_but_for_blanks(weir_span_skip(sample, at), format->sample_call))
                return format;
    }
    return NULL;
}

const weir_chat_format *weir_format_by_signature(const weir_vocab *vocab, weir_span text,
                                                 const char *model_type,
                                                 int32_t ids[WEIR_MAX_MARKERS])
{
    for (size_t i = 0; i < WEIR_N_CHAT_FORMATS; i++) {
        const weir_chat_format *format = weir_chat_formats[i];
        bool fits = !format->signatures[0] ||
                    (format->model_type && !strcmp(format->model_type, model_type));
        for (size_t k = 0; k < WEIR_COUNT(format->signatures) && format->signatures[k]; k++)
            fits |= weir_span_contains(text, format->signatures[k]);
        if (fits && weir_format_find_markers(format, vocab, ids)) return format;
    }
    return NULL;
}
