/* Loads the vocabulary, added tokens and merges of a byte-level BPE tokenizer.json. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "text/nfc.h"
#include "text/pipeline_json.h"

typedef struct {
    weir_encoding *encoding;
    weir_buffer bytes; /* of the token in hand */
    weir_error *err;
} loader;

typedef struct {
    weir_span text;
    int32_t id;
    bool normalized;
} added_word;

/* The file writes a printable Latin-1 byte as itself, and the 68 others, in order, from U+0100. */
static int byte_written_as(uint32_t code)
{
    if ((code > ' ' && code < 0x7f) || (code > 0xa0 && code < 0x100 && code != 0xad))
        return (int)code;
    if (code < 0x100 || code > 0x143) return -1;
    return code <= 0x120 ? (int)code - 0x100 : code < 0x143 ? (int)code - 0x121 + 0x7f : 0xad;
}

/* Appends the bytes that a token's spelling stands for; false if it is not such a spelling. */
static bool append_spelled(weir_span spelling, weir_buffer *bytes)
{
    while (spelling.length) {
        uint32_t code;
        const size_t used = weir_utf8_decode(spelling.text, spelling.length, &code);
        const int value = byte_written_as(code);
        if (value < 0) return false;
        const char byte = (char)value;
        weir_buffer_append(bytes, &byte, 1);
        spelling = weir_span_skip(spelling, used);
    }
    return true;
}

static bool is_set(const weir_json *object, const char *key)
{
    const weir_json *value = weir_json_get(object, key);
    double number;
    if (weir_json_double(value, &number)) return number != 0;
    return weir_json_is(value, WEIR_JSON_TRUE) || weir_span_of_json(value).length;
}

static weir_status check_model(const weir_json *model, weir_error *err)
{
    static const char *const unsupported[] = {"byte_fallback", "dropout", "end_of_word_suffix",
                                              "continuing_subword_prefix"};
    const weir_json *type = weir_json_get(model, "type");
    if (type && !weir_json_equals(type, "BPE"))
        return weir_pipeline_refuse("the model type", type, err);
    for (size_t i = 0; i < WEIR_COUNT(unsupported); i++)
        if (is_set(model, unsupported[i])) return weir_pipeline_refuse(unsupported[i], NULL, err);
    if (weir_json_is(weir_json_get(model, "vocab"), WEIR_JSON_OBJECT) &&
        weir_json_is(weir_json_get(model, "merges"), WEIR_JSON_ARRAY))
        return WEIR_OK;
    return weir_fail(err, WEIR_E_CORRUPT, "model.vocab or model.merges is missing; fetch it again");
}

static weir_status read_vocab(loader *l, const weir_json *tokens)
{
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && i < tokens->length; i++) {
        const weir_json *token = &tokens->items[i];
        const weir_span spelling = {token->key, token->key_length};
        uint64_t id;
        if (!weir_json_uint(token, &id))
            return weir_fail(l->err, WEIR_E_CORRUPT, "token \"%s\" has a bad id", token->key);
        weir_buffer_truncate(&l->bytes, 0);
        const bool spelled = append_spelled(spelling, &l->bytes);
        if (l->bytes.failed) return weir_fail_memory(l->err);
        st = weir_vocab_define(&l->encoding->vocab, id,
                               spelled ? weir_span_of_buffer(&l->bytes) : spelling,
                               spelled ? WEIR_TOKEN_ORDINARY : WEIR_TOKEN_ADDED, l->err);
    }
    return st;
}

/* Publishers leave tags such as <tool_call> without the `special` flag so that they show in a
 * reply. They are structure all the same, and users' text must not become one. */
static bool looks_like_tag(weir_span text)
{
    const char first = text.text[0], last = text.text[text.length - 1];
    return text.length > 2 && ((first == '<' && last == '>') || (first == '[' && last == ']'));
}

static weir_status check_word(loader *l, const weir_json *token, const added_word *word)
{
    const weir_json *content = weir_json_get(token, "content");
    if (is_set(token, "lstrip") || is_set(token, "rstrip") || is_set(token, "single_word"))
        return weir_pipeline_refuse("lstrip, rstrip or single_word on the added token", content,
                                    l->err);
    if (!word->normalized || !l->encoding->nfc) return WEIR_OK;
    weir_buffer_truncate(&l->bytes, 0);
    weir_nfc(word->text, &l->bytes);
    if (l->bytes.failed) return weir_fail_memory(l->err);
    if (weir_span_equal(word->text, weir_span_of_buffer(&l->bytes))) return WEIR_OK;
    return weir_pipeline_refuse("normalizing the added token", content, l->err);
}

/* Defines an added token, and lists it in `words` if text can hold it. */
static weir_status read_added_token(loader *l, const weir_json *token, weir_buffer *words)
{
    weir_vocab *vocab = &l->encoding->vocab;
    const weir_span text = weir_span_of_json(weir_json_get(token, "content"));
    uint64_t id;
    if (!text.length || !weir_json_uint(weir_json_get(token, "id"), &id))
        return weir_fail(l->err, WEIR_E_CORRUPT, "an added token lacks its content or id");
    if (is_set(token, "special"))
        return weir_vocab_define(vocab, id, text, WEIR_TOKEN_CONTROL, l->err);
    if (looks_like_tag(text)) return weir_vocab_define(vocab, id, text, WEIR_TOKEN_ADDED, l->err);

    const added_word word = {text, (int32_t)id, is_set(token, "normalized")};
    const weir_status st = check_word(l, token, &word);
    if (st) return st;
    weir_buffer_append(words, &word, sizeof word);
    if (id < vocab->n_tokens && weir_span_equal(weir_vocab_bytes(vocab, word.id), text))
        return WEIR_OK;
    return weir_vocab_define(vocab, id, text, WEIR_TOKEN_ADDED, l->err);
}

static int compare_words(const void *left, const void *right)
{
    const weir_span a = ((const added_word *)left)->text, b = ((const added_word *)right)->text;
    const int order = memcmp(a.text, b.text, WEIR_MIN(a.length, b.length));
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static weir_status list_words(loader *l, added_word *words, size_t n)
{
    weir_encoding *e = l->encoding;
    if (n) qsort(words, n, sizeof *words, compare_words);
    for (size_t i = 0; i < n; i++) {
        const int32_t id = words[i].id;
        if (weir_vocab_kind(&e->vocab, id) == WEIR_TOKEN_CONTROL ||
            !weir_span_equal(weir_vocab_bytes(&e->vocab, id), words[i].text))
            return weir_fail(l->err, WEIR_E_CORRUPT, "two added tokens have the id %d", id);
        weir_buffer_append(words[i].normalized ? &e->normal_words : &e->raw_words, &id, sizeof id);
    }
    return e->normal_words.failed || e->raw_words.failed ? weir_fail_memory(l->err) : WEIR_OK;
}

static weir_status read_added_tokens(loader *l, const weir_json *tokens)
{
    weir_buffer words = {0};
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && weir_json_is(tokens, WEIR_JSON_ARRAY) && i < tokens->length; i++)
        st = read_added_token(l, &tokens->items[i], &words);
    if (!st) st = weir_buffer_status(&words, l->err);
    if (!st) st = list_words(l, (void *)words.data, words.length / sizeof(added_word));
    weir_buffer_free(&words);
    return st;
}

/* A merge is written "left right" or ["left", "right"]. */
static bool merge_sides(const weir_json *merge, weir_span *left, weir_span *right)
{
    if (weir_json_is(merge, WEIR_JSON_ARRAY) && merge->length == 2) {
        *left = weir_span_of_json(&merge->items[0]);
        *right = weir_span_of_json(&merge->items[1]);
        return true;
    }
    *right = weir_span_of_json(merge);
    return weir_span_cut(right, " ", left);
}

/* False if the merge is malformed or names an unknown token. */
static bool read_merge(loader *l, const weir_json *merge, uint32_t rank)
{
    weir_span left, right;
    weir_buffer_truncate(&l->bytes, 0);
    if (!merge_sides(merge, &left, &right) || !append_spelled(left, &l->bytes)) return false;
    const size_t middle = l->bytes.length;
    if (!append_spelled(right, &l->bytes)) return false;
    const weir_span both = weir_span_of_buffer(&l->bytes);
    const weir_span tokens[] = {{both.text, middle}, weir_span_skip(both, middle), both};
    int32_t ids[WEIR_COUNT(tokens)];
    for (size_t i = 0; i < WEIR_COUNT(tokens); i++) {
        ids[i] = weir_vocab_find(&l->encoding->vocab, tokens[i]);
        if (ids[i] == WEIR_NO_TOKEN) /* a merge that would make a control token is left out */
            return weir_vocab_find_marker(&l->encoding->vocab, tokens[i]) != WEIR_NO_TOKEN;
    }
    weir_bpe_add_merge(&l->encoding->bpe, ids[0], ids[1], ids[2], rank);
    return true;
}

static weir_status read_merges(loader *l, const weir_json *model)
{
    const weir_json *merges = weir_json_get(model, "merges");
    weir_bpe *bpe = &l->encoding->bpe;
    weir_bpe_init(bpe, &l->encoding->vocab, is_set(model, "ignore_merges"));
    for (size_t byte = 0; is_set(model, "unk_token") && byte < WEIR_COUNT(bpe->byte_ids); byte++)
        if (bpe->byte_ids[byte] == WEIR_NO_TOKEN)
            return weir_pipeline_refuse("an unk_token for bytes without a token", NULL, l->err);
    const weir_status st = weir_bpe_reserve(bpe, merges->length, l->err);
    if (st) return st;
    for (uint32_t rank = 0; rank < merges->length; rank++) {
        const bool known = read_merge(l, &merges->items[rank], rank);
        if (l->bytes.failed) return weir_fail_memory(l->err);
        if (!known)
            return weir_fail(l->err, WEIR_E_CORRUPT,
                             "merge %u does not fit the vocabulary; fetch the file again", rank);
    }
    return WEIR_OK;
}

weir_status weir_encoding_load_json(weir_encoding *encoding, const weir_json *root, weir_error *err)
{
    const weir_json *model = weir_json_get(root, "model");
    loader l = {.encoding = encoding, .err = err};
    weir_status st = check_model(model, err);
    if (!st) st = weir_pipeline_read(encoding, root, err);
    if (!st) st = read_vocab(&l, weir_json_get(model, "vocab"));
    if (!st) st = read_added_tokens(&l, weir_json_get(root, "added_tokens"));
    if (!st) st = weir_vocab_index(&encoding->vocab, err);
    if (!st) st = read_merges(&l, model);
    weir_buffer_free(&l.bytes);
    return st;
}
