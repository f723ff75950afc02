#include "text/encoding.h"

#include "base/numbers.h"
#include "text/nfc.h"

typedef struct {
    const weir_encoding *encoding;
    weir_buffer *ids;
    weir_buffer scratch, normal, unmarked;
} encoder;

void weir_encoding_free(weir_encoding *encoding)
{
    weir_vocab_free(&encoding->vocab);
    weir_bpe_free(&encoding->bpe);
    weir_buffer_free(&encoding->raw_words);
    weir_buffer_free(&encoding->normal_words);
    weir_buffer_free(&encoding->spellings);
}

static void split_and_merge(encoder *e, weir_span text, uint32_t stage)
{
    if (stage == e->encoding->n_splitters) {
        weir_bpe_encode(&e->encoding->bpe, text, &e->scratch, e->ids);
        return;
    }
    while (text.length && !e->ids->failed) {
        const size_t length = e->encoding->splitters[stage](text);
        split_and_merge(e, (weir_span){text.text, length}, stage + 1);
        text = weir_span_skip(text, length);
    }
}

/* Among sorted words that share their first `depth` bytes, the first whose next byte is at least
 * `byte`. A word that ends there sorts before the others. */
static size_t first_word(const char *spellings, const weir_word *words, size_t n, size_t depth,
                         unsigned byte)
{
    size_t low = 0;
    while (low < n) {
        const size_t middle = (low + n) / 2;
        const weir_word word = words[middle];
        if (word.length > depth && (unsigned char)spellings[word.offset + depth] >= byte)
            n = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The longest word that starts the text, or NULL. */
static const weir_word *longest_word(const char *spellings, const weir_buffer *list, weir_span text)
{
    const weir_word *words = (const void *)list->data, *longest = NULL;
    size_t n = list->length / sizeof *words;
    for (size_t depth = 0; n && depth < text.length; depth++) {
        const unsigned byte = (unsigned char)text.text[depth];
        const size_t first = first_word(spellings, words, n, depth, byte);
        n = first_word(spellings, words, n, depth, byte + 1) - first;
        words += first;
        if (n && words->length == depth + 1) longest = words;
    }
    return longest;
}

/* Writes the listed words' ids, and hands the text between them to `encode_rest`. */
static void find_words(encoder *e, const weir_buffer *list, weir_span text,
                       void (*encode_rest)(encoder *, weir_span))
{
    for (size_t at = 0; list->length && at < text.length;) {
        const weir_word *word =
            longest_word(e->encoding->spellings.data, list, weir_span_skip(text, at));
        if (!word) {
            at++;
            continue;
        }
        encode_rest(e, (weir_span){text.text, at});
        weir_buffer_append(e->ids, &word->id, sizeof word->id);
        text = weir_span_skip(text, at + word->length);
        at = 0;
    }
    encode_rest(e, text);
}

static void encode_normal(encoder *e, weir_span text) { split_and_merge(e, text, 0); }

void weir_unmark_spaces(weir_span text, weir_buffer *out)
{
    while (text.length) {
        weir_span plain;
        const bool marked = weir_span_cut(&text, WEIR_SPACE_MARK, &plain);
        weir_buffer_append(out, plain.text, plain.length);
        if (marked) weir_buffer_append_text(out, " ");
    }
}

static void encode_raw(encoder *e, weir_span text)
{
    if (e->encoding->nfc) {
        weir_buffer_truncate(&e->normal, 0);
        weir_nfc(text, &e->normal);
        e->ids->failed |= e->normal.failed;
        text = weir_span_of_buffer(&e->normal);
    }
    if (e->encoding->marks_spaces) {
        weir_buffer_truncate(&e->unmarked, 0);
        weir_unmark_spaces(text, &e->unmarked);
        e->ids->failed |= e->unmarked.failed;
        text = weir_span_of_buffer(&e->unmarked);
    }
    find_words(e, &e->encoding->normal_words, text, encode_normal);
}

weir_status weir_encode(const weir_encoding *encoding, weir_span text, weir_buffer *ids,
                        weir_error *err)
{
    if (text.length > WEIR_GIB)
        return weir_fail(err, WEIR_E_LIMIT, "a text of %s is past the limit of 1 GiB",
                         weir_size(text.length).text);
    encoder e = {.encoding = encoding, .ids = ids};
    e.scratch.quota = e.normal.quota = e.unmarked.quota = ids->quota;
    find_words(&e, &encoding->raw_words, text, encode_raw);
    weir_buffer_free(&e.scratch);
    weir_buffer_free(&e.normal);
    weir_buffer_free(&e.unmarked);
    return weir_buffer_status(ids, err);
}
