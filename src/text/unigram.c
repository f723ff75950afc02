/* Normalises by the longest match, cuts words at spaces, and spells each word with the tokens whose
 * scores have the highest sum. A character without a token is unknown, as is a run of them. */
#include <string.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "text/encoding.h"
#include "text/subwords.h"
#include "text/unicode.h"

enum { MAX_MATCH_BYTES = 64 };

/* The best spelling of a word's first bytes, by its last token. */
typedef struct {
    double score;
    uint32_t length; /* 0: none yet */
    int32_t id;
} path;

typedef struct {
    const weir_subwords *subwords;
    weir_buffer *ids;
    weir_buffer word, paths;
} encoder;

/* 0 past the end, which leads nowhere. */
static uint32_t word_at(const weir_buffer *map, uint64_t index)
{
    uint32_t word = 0;
    if (index < map->length / sizeof word)
        memcpy(&word, map->data + index * sizeof word, sizeof word);
    return word;
}

static uint32_t offset_of(uint32_t unit) { return unit >> 10 << (unit >> 6 & 8); }

/* The map is the size of a trie, that trie as a double array in the units of Darts-clone, and the
 * replacements, each ending in a NUL. Returns the bytes of the longest match, or 0. */
static size_t find_replacement(const weir_buffer *map, weir_span text, weir_span *replacement)
{
    const uint64_t strings = sizeof(uint32_t) + (uint64_t)word_at(map, 0);
    size_t matched = 0;
    uint32_t node = offset_of(word_at(map, 1));
    for (size_t i = 0; i < WEIR_MIN(text.length, MAX_MATCH_BYTES) && text.text[i]; i++) {
        const uint8_t byte = (uint8_t)text.text[i];
        node ^= byte;
        const uint32_t unit = word_at(map, 1ULL + node);
        if ((unit & 0x800000ff) != byte) break;
        node ^= offset_of(unit);
        const uint64_t start = strings + (word_at(map, 1ULL + node) & 0x7fffffff);
        if (!(unit & 0x100) || start >= map->length) continue;
        *replacement = (weir_span){map->data + start, strnlen(map->data + start, MAX_MATCH_BYTES)};
        matched = i + 1;
    }
    return matched;
}

static void extend_paths(const weir_subwords *s, weir_span rest, size_t first_bytes, path *from)
{
    const double *scores = (const void *)s->scores.data;
    for (size_t n = first_bytes; n <= WEIR_MIN(rest.length, WEIR_MAX(s->longest, first_bytes));
         n++) {
        if (n > first_bytes && n < rest.length && (rest.text[n] & 0xc0) == 0x80) continue;
        const int32_t id = weir_vocab_find(&s->vocab, (weir_span){rest.text, n});
        if (id == WEIR_NO_TOKEN && n > first_bytes) continue;
        const double score = from->score + (id == WEIR_NO_TOKEN ? s->unknown_score : scores[id]);
        if (!from[n].length || score > from[n].score)
            from[n] = (path){score, (uint32_t)n, id == WEIR_NO_TOKEN ? s->unknown_id : id};
    }
}

static void end_word(encoder *e)
{
    const weir_span word = weir_span_of_buffer(&e->word);
    weir_buffer_truncate(&e->paths, 0);
    path *paths = weir_buffer_zeros(&e->paths, (word.length + 1) * sizeof *paths);
    if (!paths || !word.length) return;
    for (size_t at = 0, bytes; at < word.length; at += bytes) {
        bytes = weir_utf8_decode(word.text + at, word.length - at, &(uint32_t){0});
        extend_paths(e->subwords, weir_span_skip(word, at), bytes, &paths[at]);
    }
    const size_t first = e->ids->length / sizeof(int32_t);
    int32_t later = WEIR_NO_TOKEN;
    for (size_t at = word.length; at; later = paths[at].id, at -= paths[at].length)
        if (paths[at].id != later || later != e->subwords->unknown_id)
            weir_buffer_append(e->ids, &paths[at].id, sizeof(int32_t));
    int32_t *ids = (void *)e->ids->data; /* they came last first */
    for (size_t i = first, j = e->ids->length / sizeof *ids; i + 1 < j; i++, j--) {
        const int32_t id = ids[i];
        ids[i] = ids[j - 1];
        ids[j - 1] = id;
    }
    weir_buffer_truncate(&e->word, 0);
}

static void add_normal(encoder *e, weir_span text)
{
    enum { MARK = 0x2581 };
    while (text.length) {
        uint32_t code;
        char bytes[4];
        text = weir_span_skip(text, weir_utf8_decode(text.text, text.length, &code));
        if (code >= WEIR_UTF8_INVALID) code = WEIR_UTF8_REPLACEMENT;
        const bool is_space = weir_unicode_classes(code) & WEIR_UNICODE_SPACE;
        if (is_space || code == MARK) end_word(e);
        if (is_space) continue;
        if (!e->word.length && code != MARK) weir_buffer_append_text(&e->word, WEIR_SPACE_MARK);
        weir_buffer_append(&e->word, bytes, weir_utf8_encode(code, bytes));
    }
}

void weir_unigram_encode(const weir_subwords *s, weir_span text, size_t enough, weir_buffer *ids)
{
    encoder e = {.subwords = s, .ids = ids};
    /* No token is longer, so the ids that are wanted lie within this much of a word. */
    const uint64_t most_bytes = ((uint64_t)enough + 2) * WEIR_MAX(s->longest, 4);
    while (text.length && ids->length / sizeof(int32_t) <= enough) {
        weir_span normal = text;
        size_t used = find_replacement(&s->charsmap, text, &normal);
        if (!used) used = normal.length = weir_utf8_decode(text.text, text.length, &(uint32_t){0});
        add_normal(&e, normal);
        if (e.word.length > most_bytes) end_word(&e);
        text = weir_span_skip(text, used);
    }
    end_word(&e);
    ids->failed |= e.word.failed || e.paths.failed;
    weir_buffer_free(&e.word);
    weir_buffer_free(&e.paths);
}
