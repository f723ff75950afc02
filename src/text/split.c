/* A function named for part of a pattern returns where its match ends, or 0 if there is none. */
#include "text/split.h"

#include "base/numbers.h"
#include "base/utf8.h"
#include "text/unicode.h"

enum {
    UPPER = WEIR_CLASS_UPPER,
    LOWER = WEIR_CLASS_LOWER,
    EITHER_CASE = WEIR_CLASS_CASELESS | WEIR_CLASS_MARK,
    LETTER = WEIR_CLASS_LETTER,
    MARK = WEIR_CLASS_MARK,
    NUMBER = WEIR_CLASS_NUMBER,
    SPACE = WEIR_CLASS_SPACE,
    HAN = WEIR_CLASS_HAN,
    ANY = 0x100, /* every character has this bit, and the end of the text has none */
};

typedef struct {
    unsigned classes;
    size_t end;
} character;

static character character_at(weir_span text, size_t at)
{
    if (at == text.length) return (character){0, at};
    uint32_t code = (unsigned char)text.text[at];
    const size_t bytes =
        code < 0x80 ? 1 : weir_utf8_decode(text.text + at, text.length - at, &code);
    return (character){ANY | weir_unicode_classes(code), at + bytes};
}

static bool is_newline(char c) { return c == '\r' || c == '\n'; }

/* Passes up to `most` characters that are in a class of `wanted` and in none of `unwanted`. */
static size_t skip_some(weir_span text, size_t at, unsigned wanted, unsigned unwanted, size_t most)
{
    for (; most; most--) {
        const character c = character_at(text, at);
        if (!(c.classes & wanted) || c.classes & unwanted) break;
        at = c.end;
    }
    return at;
}

/* [wanted, less unwanted]+ */
static size_t run(weir_span text, size_t at, unsigned wanted, unsigned unwanted)
{
    const size_t end = skip_some(text, at, wanted, unwanted, SIZE_MAX);
    return end > at ? end : 0;
}

/* 's|'t|'re|'ve|'m|'ll|'d. Ignoring case also makes U+017F, the long s, an s. */
static size_t contraction(weir_span text, size_t at, bool ignore_case)
{
    static const char suffixes[][3] = {"s", "t", "re", "ve", "m", "ll", "d"};
    if (at == text.length || text.text[at] != '\'') return 0;
    weir_span rest = weir_span_skip(text, at + 1);
    if (ignore_case && weir_span_take(&rest, "\xc5\xbf")) return at + 3;
    char next[2] = {0};
    for (size_t i = 0; i < 2 && i < rest.length; i++)
        next[i] = (char)(rest.text[i] | (ignore_case ? 0x20 : 0));
    for (size_t i = 0; i < WEIR_COUNT(suffixes); i++) {
        const size_t length = strlen(suffixes[i]);
        if (memcmp(next, suffixes[i], length) == 0) return at + 1 + length;
    }
    return 0;
}

/* [^\r\n\p{L}\p{N}] */
static size_t word_prefix(weir_span text)
{
    return is_newline(text.text[0]) ? 0 : skip_some(text, 0, ANY, LETTER | NUMBER, 1);
}

/* " ?[^\s\p{N}letters]+[\r\n]*" */
static size_t symbols(weir_span text, unsigned letters)
{
    size_t end = run(text, text.text[0] == ' ', ANY, SPACE | NUMBER | letters);
    while (end && end < text.length && is_newline(text.text[end])) end++;
    return end;
}

/* \s+(?!\S)|\s+, and before those \s*[\r\n]+ if `by_line`. The text starts with a space. */
static size_t spaces(weir_span text, bool by_line)
{
    size_t last = 0, end = 0, line_end = 0;
    for (character c; (c = character_at(text, end)).classes & SPACE; end = c.end) {
        last = end;
        if (is_newline(text.text[end])) line_end = c.end;
    }
    if (by_line && line_end) return line_end;
    return end < text.length && last ? last : end;
}

/* What follows the words in every pattern since GPT-2's. */
static size_t other_than_word(weir_span text, unsigned letters, size_t most_digits)
{
    size_t end = skip_some(text, 0, NUMBER, 0, most_digits);
    if (!end) end = symbols(text, letters);
    return end ? end : spaces(text, true);
}

size_t weir_split_gpt2(weir_span text)
{
    const size_t start = text.text[0] == ' ';
    size_t end = contraction(text, 0, false);
    if (!end) end = run(text, start, LETTER, 0);
    if (!end) end = run(text, start, NUMBER, 0);
    if (!end) end = run(text, start, ANY, SPACE | LETTER | NUMBER);
    return end ? end : spaces(text, false);
}

static size_t split_like_llama3(weir_span text, unsigned letters, size_t most_digits)
{
    size_t end = contraction(text, 0, true);
    if (!end) end = run(text, word_prefix(text), letters, 0);
    if (!end) end = run(text, 0, letters, 0);
    return end ? end : other_than_word(text, letters, most_digits);
}

static size_t split_llama3(weir_span text) { return split_like_llama3(text, LETTER, 3); }
static size_t split_qwen2(weir_span text) { return split_like_llama3(text, LETTER, 1); }
static size_t split_qwen35(weir_span text) { return split_like_llama3(text, LETTER | MARK, 1); }

weir_splitter weir_splitter_for(weir_span pattern)
{
#define OPENING "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?"
#define ENDING "\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
    static const struct {
        const char *pattern;
        weir_splitter split;
    } known[] = {
        {"'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+",
         weir_split_gpt2},
        {OPENING "\\p{L}+|\\p{N}{1,3}| ?[^\\s\\p{L}" ENDING, split_llama3},
        {OPENING "\\p{L}+|\\p{N}| ?[^\\s\\p{L}" ENDING, split_qwen2},
        {OPENING "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}" ENDING, split_qwen35},
    };
    for (size_t i = 0; i < WEIR_COUNT(known); i++)
        if (weir_span_is(pattern, known[i].pattern)) return known[i].split;
    return NULL;
}

static size_t split_digits(weir_span text, size_t most)
{
    const size_t end = skip_some(text, 0, NUMBER, 0, most);
    return end ? end : run(text, 0, ANY, NUMBER);
}

size_t weir_split_each_digit(weir_span text) { return split_digits(text, 1); }
size_t weir_split_digit_runs(weir_span text) { return split_digits(text, SIZE_MAX); }

size_t weir_split_kimi_slices(weir_span text)
{
    enum { SLICE = 400000 };
    return text.length <= SLICE ? text.length : skip_some(text, 0, ANY, 0, SLICE);
}

size_t weir_split_kimi_runs(weir_span text)
{
    enum { LONGEST_RUN = 25000 };
    if (text.length <= LONGEST_RUN) return text.length;
    size_t at = 0, in_run = 0;
    for (bool was_blank = false; at < text.length;) {
        uint32_t code;
        const size_t bytes = weir_utf8_decode(text.text + at, text.length - at, &code);
        const bool blank = weir_unicode_is_blank(code);
        in_run = blank == was_blank ? in_run + 1 : 1;
        if (in_run > LONGEST_RUN) break;
        was_blank = blank;
        at += bytes;
    }
    return at;
}

/* [upper]*[lower]+, without Han. Caseless letters and marks are in both sets, so if no lower-case
 * letter follows the first set's run, the match ends at the last of those. */
static size_t lower_word(weir_span text, size_t at)
{
    size_t fallback = 0;
    for (;;) {
        const character c = character_at(text, at);
        if (c.classes & LOWER) return run(text, at, LOWER | EITHER_CASE, HAN);
        if (c.classes & HAN || !(c.classes & (UPPER | EITHER_CASE))) return fallback;
        if (c.classes & EITHER_CASE) fallback = c.end;
        at = c.end;
    }
}

size_t weir_split_kimi(weir_span text)
{
    size_t end = run(text, 0, HAN, 0);
    if (end) return end;
    const size_t start = word_prefix(text);
    end = lower_word(text, start);
    if (!end && start) end = lower_word(text, 0); /* a mark can be the prefix or the word */
    if (!end) end = run(text, start, UPPER, 0);   /* [upper]+[lower]*, which is all that is left */
    if (!end) return other_than_word(text, LETTER, 3);
    const size_t longer = contraction(text, end, true);
    return longer ? longer : end;
}
