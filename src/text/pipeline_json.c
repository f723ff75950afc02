#include "text/pipeline_json.h"

typedef struct {
    weir_encoding *encoding;
    bool byte_level; /* the ByteLevel pre-tokenizer has been seen */
    weir_error *err;
} pipeline;

typedef weir_status (*step_reader)(pipeline *p, const weir_json *type, const weir_json *step);

weir_status weir_pipeline_refuse(const char *setting, const weir_json *value, weir_error *err)
{
    const char *text = weir_json_string(value);
    return weir_fail(err, WEIR_E_UNSUPPORTED,
                     "%s%s%.300s is not supported; this model can only be given token ids", setting,
                     text ? " " : "", text ? text : "");
}

static bool is_true(const weir_json *step, const char *key)
{
    return weir_json_is(weir_json_get(step, key), WEIR_JSON_TRUE);
}

static bool is_false(const weir_json *step, const char *key)
{
    return weir_json_is(weir_json_get(step, key), WEIR_JSON_FALSE);
}

/* Reads a step, or each step of a Sequence, which lists them under `list_key`. */
static weir_status read_steps(pipeline *p, const weir_json *step, const char *list_key,
                              step_reader read)
{
    if (!step) return WEIR_OK;
    const weir_json *type = weir_json_get(step, "type"), *list = weir_json_get(step, list_key);
    if (!weir_json_equals(type, "Sequence") || !weir_json_is(list, WEIR_JSON_ARRAY))
        return read(p, type, step);
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && i < list->length; i++)
        st = read_steps(p, &list->items[i], list_key, read);
    return st;
}

static bool has_pattern(const weir_json *step, const char *text)
{
    return weir_json_equals(weir_json_get(weir_json_get(step, "pattern"), "String"), text);
}

static bool replaces(const weir_json *type, const weir_json *step, const char *from, const char *to)
{
    return weir_json_equals(type, "Replace") && has_pattern(step, from) &&
           weir_json_equals(weir_json_get(step, "content"), to);
}

static weir_status read_normalizer(pipeline *p, const weir_json *type, const weir_json *step)
{
    if (weir_json_equals(type, "NFC"))
        p->encoding->nfc = true;
    else if (replaces(type, step, " ", WEIR_SPACE_MARK))
        p->encoding->marks_spaces = p->encoding->replaces_spaces = true;
    else if (weir_json_equals(type, "Prepend") && !p->encoding->prepends_mark &&
             weir_json_equals(weir_json_get(step, "prepend"), WEIR_SPACE_MARK))
        p->encoding->prepends_mark = true;
    else
        return weir_pipeline_refuse("the normalizer", type, p->err);
    return WEIR_OK;
}

static weir_status add_splitter(pipeline *p, weir_splitter split)
{
    if (p->encoding->n_splitters == WEIR_MAX_SPLITTERS)
        return weir_fail(p->err, WEIR_E_LIMIT, "more than %d pre-tokenizers", WEIR_MAX_SPLITTERS);
    p->encoding->splitters[p->encoding->n_splitters++] = split;
    return WEIR_OK;
}

static weir_status read_split(pipeline *p, const weir_json *step)
{
    const weir_json *pattern = weir_json_get(weir_json_get(step, "pattern"), "Regex");
    const weir_json *behavior = weir_json_get(step, "behavior");
    const bool marked = p->encoding->marks_spaces;
    /* Gemma splits at spaces after it has replaced them all. */
    if (marked && has_pattern(step, " ") && !is_true(step, "invert")) return WEIR_OK;
    bool matches_all;
    const weir_splitter split = weir_splitter_for(weir_span_of_json(pattern), &matches_all);
    if (!split || marked) return weir_pipeline_refuse("the Split pattern", pattern, p->err);
    /* If a pattern matches all of any text, removing what does not match is the same. */
    if (!weir_json_equals(behavior, "Isolated") &&
        !(weir_json_equals(behavior, "Removed") && is_true(step, "invert") && matches_all))
        return weir_pipeline_refuse("the Split behavior", behavior, p->err);
    return add_splitter(p, split);
}

static bool is_metaspace(const weir_json *type, const weir_json *step)
{
    return weir_json_equals(type, "Metaspace") &&
           weir_json_equals(weir_json_get(step, "replacement"), WEIR_SPACE_MARK);
}

/* Where a Metaspace step adds a space. Older files have a flag in place of the scheme. */
static unsigned metaspace_places(const weir_json *step)
{
    const weir_json *scheme = weir_json_get(step, "prepend_scheme");
    if (is_false(step, "add_prefix_space") || weir_json_equals(scheme, "never")) return 0;
    return WEIR_TEXT_FIRST | (weir_json_equals(scheme, "first") ? 0 : WEIR_TEXT_AFTER_MARKER);
}

static weir_status read_pre_tokenizer(pipeline *p, const weir_json *type, const weir_json *step)
{
    if (p->byte_level)
        return weir_pipeline_refuse("after ByteLevel, the pre-tokenizer", type, p->err);
    if (weir_json_equals(type, "Split")) return read_split(p, step);
    if (weir_json_equals(type, "Digits"))
        return add_splitter(p, is_true(step, "individual_digits") ? weir_split_each_digit
                                                                  : weir_split_digit_runs);
    if (is_metaspace(type, step) && !p->encoding->n_splitters) {
        p->encoding->marks_spaces = true;
        p->encoding->metaspace_places |= metaspace_places(step);
        return is_false(step, "split") ? WEIR_OK : add_splitter(p, weir_split_before_spaces);
    }
    if (!weir_json_equals(type, "ByteLevel") || p->encoding->marks_spaces)
        return weir_pipeline_refuse("the pre-tokenizer", type, p->err);
    if (is_true(step, "add_prefix_space"))
        return weir_pipeline_refuse("add_prefix_space", NULL, p->err);
    p->byte_level = true;
    if (is_false(step, "use_regex")) return WEIR_OK;
    return add_splitter(p, weir_split_gpt2);
}

/* WEIR_NO_TOKEN unless the item of a template stands for one token. */
static int32_t template_token(const weir_json *step, const weir_json *item)
{
    const char *name = weir_json_string(weir_json_get(weir_json_get(item, "SpecialToken"), "id"));
    const weir_json *token = weir_json_get(weir_json_get(step, "special_tokens"), name ? name : "");
    const weir_json *ids = weir_json_get(token, "ids");
    uint64_t id;
    return weir_json_is(ids, WEIR_JSON_ARRAY) && ids->length == 1 &&
                   weir_json_uint(ids->items, &id) && id < WEIR_VOCAB_MAX_TOKENS
               ? (int32_t)id
               : WEIR_NO_TOKEN;
}

weir_status weir_pipeline_read_template(const weir_json *step, int32_t *start_id, int32_t *end_id,
                                        weir_error *err)
{
    const weir_json *type = weir_json_get(step, "type"), *items = weir_json_get(step, "single");
    if (!weir_json_equals(type, "TemplateProcessing") || !weir_json_is(items, WEIR_JSON_ARRAY))
        return weir_pipeline_refuse("the post-processor", type, err);
    for (uint32_t i = 0; i < items->length; i++) {
        if (weir_json_get(&items->items[i], "Sequence")) {
            if (i + 1 < items->length) *end_id = template_token(step, &items->items[i + 1]);
            break;
        }
        if (*start_id != WEIR_NO_TOKEN ||
            (*start_id = template_token(step, &items->items[i])) == WEIR_NO_TOKEN)
            return weir_pipeline_refuse(
                "TemplateProcessing with anything but one token before the text", NULL, err);
    }
    return WEIR_OK;
}

static weir_status read_post_processor(pipeline *p, const weir_json *type, const weir_json *step)
{
    if (weir_json_equals(type, "ByteLevel")) return WEIR_OK; /* it only moves offsets */
    return weir_pipeline_read_template(step, &p->encoding->start_id, &p->encoding->end_id, p->err);
}

static bool strips_one_space(const weir_json *type, const weir_json *step)
{
    uint64_t start, stop;
    return weir_json_equals(type, "Strip") &&
           weir_json_equals(weir_json_get(step, "content"), " ") &&
           weir_json_uint(weir_json_get(step, "start"), &start) && start == 1 &&
           weir_json_uint(weir_json_get(step, "stop"), &stop) && stop == 0;
}

static weir_status read_decoder(pipeline *p, const weir_json *type, const weir_json *step)
{
    const bool strips = strips_one_space(type, step), metaspace = is_metaspace(type, step);
    const bool unmarks = strips || metaspace || replaces(type, step, WEIR_SPACE_MARK, " ") ||
                         weir_json_equals(type, "ByteFallback") || weir_json_equals(type, "Fuse");
    p->encoding->strips_space |= strips || (metaspace && metaspace_places(step));
    const bool undoes = p->encoding->marks_spaces ? unmarks : weir_json_equals(type, "ByteLevel");
    return undoes ? WEIR_OK : weir_pipeline_refuse("the decoder", type, p->err);
}

weir_status weir_pipeline_read(weir_encoding *encoding, const weir_json *root, weir_error *err)
{
    pipeline p = {.encoding = encoding, .err = err};
    encoding->start_id = encoding->end_id = WEIR_NO_TOKEN;
    const weir_json *pre = weir_json_get(root, "pre_tokenizer");
    const weir_json *post = weir_json_get(root, "post_processor");
    weir_status st =
        read_steps(&p, weir_json_get(root, "normalizer"), "normalizers", read_normalizer);
    if (!st && encoding->prepends_mark && !encoding->replaces_spaces)
        st = weir_pipeline_refuse("the normalizer Prepend without Replace", NULL, err);
    if (!st) st = read_steps(&p, pre, "pretokenizers", read_pre_tokenizer);
    if (!st) st = read_steps(&p, post, "processors", read_post_processor);
    if (!st) st = read_steps(&p, weir_json_get(root, "decoder"), "decoders", read_decoder);
    if (st || p.byte_level || encoding->marks_spaces) return st;
    return weir_pipeline_refuse("BPE without the ByteLevel pre-tokenizer", NULL, err);
}
