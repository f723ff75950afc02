/* Loads the vocabulary, added tokens and merges of a BPE tokenizer.json. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "text/json_slices.h"
#include "text/pipeline_json.h"
#include "text/unicode.h"

typedef struct {
    weir_encoding *encoding;
    weir_buffer bytes;       /* of the token in hand */
    weir_span vocab, merges; /* the items of those lists, which are parsed in slices */
    int32_t fallback_ids[256];
    uint32_t n_merges;
    weir_error *err;
} loader;

typedef struct {
    weir_word word;
    const weir_buffer *spellings;
    weir_span content;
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

bool weir_unspell_bytes(weir_span spelling, weir_buffer *bytes)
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

/* Appends the bytes that a token's spelling stands for; false if it is not such a spelling. */
static bool append_spelled(loader *l, weir_span spelling)
{
    if (!l->encoding->marks_spaces) return weir_unspell_bytes(spelling, &l->bytes);
    weir_unmark_spaces(spelling, &l->bytes);
    return !weir_span_contains(spelling, " ");
}

static int digit_value(char c)
{
    return c >= '0' && c <= '9' ? c - '0' : c >= 'A' && c <= 'F' ? c - 'A' + 10 : -1;
}

/* The byte that a token such as <0x0A> falls back on, or -1. */
static int fallback_byte(const loader *l, weir_span spelling)
{
    if (!l->encoding->marks_spaces || !weir_span_take(&spelling, "<0x") || spelling.length != 3 ||
        spelling.text[2] != '>')
        return -1;
    const int high = digit_value(spelling.text[0]), low = digit_value(spelling.text[1]);
    return high < 0 || low < 0 ? -1 : 16 * high + low;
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
    static const char *const unsupported[] = {"dropout", "end_of_word_suffix",
                                              "continuing_subword_prefix"};
    const weir_json *type = weir_json_get(model, "type");
    if (weir_json_equals(type, "WordPiece") || weir_json_equals(type, "Unigram"))
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "the model type %s is not supported for writing text; weir embed runs "
                         "encoders that have it",
                         type->text);
    if (type && !weir_json_equals(type, "BPE"))
        return weir_pipeline_refuse("the model type", type, err);
    for (size_t i = 0; i < WEIR_COUNT(unsupported); i++)
        if (is_set(model, unsupported[i])) return weir_pipeline_refuse(unsupported[i], NULL, err);
    if (weir_json_is(weir_json_get(model, "vocab"), WEIR_JSON_OBJECT) &&
        weir_json_is(weir_json_get(model, "merges"), WEIR_JSON_ARRAY))
        return WEIR_OK;
    return weir_fail(err, WEIR_E_CORRUPT, "model.vocab or model.merges is missing; fetch it again");
}

static weir_status define_token(loader *l, uint64_t id, weir_span spelling)
{
    weir_vocab *vocab = &l->encoding->vocab;
    const int byte = fallback_byte(l, spelling);
    if (byte >= 0) {
        l->fallback_ids[byte] = (int32_t)id;
        return weir_vocab_define(vocab, id, (weir_span){&(char){(char)byte}, 1}, WEIR_TOKEN_ADDED,
                                 l->err);
    }
    weir_buffer_truncate(&l->bytes, 0);
    const bool spelled = append_spelled(l, spelling);
    if (l->bytes.failed) return weir_fail_memory(l->err);
    return weir_vocab_define(vocab, id, spelled ? weir_span_of_buffer(&l->bytes) : spelling,
                             spelled ? WEIR_TOKEN_ORDINARY : WEIR_TOKEN_ADDED, l->err);
}

static weir_status read_vocab(void *user, const weir_json *tokens)
{
    loader *l = user;
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && i < tokens->length; i++) {
        const weir_json *token = &tokens->items[i];
        uint64_t id;
        if (!weir_json_uint(token, &id))
            return weir_fail(l->err, WEIR_E_CORRUPT, "token \"%s\" has a bad id", token->key);
        st = define_token(l, id, weir_span_of_key(token));
    }
    return st;
}

/* What a word stands for. It lasts until the next token is in hand. */
static weir_span meaning_of(loader *l, weir_span word)
{
    if (!l->encoding->marks_spaces) return word;
    weir_buffer_truncate(&l->bytes, 0);
    weir_unmark_spaces(word, &l->bytes);
    return weir_span_of_buffer(&l->bytes);
}

/* Defines an added token, and lists it in `words` unless it is special. */
static weir_status read_added_token(loader *l, const weir_json *token, weir_buffer *words)
{
    weir_encoding *e = l->encoding;
    const weir_span text = weir_span_of_json(weir_json_get(token, "content"));
    uint64_t id;
    if (!text.length || !weir_json_uint(weir_json_get(token, "id"), &id))
        return weir_fail(l->err, WEIR_E_CORRUPT, "an added token lacks its content or id");
    if (fallback_byte(l, text) >= 0) return define_token(l, id, text);
    if (is_set(token, "special"))
        return weir_vocab_define(&e->vocab, id, text, WEIR_TOKEN_CONTROL, l->err);

    const bool normalized = is_set(token, "normalized");
    const weir_span sought =
        normalized ? weir_normalize(e, text, WEIR_TEXT_FIRST, &l->bytes) : text;
    const added_word added = {{(uint32_t)e->spellings.length, (uint32_t)sought.length, (int32_t)id,
                               is_set(token, "lstrip"), is_set(token, "rstrip"),
                               is_set(token, "single_word")},
                              &e->spellings,
                              text,
                              normalized};
    weir_buffer_append(&e->spellings, sought.text, sought.length);
    weir_buffer_append(words, &added, sizeof added);
    const weir_span meaning = meaning_of(l, text);
    if (e->spellings.failed || l->bytes.failed) return weir_fail_memory(l->err);
    /* A tag may prove to be structure, which merging must not make. */
    if (id < e->vocab.n_tokens && !weir_span_is_tag(text) &&
        weir_span_equal(weir_vocab_bytes(&e->vocab, (int32_t)id), meaning))
        return WEIR_OK;
    return weir_vocab_define(&e->vocab, id, meaning, WEIR_TOKEN_ADDED, l->err);
}

static weir_span spelling_of(const added_word *added)
{
    return (weir_span){added->spellings->data + added->word.offset, added->word.length};
}

static int compare_words(const void *left, const void *right)
{
    const weir_span a = spelling_of(left), b = spelling_of(right);
    const int order = memcmp(a.text, b.text, WEIR_MIN(a.length, b.length));
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static weir_status list_words(loader *l, added_word *words, size_t n)
{
    weir_encoding *e = l->encoding;
    if (n) qsort(words, n, sizeof *words, compare_words);
    for (size_t i = 0; i < n; i++) {
        const weir_word *word = &words[i].word;
        const weir_span meaning = meaning_of(l, words[i].content);
        if (l->bytes.failed) return weir_fail_memory(l->err);
        if (weir_vocab_kind(&e->vocab, word->id) == WEIR_TOKEN_CONTROL ||
            !weir_span_equal(weir_vocab_bytes(&e->vocab, word->id), meaning))
            return weir_fail(l->err, WEIR_E_CORRUPT, "two added tokens have the id %d", word->id);
        weir_buffer_append(words[i].normalized ? &e->normal_words : &e->raw_words, word,
                           sizeof *word);
    }
    return e->normal_words.failed || e->raw_words.failed ? weir_fail_memory(l->err) : WEIR_OK;
}

static weir_status read_added_tokens(loader *l, const weir_json *tokens)
{
    weir_buffer words = {0};
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && weir_json_is(tokens, WEIR_JSON_ARRAY) && i < tokens->length; i++) {
        const weir_json *token = &tokens->items[i];
        uint64_t id;
        st = read_added_token(l, token, &words);
        if (!st && weir_json_uint(weir_json_get(token, "id"), &id))
            weir_vocab_set_strips(&l->encoding->vocab, id,
                                  (is_set(token, "lstrip") ? WEIR_STRIPS_LEFT : 0) |
                                      (is_set(token, "rstrip") ? WEIR_STRIPS_RIGHT : 0));
    }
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
    if (!merge_sides(merge, &left, &right)) return false;
    const bool spelled = append_spelled(l, left);
    const size_t middle = l->bytes.length;
    /* Where spaces are marked, a token that holds a plain one can never be met. */
    if (!spelled || !append_spelled(l, right)) return l->encoding->marks_spaces;
    const weir_span both = weir_span_of_buffer(&l->bytes);
    const weir_span tokens[] = {{both.text, middle}, weir_span_skip(both, middle), both};
    int32_t ids[WEIR_COUNT(tokens)];
    for (size_t i = 0; i < WEIR_COUNT(tokens); i++) {
        ids[i] = weir_vocab_find(&l->encoding->vocab, tokens[i]);
        if (ids[i] == WEIR_NO_TOKEN) /* a merge that would make a control token is left out */
            return weir_vocab_find_marker(&l->encoding->vocab, tokens[i]) != WEIR_NO_TOKEN ||
                   fallback_byte(l, tokens[i]) >= 0;
    }
    weir_bpe_add_merge(&l->encoding->bpe, ids[0], ids[1], ids[2], rank);
    return true;
}

static weir_status read_merges(void *user, const weir_json *merges)
{
    loader *l = user;
    for (uint32_t i = 0; i < merges->length; i++, l->n_merges++) {
        const bool known = read_merge(l, &merges->items[i], l->n_merges);
        if (l->bytes.failed) return weir_fail_memory(l->err);
        if (!known)
            return weir_fail(l->err, WEIR_E_CORRUPT,
                             "merge %u does not fit the vocabulary; fetch the file again",
                             l->n_merges);
    }
    return WEIR_OK;
}

static weir_status start_merging(loader *l, const weir_json *model)
{
    weir_encoding *e = l->encoding;
    weir_bpe_init(&e->bpe, &e->vocab, is_set(model, "ignore_merges"));
    e->bpe.by_character = e->marks_spaces;
    if (e->marks_spaces && e->bpe.byte_ids[' '] == WEIR_NO_TOKEN)
        return weir_pipeline_refuse("a vocabulary without " WEIR_SPACE_MARK, NULL, l->err);
    for (size_t byte = 0; byte < WEIR_COUNT(e->bpe.byte_ids); byte++) {
        int32_t *id = &e->bpe.byte_ids[byte];
        const int32_t fallback = l->fallback_ids[byte];
        if (*id == WEIR_NO_TOKEN && weir_vocab_kind(&e->vocab, fallback) == WEIR_TOKEN_ADDED)
            *id = fallback;
        if (*id == WEIR_NO_TOKEN && (is_set(model, "unk_token") || e->marks_spaces))
            return weir_pipeline_refuse("an unk_token for bytes without a token", NULL, l->err);
    }
    const size_t n_parsed = weir_json_get(model, "merges")->length;
    return weir_bpe_reserve(&e->bpe, n_parsed + weir_json_count_items(l->merges), l->err);
}

/* The outline still has the list if it was not found in the text. */
static weir_status read_list(loader *l, const weir_json *in_outline, weir_span items,
                             weir_slice_reader read)
{
    const weir_status st = read(l, in_outline);
    return st ? st : weir_json_read_slices(items, in_outline->type, read, l, l->err);
}

static weir_status read_outline(loader *l, const weir_json *root)
{
    const weir_json *model = weir_json_get(root, "model");
    weir_status st = check_model(model, l->err);
    if (!st) st = weir_pipeline_read(l->encoding, root, l->err);
    if (!st && is_set(model, "byte_fallback") != l->encoding->marks_spaces)
        st = weir_pipeline_refuse(l->encoding->marks_spaces
                                      ? "BPE without ByteLevel or byte_fallback"
                                      : "byte_fallback after ByteLevel",
                                  NULL, l->err);
    if (!st) st = read_list(l, weir_json_get(model, "vocab"), l->vocab, read_vocab);
    if (!st) st = read_added_tokens(l, weir_json_get(root, "added_tokens"));
    if (!st) st = weir_vocab_index(&l->encoding->vocab, l->err);
    if (!st) st = start_merging(l, model);
    return st ? st : read_list(l, weir_json_get(model, "merges"), l->merges, read_merges);
}

/* The file with its two long lists left empty. */
static weir_status parse_outline(loader *l, weir_span file, weir_json_document **outline)
{
    const weir_span model = weir_json_inside_member(weir_json_inside(file), "model");
    l->vocab = weir_json_inside_member(model, "vocab");
    l->merges = weir_json_inside_member(model, "merges");
    const bool in_order = l->vocab.text < l->merges.text;
    const weir_span lists[] = {in_order ? l->vocab : l->merges, in_order ? l->merges : l->vocab};
    weir_buffer text = {0};
    for (size_t i = 0; i < WEIR_COUNT(lists); i++) {
        if (!lists[i].length) continue;
        const size_t before = (size_t)(lists[i].text - file.text);
        weir_buffer_append(&text, file.text, before);
        file = weir_span_skip(file, before + lists[i].length);
    }
    weir_buffer_append(&text, file.text, file.length);
    weir_status st = weir_buffer_status(&text, l->err);
    if (!st) st = weir_json_parse(text.data, text.length, outline, l->err);
    weir_buffer_free(&text);
    return st;
}

weir_status weir_encoding_load_json(weir_encoding *encoding, weir_span file, weir_error *err)
{
    loader l = {.encoding = encoding, .err = err};
    memset(l.fallback_ids, 0xff, sizeof l.fallback_ids);
    weir_buffer recoded = {0};
    weir_json_document *outline = NULL, *whole = NULL;
    weir_utf8_from_file(&file.text, &file.length, &recoded);
    weir_status st = weir_buffer_status(&recoded, err);
    if (!st) st = parse_outline(&l, file, &outline);
    if (!st) st = read_outline(&l, weir_json_root(outline));
    if (st == WEIR_E_CORRUPT) { /* only the whole text gives the true line of a fault in its JSON */
        const weir_status cause = weir_json_parse(file.text, file.length, &whole, err);
        if (cause) st = cause;
    }
    weir_json_free(whole);
    weir_json_free(outline);
    weir_buffer_free(&recoded);
    weir_buffer_free(&l.bytes);
    return st;
}

weir_status weir_encoding_settle_words(weir_encoding *encoding, weir_error *err)
{
    weir_buffer *const lists[] = {&encoding->raw_words, &encoding->normal_words};
    for (size_t i = 0; i < WEIR_COUNT(lists); i++) {
        weir_word *words = (void *)lists[i]->data;
        size_t n_kept = 0;
        for (size_t j = 0; j < lists[i]->length / sizeof *words; j++)
            if (weir_vocab_kind(&encoding->vocab, words[j].id) != WEIR_TOKEN_MARKUP)
                words[n_kept++] = words[j];
        weir_buffer_truncate(lists[i], n_kept * sizeof *words);
    }
    /* Formats have found their markers by name, so the other words can now take on the space that
     * the normaliser put before them. */
    loader l = {.encoding = encoding};
    const weir_word *words = (const void *)encoding->normal_words.data;
    const size_t n = encoding->prepends_mark ? encoding->normal_words.length / sizeof *words : 0;
    weir_status st = WEIR_OK;
    for (size_t i = 0; !st && i < n; i++) {
        if (weir_vocab_kind(&encoding->vocab, words[i].id) != WEIR_TOKEN_ADDED) continue;
        const weir_span spelling = {encoding->spellings.data + words[i].offset, words[i].length};
        st = weir_vocab_define(&encoding->vocab, (uint64_t)words[i].id, meaning_of(&l, spelling),
                               WEIR_TOKEN_ADDED, err);
    }
    if (!st) st = weir_buffer_status(&l.bytes, err);
    weir_buffer_free(&l.bytes);
    return st;
}
