#include "text/words.h"

#include "base/utf8.h"
#include "text/unicode.h"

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

/* The character at either end of a text, and its bytes. An empty text gives an invalid one. */
static size_t first_character(weir_span text, uint32_t *code)
{
    *code = WEIR_UTF8_INVALID;
    return text.length ? weir_utf8_decode(text.text, text.length, code) : 0;
}

static size_t last_character(weir_span text, uint32_t *code)
{
    for (size_t n = 1; n <= 4 && n <= text.length; n++)
        if (first_character(weir_span_skip(text, text.length - n), code) == n &&
            *code < WEIR_UTF8_INVALID)
            return n;
    *code = WEIR_UTF8_INVALID;
    return 0;
}

static bool is_space(uint32_t code) { return weir_unicode_classes(code) & WEIR_UNICODE_SPACE; }

static bool is_in_word(uint32_t code)
{
    return code == '_' || (weir_unicode_classes(code) &
                           (WEIR_UNICODE_LETTER | WEIR_UNICODE_MARK | WEIR_UNICODE_NUMBER));
}

static bool stands_alone(weir_span text, size_t start, size_t end)
{
    uint32_t before, after;
    last_character((weir_span){text.text, start}, &before);
    first_character(weir_span_skip(text, end), &after);
    return !is_in_word(before) && !is_in_word(after);
}

const weir_word *weir_find_word(const weir_buffer *list, const char *spellings, weir_span text,
                                size_t from, weir_span *covered)
{
    for (size_t start = from, end; list->length && start < text.length; start = end) {
        const weir_word *word = longest_word(spellings, list, weir_span_skip(text, start));
        end = start + (word ? word->length : 1);
        if (!word || (word->single_word && !stands_alone(text, start, end))) continue;
        uint32_t code;
        while (word->lstrip) {
            const size_t bytes = last_character((weir_span){text.text + from, start - from}, &code);
            if (!is_space(code)) break;
            start -= bytes;
        }
        while (word->rstrip) {
            const size_t bytes = first_character(weir_span_skip(text, end), &code);
            if (!is_space(code)) break;
            end += bytes;
        }
        *covered = (weir_span){text.text + start, end - start};
        return word;
    }
    return NULL;
}
