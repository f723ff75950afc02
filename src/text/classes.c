#include "text/classes.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "text/unicode.h"

/* As a byte-level tokenizer.json writes a byte: itself if it shows, else from U+0100 on. */
static uint32_t spelled(uint8_t byte)
{
    if (byte <= ' ') return 0x100 + byte;
    if (byte >= 0x7f && byte <= 0xa0) return 0x121 + byte - 0x7f;
    return byte == 0xad ? 0x143 : byte;
}

/* False if the text is not whole characters, or has the one that stands in for a broken one. */
static bool fold(weir_span text, weir_buffer *out)
{
    for (uint32_t code; text.length;) {
        text = weir_span_skip(text, weir_utf8_decode(text.text, text.length, &code));
        if (code >= WEIR_UTF8_INVALID || code == WEIR_UTF8_REPLACEMENT) return false;
        weir_unicode_fold(code, out);
    }
    return true;
}

static bool is_plain_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

static void merge_spaces(weir_buffer *text)
{
    size_t n = 0;
    for (size_t i = 0; i < text->length; i++) {
        if (!is_plain_space(text->data[i]))
            text->data[n++] = text->data[i];
        else if (!n || text->data[n - 1] != ' ')
            text->data[n++] = ' ';
    }
    weir_buffer_truncate(text, n);
}

static weir_span trim(weir_span text)
{
    weir_span kept = {text.text, 0};
    for (uint32_t code; text.length;) {
        const char *at = text.text;
        text = weir_span_skip(text, weir_utf8_decode(text.text, text.length, &code));
        if (weir_unicode_classes(code) & WEIR_UNICODE_SPACE) continue;
        if (!kept.length) kept.text = at;
        kept.length = (size_t)(text.text - kept.text);
    }
    return kept;
}

/* What a token has in common with the others of its class. It may lie in `room`. */
static weir_span key_of(const weir_vocab *vocab, int32_t id, weir_buffer *room)
{
    const weir_span text = weir_vocab_bytes(vocab, id);
    weir_buffer_truncate(room, 0);
    if (fold(text, room)) {
        merge_spaces(room);
        const weir_span folded = weir_span_of_buffer(room), trimmed = trim(folded);
        if (weir_span_is(folded, " ")) return folded;
        return trimmed.length ? trimmed : text;
    }
    if (weir_vocab_kind(vocab, id) != WEIR_TOKEN_ORDINARY) return text;
    weir_buffer_truncate(room, 0);
    for (size_t i = 0; i < text.length; i++) {
        char bytes[4];
        weir_buffer_append(room, bytes, weir_utf8_encode(spelled((uint8_t)text.text[i]), bytes));
    }
    return weir_span_of_buffer(room);
}

typedef struct {
    union {
        size_t at; /* among the keys' bytes, while those still grow */
        const char *text;
    };
    uint32_t length, id;
} keyed;

static int compare_keys(const keyed *a, const keyed *b)
{
    if (a->length != b->length) return a->length < b->length ? -1 : 1;
    return a->length ? memcmp(a->text, b->text, a->length) : 0;
}

static int compare_tokens(const void *left, const void *right)
{
    const keyed *a = left, *b = right;
    const int order = compare_keys(a, b);
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

static uint32_t number_classes(keyed *tokens, size_t n, uint32_t *classes, uint32_t n_ids)
{
    qsort(tokens, n, sizeof *tokens, compare_tokens);
    memset(classes, 0xff, n_ids * sizeof *classes);
    for (size_t i = 0; i < n; i++) /* for now, the first id of its class */
        classes[tokens[i].id] = i && !compare_keys(&tokens[i - 1], &tokens[i])
                                    ? classes[tokens[i - 1].id]
                                    : tokens[i].id;
    uint32_t n_classes = 0;
    for (uint32_t id = 0; id < n_ids; id++) {
        const uint32_t first = classes[id];
        classes[id] = first == id ? n_classes++ : first < id ? classes[first] : 0;
    }
    return n_classes;
}

weir_status weir_token_classes(const weir_vocab *vocab, uint32_t n_ids, uint32_t *classes,
                               uint32_t *n_classes, weir_error *err)
{
    keyed *tokens = malloc(n_ids * sizeof *tokens);
    if (!tokens) return weir_fail_memory(err);
    weir_buffer keys = {0}, room = {0};
    size_t n = 0;
    for (uint32_t id = 0; id < n_ids; id++) {
        if (weir_vocab_kind(vocab, (int32_t)id) == WEIR_TOKEN_UNUSED) continue;
        const weir_span key = key_of(vocab, (int32_t)id, &room);
        tokens[n++] = (keyed){.at = keys.length, .length = (uint32_t)key.length, .id = id};
        weir_buffer_append(&keys, key.text, key.length);
    }
    const bool failed = keys.failed || room.failed;
    for (size_t i = 0; !failed && i < n; i++)
        tokens[i].text = weir_span_of_buffer(&keys).text + tokens[i].at;
    if (!failed) *n_classes = number_classes(tokens, n, classes, n_ids);
    weir_buffer_free(&keys);
    weir_buffer_free(&room);
    free(tokens);
    return failed ? weir_fail_memory(err) : WEIR_OK;
}
