/* A function named for part of a pattern returns where its match ends, or 0 if there is none. */
#include "text/split.h"

#include "base/numbers.h"
#include "base/utf8.h"
#include "text/unicode.h"

enum {
    UPPER = WEIR_UNICODE_UPPER,
    LOWER = WEIR_UNICODE_LOWER,
    EITHER_CASE = WEIR_UNICODE_CASELESS | WEIR_UNICODE_MARK,
    LETTER = WEIR_UNICODE_LETTER,
    MARK = WEIR_UNICODE_MARK,
    NUMBER = WEIR_UNICODE_NUMBER,
    SPACE = WEIR_UNICODE_SPACE,
    HAN = WEIR_UNICODE_HAN,
    SIGN = WEIR_UNICODE_SIGN,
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

/* " ?[wanted, less unwanted]+[\r\n]*" */
static size_t symbols(weir_span text, unsigned wanted, unsigned unwanted)
{
    size_t end = run(text, text.text[0] == ' ', wanted, unwanted);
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
    if (!end) end = symbols(text, ANY, SPACE | NUMBER | letters);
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

static size_t split_digits(weir_span text, size_t most)
{
    const size_t end = skip_some(text, 0, NUMBER, 0, most);
    return end ? end : run(text, 0, ANY, NUMBER);
}

size_t weir_split_each_digit(weir_span text) { return split_digits(text, 1); }
size_t weir_split_digit_runs(weir_span text) { return split_digits(text, SIZE_MAX); }

size_t weir_split_before_spaces(weir_span text)
{
    const char *space = memchr(text.text + 1, ' ', text.length - 1);
    return space ? (size_t)(space - text.text) : text.length;
}

static size_t split_three_digits(weir_span text) { return split_digits(text, 3); }

static size_t split_han_and_kana(weir_span text)
{
    size_t at = 0;
    for (bool first_is_in = false; at < text.length;) {
        uint32_t code;
        const size_t bytes = weir_utf8_decode(text.text + at, text.length - at, &code);
        const bool is_in = (code >= 0x4e00 && code <= 0x9fa5) || (code >= 0x3040 && code <= 0x30ff);
        if (!at) first_is_in = is_in;
        if (is_in != first_is_in) break;
        at += bytes;
    }
    return at;
}

static bool is_ascii_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

static size_t deepseek_match(weir_span text)
{
    const character first = character_at(text, 0);
    size_t end = 1;
    while (first.end == 1 && first.classes & SIGN && end < text.length &&
           is_ascii_letter(text.text[end]))
        end++;
    if (end > 1) return end;
    const bool prefixed = !is_newline(text.text[0]) && !(first.classes & (LETTER | MARK | SIGN));
    end = run(text, prefixed ? first.end : 0, LETTER | MARK, 0);
    if (!end) end = symbols(text, SIGN, 0);
    return end || !(first.classes & SPACE) ? end : spaces(text, true);
}

/* Its pattern matches no digit or control character, except before a word. */
static size_t split_deepseek(weir_span text)
{
    size_t end = deepseek_match(text);
    if (end) return end;
    do end = character_at(text, end).end;
    while (end < text.length && !deepseek_match(weir_span_skip(text, end)));
    return end;
}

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

/* [upper]*[lower]+, less `unwanted`. Caseless letters and marks are in both sets, so if no
 * lower-case letter follows the first set's run, the match ends at the last of those. */
static size_t lower_word(weir_span text, size_t at, unsigned unwanted)
{
    size_t fallback = 0;
    for (;;) {
        const character c = character_at(text, at);
        if (c.classes & LOWER) return run(text, at, LOWER | EITHER_CASE, unwanted);
        if (c.classes & unwanted || !(c.classes & (UPPER | EITHER_CASE))) return fallback;
        if (c.classes & EITHER_CASE) fallback = c.end;
        at = c.end;
    }
}

/* The words of o200k's pattern and Kimi's, which end where a capital starts. */
static size_t cased_word(weir_span text, unsigned unwanted)
{
    const size_t start = word_prefix(text);
    size_t end = lower_word(text, start, unwanted);
    if (!end && start) end = lower_word(text, 0, unwanted); /* a mark is a prefix or a word */
    if (!end) end = run(text, start, UPPER, 0); /* [upper]+[lower]*, which is all that is left */
    const size_t longer = end ? contraction(text, end, true) : 0;
    return longer ? longer : end;
}

size_t weir_split_kimi(weir_span text)
{
    size_t end = run(text, 0, HAN, 0);
    if (!end) end = cased_word(text, HAN);
    return end ? end : other_than_word(text, LETTER, 3);
}

/* Its symbols take the slashes after a line break too. */
static size_t split_o200k(weir_span text)
{
    size_t end = cased_word(text, 0);
    if (end) return end;
    end = symbols(text, ANY, SPACE | NUMBER | LETTER);
    while (end && end < text.length && (text.text[end] == '/' || is_newline(text.text[end]))) end++;
    return end ? end : other_than_word(text, LETTER, 3);
}

/* A file may hold a line break itself where `known` has its escape. */
static bool is_pattern(weir_span pattern, const char *known)
{
    for (weir_span rest = weir_span_of(known); pattern.length;) {
        const char c = *pattern.text;
        if (!weir_span_take(&rest, c == '\n' ? "\\n" : c == '\r' ? "\\r" : (char[]){c, 0}) || !c)
            break;
        pattern = weir_span_skip(pattern, 1);
        if (!rest.length) return !pattern.length;
    }
    return false;
}

#define SUFFIX "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define PREFIX "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define ENDING "\\p{N}]+[\\r\\n]*|" SPACES
#define CASED_WORD(less)                                                                           \
    PREFIX "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}" less "]*[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}" less        \
           "]+" SUFFIX "?|" PREFIX "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}" less                      \
           "]+[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}" less "]*" SUFFIX "?"
static const struct {
    const char *pattern;
    weir_splitter split;
    bool matches_all;
    const char *name;
} known[] = {
    {"'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+",
     weir_split_gpt2, true, "gpt2"},
    {SUFFIX "|" PREFIX "\\p{L}+|\\p{N}{1,3}| ?[^\\s\\p{L}" ENDING, split_llama3, true, "llama3"},
    {SUFFIX "|" PREFIX "\\p{L}+|\\p{N}| ?[^\\s\\p{L}" ENDING, split_qwen2, true, "qwen2"},
    {SUFFIX "|" PREFIX "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}" ENDING, split_qwen35, true,
     "qwen35"},
    {"[\\p{Han}]+|" CASED_WORD("&&[^\\p{Han}]") "|\\p{N}{1,3}| ?[^\\s\\p{L}" ENDING,
     weir_split_kimi, true, "kimi"},
    {CASED_WORD("") "|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|" SPACES, split_o200k, true,
     "o200k"},
    {"\\p{N}{1,3}", split_three_digits, false, "three digits"},
    {"[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", split_han_and_kana, false, "han and kana"},
    {"[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|"
     "[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES,
     split_deepseek, false, "deepseek"},
};

weir_splitter weir_splitter_for(weir_span pattern, bool *matches_all)
{
    for (size_t i = 0; i < WEIR_COUNT(known); i++)
        if (is_pattern(pattern, known[i].pattern)) {
            *matches_all = known[i].matches_all;
            return known[i].split;
        }
    return NULL;
}

const char *weir_split_pattern(const char *name)
{
    for (size_t i = 0; i < WEIR_COUNT(known); i++)
        if (strcmp(known[i].name, name) == 0) return known[i].pattern;
    return NULL;
}
