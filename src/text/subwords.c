#include "text/subwords.h"

#include <math.h>

#include "base/numbers.h"
#include "text/base64.h"
#include "text/pipeline_json.h"

/* Both algorithms try every length up to the longest token's, at every place. */
enum { MAX_TOKEN_BYTES = 512, UNKNOWN_PENALTY = 10 };

static weir_status refuse(const char *setting, const weir_json *value, weir_error *err)
{
    return weir_fail(err, WEIR_E_UNSUPPORTED,
                     "%s \"%.100s\" is not supported in an encoder; weir implements WordPiece as "
                     "BERT has it, and Unigram as XLM-RoBERTa has it",
                     setting, weir_span_of_json(value).text);
}

static weir_status fail_damaged(const char *part, weir_error *err)
{
    return weir_fail(err, WEIR_E_CORRUPT, "%s is missing or malformed; fetch the file again", part);
}

static bool flag_or(const weir_json *object, const char *key, bool otherwise)
{
    const weir_json *value = weir_json_get(object, key);
    return value ? weir_json_is(value, WEIR_JSON_TRUE) : otherwise;
}

static weir_status define(weir_subwords *s, uint64_t id, weir_span bytes, weir_error *err)
{
    s->longest = WEIR_MAX(s->longest, bytes.length);
    if (bytes.length > MAX_TOKEN_BYTES)
        return weir_fail(err, WEIR_E_LIMIT, "a token is past the limit of %d bytes",
                         MAX_TOKEN_BYTES);
    return weir_vocab_define(&s->vocab, id, bytes, WEIR_TOKEN_ORDINARY, err);
}

static weir_status read_wordpiece(weir_subwords *s, const weir_json *root, weir_error *err)
{
    const weir_json *model = weir_json_get(root, "model"), *vocab = weir_json_get(model, "vocab"),
                    *normalizer = weir_json_get(root, "normalizer"),
                    *splitter = weir_json_get(weir_json_get(root, "pre_tokenizer"), "type"),
                    *prefix = weir_json_get(model, "continuing_subword_prefix");
    if (!weir_json_equals(weir_json_get(normalizer, "type"), "BertNormalizer"))
        return refuse("the normalizer", weir_json_get(normalizer, "type"), err);
    if (!weir_json_equals(splitter, "BertPreTokenizer"))
        return refuse("the pre-tokenizer", splitter, err);
    if (!weir_json_equals(prefix, "##")) return refuse("continuing_subword_prefix", prefix, err);
    s->cleans = flag_or(normalizer, "clean_text", true);
    s->isolates_han = flag_or(normalizer, "handle_chinese_chars", true);
    s->lowers = flag_or(normalizer, "lowercase", true);
    s->strips_accents = flag_or(normalizer, "strip_accents", s->lowers);
    if (!weir_json_uint(weir_json_get(model, "max_input_chars_per_word"), &s->most_characters))
        s->most_characters = 100;
    if (!weir_json_is(vocab, WEIR_JSON_OBJECT)) return fail_damaged("model.vocab", err);
    const weir_span unknown = weir_span_of_json(weir_json_get(model, "unk_token"));
    weir_status st = WEIR_OK;
    for (const weir_json *token = vocab->items; !st && token < vocab->items + vocab->length;
         token++) {
        uint64_t id;
        if (!weir_json_uint(token, &id)) return fail_damaged("a token's id", err);
        st = define(s, id, weir_span_of_key(token), err);
        if (!st && weir_span_equal(weir_span_of_key(token), unknown)) s->unknown_id = (int32_t)id;
    }
    return st;
}

/* The steps other than the compiled one only tidy white space, as splitting at it does anyway. */
static weir_status read_unigram_step(weir_subwords *s, const weir_json *step, const char *list_key,
                                     weir_error *err)
{
    const weir_json *type = weir_json_get(step, "type"), *list = weir_json_get(step, list_key);
    weir_status st = WEIR_OK;
    if (weir_json_equals(type, "Sequence") && weir_json_is(list, WEIR_JSON_ARRAY)) {
        for (uint32_t i = 0; !st && i < list->length; i++)
            st = read_unigram_step(s, &list->items[i], list_key, err);
        return st;
    }
    if (weir_json_equals(type, "Precompiled") && !s->charsmap.length) {
        const weir_span text = weir_span_of_json(weir_json_get(step, "precompiled_charsmap"));
        return weir_base64_append(text, &s->charsmap) ? weir_buffer_status(&s->charsmap, err)
                                                      : fail_damaged("precompiled_charsmap", err);
    }
    const bool tidies =
        weir_json_equals(type, "Strip") || weir_json_equals(type, "WhitespaceSplit") ||
        (weir_json_equals(type, "Replace") &&
         weir_json_equals(weir_json_get(weir_json_get(step, "pattern"), "Regex"), " {2,}"));
    const bool marks = weir_json_equals(type, "Metaspace") &&
                       flag_or(step, "add_prefix_space", true) &&
                       !weir_json_equals(weir_json_get(step, "prepend_scheme"), "never");
    return tidies || marks ? WEIR_OK : refuse("the step", type, err);
}

static weir_status read_unigram(weir_subwords *s, const weir_json *root, weir_error *err)
{
    const weir_json *model = weir_json_get(root, "model"), *vocab = weir_json_get(model, "vocab"),
                    *normalizer = weir_json_get(root, "normalizer");
    uint64_t unknown;
    if (flag_or(model, "byte_fallback", false)) return refuse("byte_fallback", NULL, err);
    if (!weir_json_is(vocab, WEIR_JSON_ARRAY)) return fail_damaged("model.vocab", err);
    if (weir_json_uint(weir_json_get(model, "unk_id"), &unknown) && unknown < vocab->length)
        s->unknown_id = (int32_t)unknown;
    weir_status st = normalizer ? read_unigram_step(s, normalizer, "normalizers", err) : WEIR_OK;
    if (!st) st = read_unigram_step(s, weir_json_get(root, "pre_tokenizer"), "pretokenizers", err);
    for (uint32_t id = 0; !st && id < vocab->length; id++) {
        const weir_json *pair = &vocab->items[id];
        double score;
        if (!weir_json_is(pair, WEIR_JSON_ARRAY) || pair->length != 2 ||
            !weir_json_double(&pair->items[1], &score))
            return fail_damaged("a token's score", err);
        weir_buffer_append(&s->scores, &score, sizeof score);
        s->unknown_score = fmin(s->unknown_score, score - UNKNOWN_PENALTY);
        st = define(s, id, weir_span_of_json(pair->items), err);
    }
    return st ? st : weir_buffer_status(&s->scores, err);
}

static weir_status read_added_tokens(weir_subwords *s, const weir_json *tokens, weir_error *err)
{
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && weir_json_is(tokens, WEIR_JSON_ARRAY) && i < tokens->length; i++) {
        const weir_json *token = &tokens->items[i], *content = weir_json_get(token, "content");
        uint64_t id;
        if (!weir_json_uint(weir_json_get(token, "id"), &id))
            return fail_damaged("an added token's id", err);
        if (!flag_or(token, "special", false)) return refuse("the added word", content, err);
        st = weir_vocab_define(&s->vocab, id, weir_span_of_json(content), WEIR_TOKEN_CONTROL, err);
    }
    return st;
}

/* Older post-processors give each token as its name and its id. */
static bool read_named_id(const weir_json *pair, int32_t *id)
{
    uint64_t number;
    if (!weir_json_is(pair, WEIR_JSON_ARRAY) || pair->length != 2 ||
        !weir_json_uint(&pair->items[1], &number) || number >= WEIR_VOCAB_MAX_TOKENS)
        return false;
    *id = (int32_t)number;
    return true;
}

static weir_status read_root(weir_subwords *s, const weir_json *root, weir_error *err)
{
    const weir_json *model = weir_json_get(root, "model"), *type = weir_json_get(model, "type"),
                    *post = weir_json_get(root, "post_processor");
    s->start_id = s->end_id = s->unknown_id = WEIR_NO_TOKEN;
    s->is_unigram = weir_json_is(weir_json_get(model, "vocab"), WEIR_JSON_ARRAY);
    if (type && !weir_json_equals(type, s->is_unigram ? "Unigram" : "WordPiece"))
        return refuse("the model type", type, err);
    weir_status st = (s->is_unigram ? read_unigram : read_wordpiece)(s, root, err);
    if (!st && s->unknown_id == WEIR_NO_TOKEN) st = fail_damaged("the unknown token", err);
    if (!st) st = read_added_tokens(s, weir_json_get(root, "added_tokens"), err);
    if (!st && !(read_named_id(weir_json_get(post, "cls"), &s->start_id) &&
                 read_named_id(weir_json_get(post, "sep"), &s->end_id)))
        st = weir_pipeline_read_template(post, &s->start_id, &s->end_id, err);
    return st ? st : weir_vocab_index(&s->vocab, err);
}

weir_status weir_subwords_load(weir_subwords *s, weir_span file, weir_error *err)
{
    weir_json_document *document;
    weir_status st = weir_json_parse_file(file.text, file.length, &document, err);
    if (!st) st = read_root(s, weir_json_root(document), err);
    weir_json_free(document);
    return st;
}

void weir_subwords_free(weir_subwords *s)
{
    weir_vocab_free(&s->vocab);
    weir_buffer_free(&s->scores);
    weir_buffer_free(&s->charsmap);
}
