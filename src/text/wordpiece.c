/* Normalises a character at a time, cuts words at spaces and punctuation, and takes the longest
 * token again and again. A word of which any part has no token is unknown as a whole. */
#include <string.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "text/subwords.h"
#include "text/unicode.h"

enum { PREFIX_BYTES = 2 }; /* "##" */

typedef struct {
    const weir_subwords *subwords;
    weir_buffer *ids;
    weir_buffer word; /* after room for the prefix */
    uint64_t n_characters;
} encoder;

/* The prefix of a later piece overwrites the end of the piece before it. */
static bool add_pieces(encoder *e)
{
    char *word = e->word.data;
    for (size_t at = PREFIX_BYTES, end; at < e->word.length; at = end) {
        const size_t from = at == PREFIX_BYTES ? at : at - PREFIX_BYTES;
        int32_t id = WEIR_NO_TOKEN;
        memset(word + from, '#', at - from);
        for (end = WEIR_MIN(e->word.length, from + e->subwords->longest); end > at; end--) {
            id = weir_vocab_find(&e->subwords->vocab, (weir_span){word + from, end - from});
            if (id != WEIR_NO_TOKEN) break;
        }
        if (id == WEIR_NO_TOKEN) return false;
        weir_buffer_append(e->ids, &id, sizeof id);
    }
    return true;
}

static void end_word(encoder *e)
{
    const size_t before = e->ids->length;
    if (e->n_characters > e->subwords->most_characters || !add_pieces(e)) {
        weir_buffer_truncate(e->ids, before);
        weir_buffer_append(e->ids, &e->subwords->unknown_id, sizeof(int32_t));
    }
    weir_buffer_truncate(&e->word, WEIR_MIN(PREFIX_BYTES, e->word.length));
    e->n_characters = 0;
}

static bool is_punctuation(uint32_t code)
{
    if (code < 0x80) return weir_unicode_classes(code) & WEIR_UNICODE_SIGN;
    return weir_unicode_category_of(code) == WEIR_UNICODE_PUNCTUATION;
}

/* BERT's own list of blocks, which is not quite the script. */
static bool is_han(uint32_t code)
{
    static const uint32_t ranges[][2] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},
                                         {0x20000, 0x2a6df}, {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf},
                                         {0x2f800, 0x2fa1f}};
    for (size_t i = 0; i < WEIR_COUNT(ranges) && code >= ranges[i][0]; i++)
        if (code <= ranges[i][1]) return true;
    return false;
}

static void add_normal(encoder *e, uint32_t code)
{
    const bool stands_alone = is_punctuation(code) || (e->subwords->isolates_han && is_han(code)),
               is_space = weir_unicode_classes(code) & WEIR_UNICODE_SPACE;
    char bytes[4];
    if (stands_alone || is_space) end_word(e);
    if (!is_space && e->n_characters++ < e->subwords->most_characters)
        weir_buffer_append(&e->word, bytes, weir_utf8_encode(code, bytes));
    if (stands_alone) end_word(e);
}

static void add_cased(encoder *e, uint32_t code)
{
    uint32_t lower[WEIR_UNICODE_MAX_CASED];
    const size_t n = e->subwords->lowers ? weir_unicode_recase(code, false, lower) : 0;
    for (size_t i = 0; i < n; i++) add_normal(e, lower[i]);
    if (!n) add_normal(e, code);
}

static bool is_noise(uint32_t code)
{
    return code == WEIR_UTF8_REPLACEMENT ||
           (weir_unicode_category_of(code) == WEIR_UNICODE_CONTROL && code != '\t' &&
            code != '\n' && code != '\r');
}

void weir_wordpiece_encode(const weir_subwords *s, weir_span text, size_t enough, weir_buffer *ids)
{
    encoder e = {.subwords = s, .ids = ids};
    weir_buffer bare = {0};
    weir_buffer_zeros(&e.word, PREFIX_BYTES);
    while (text.length && ids->length / sizeof(int32_t) <= enough) {
        uint32_t code;
        text = weir_span_skip(text, weir_utf8_decode(text.text, text.length, &code));
        if (code >= WEIR_UTF8_INVALID) code = WEIR_UTF8_REPLACEMENT;
        if (s->cleans && is_noise(code)) continue;
        if (!s->strips_accents || code < 0x80) {
            add_cased(&e, code);
            continue;
        }
        weir_buffer_truncate(&bare, 0);
        weir_unicode_strip_accents(code, &bare);
        for (size_t at = 0; at < bare.length;) {
            at += weir_utf8_decode(bare.data + at, bare.length - at, &code);
            add_cased(&e, code);
        }
    }
    end_word(&e);
    ids->failed |= e.word.failed || bare.failed;
    weir_buffer_free(&e.word);
    weir_buffer_free(&bare);
}
