#include "text/encoding.h"

#include "base/numbers.h"
#include "text/unicode.h"

typedef struct {
    const weir_encoding *encoding;
    weir_text_place place; /* of the text in hand */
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

/* Writes the listed words' ids, and hands each text between them to `encode_rest`. */
static void find_words(encoder *e, const weir_buffer *list, weir_span text,
                       void (*encode_rest)(encoder *, weir_span))
{
    for (size_t from = 0; from < text.length && !e->ids->failed;) {
        weir_span covered = weir_span_skip(text, text.length);
        const weir_word *word =
            weir_find_word(list, e->encoding->spellings.data, text, from, &covered);
        const size_t start = (size_t)(covered.text - text.text);
        if (start > from) encode_rest(e, (weir_span){text.text + from, start - from});
        if (word) weir_buffer_append(e->ids, &word->id, sizeof word->id);
        if (e->place == WEIR_TEXT_FIRST) e->place = WEIR_TEXT_AFTER_MARKER;
        from = start + covered.length;
    }
}

void weir_unmark_spaces(weir_span text, weir_buffer *out)
{
    while (text.length) {
        weir_span plain;
        const bool marked = weir_span_cut(&text, WEIR_SPACE_MARK, &plain);
        weir_buffer_append(out, plain.text, plain.length);
        if (marked) weir_buffer_append_text(out, " ");
    }
}

static void encode_normal(encoder *e, weir_span text)
{
    if (e->encoding->marks_spaces) {
        weir_span rest = text;
        const bool has_space = *text.text == ' ' || weir_span_take(&rest, WEIR_SPACE_MARK);
        weir_buffer_truncate(&e->unmarked, 0);
        if (!has_space && (e->encoding->metaspace_places & e->place))
            weir_buffer_append_text(&e->unmarked, " ");
        weir_unmark_spaces(text, &e->unmarked);
        e->ids->failed |= e->unmarked.failed;
        text = weir_span_of_buffer(&e->unmarked);
    }
    split_and_merge(e, text, 0);
}

weir_span weir_normalize(const weir_encoding *encoding, weir_span text, weir_text_place place,
                         weir_buffer *out)
{
    if (!encoding->nfc && !encoding->replaces_spaces) return text;
    weir_buffer_truncate(out, 0);
    if (encoding->prepends_mark && place != WEIR_TEXT_CONTINUED)
        weir_buffer_append_text(out, WEIR_SPACE_MARK);
    while (text.length) { /* nothing composes with a space, so NFC may stop at each */
        weir_span part = text;
        const bool at_space = encoding->replaces_spaces && weir_span_cut(&text, " ", &part);
        if (encoding->nfc)
            weir_nfc(part, out);
        else
            weir_buffer_append(out, part.text, part.length);
        if (!at_space) break;
        weir_buffer_append_text(out, WEIR_SPACE_MARK);
    }
    return weir_span_of_buffer(out);
}

static void encode_raw(encoder *e, weir_span text)
{
    text = weir_normalize(e->encoding, text, e->place, &e->normal);
    e->ids->failed |= e->normal.failed;
    find_words(e, &e->encoding->normal_words, text, encode_normal);
}

weir_status weir_encode_at(const weir_encoding *encoding, weir_span text, weir_text_place place,
                           weir_buffer *ids, weir_error *err)
{
    if (text.length > WEIR_GIB)
        return weir_fail(err, WEIR_E_LIMIT, "a text of %s is past the limit of 1 GiB",
                         weir_size(text.length).text);
    encoder e = {.encoding = encoding, .place = place, .ids = ids};
    e.scratch.quota = e.normal.quota = e.unmarked.quota = ids->quota;
    find_words(&e, &encoding->raw_words, text, encode_raw);
    weir_buffer_free(&e.scratch);
    weir_buffer_free(&e.normal);
    weir_buffer_free(&e.unmarked);
    return weir_buffer_status(ids, err);
}
