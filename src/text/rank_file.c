/* Loads Kimi's tokenizer. Each line of its rank file is a token in base64, a space and its id; the
 * 256 ids after the last are control tokens. */
#include <stdio.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "text/base64.h"
#include "text/encoding.h"

enum { N_CONTROL_TOKENS = 256 };

static bool parse_id(weir_span digits, uint64_t *id)
{
    *id = 0;
    for (size_t i = 0; i < digits.length; i++) {
        if (digits.text[i] < '0' || digits.text[i] > '9') return false;
        *id = *id * 10 + (uint64_t)(digits.text[i] - '0');
    }
    return digits.length >= 1 && digits.length <= 18;
}

static weir_status read_line(weir_vocab *vocab, weir_span line, weir_buffer *token, weir_error *err)
{
    weir_span base64, digits;
    uint64_t id;
    weir_buffer_truncate(token, 0);
    weir_span_cut(&line, " ", &base64);
    weir_span_cut(&(weir_span){base64.text, base64.length}, "=", &digits);
    const bool is_cut = !base64.length || digits.length % 4 == 1;
    if (is_cut || !parse_id(line, &id) || !weir_base64_append(base64, token))
        return weir_fail(err, WEIR_E_CORRUPT,
                         "expected a token in base64, a space and its rank; fetch the file again");
    if (token->failed) return weir_fail_memory(err);
    return weir_vocab_define(vocab, id, weir_span_of_buffer(token), WEIR_TOKEN_ORDINARY, err);
}

static weir_status read_ranks(weir_vocab *vocab, weir_span ranks, weir_error *err)
{
    weir_buffer recoded = {0}, token = {0};
    weir_utf8_from_file(&ranks.text, &ranks.length, &recoded);
    weir_status st = weir_buffer_status(&recoded, err);
    size_t n_tokens = 0;
    for (size_t number = 1; !st && ranks.length; number++) {
        weir_span line;
        weir_span_cut(&ranks, "\n", &line);
        line.length -= line.length && line.text[line.length - 1] == '\r';
        if (!line.length) continue;
        if ((st = read_line(vocab, line, &token, err))) weir_error_prefix(err, "line %zu", number);
        n_tokens++;
    }
    weir_buffer_free(&recoded);
    weir_buffer_free(&token);
    if (!st && n_tokens != vocab->n_tokens)
        return weir_fail(err, WEIR_E_CORRUPT, "it lists %zu tokens for %u ranks; fetch it again",
                         n_tokens, vocab->n_tokens);
    return st;
}

static weir_status define_controls(weir_vocab *vocab, const weir_json *named, weir_error *err)
{
    const uint32_t first = vocab->n_tokens;
    weir_status st = WEIR_OK;
    for (uint32_t id = first; !st && id < first + N_CONTROL_TOKENS; id++) {
        char name[40];
        snprintf(name, sizeof name, "<|reserved_token_%u|>", id);
        st = weir_vocab_define(vocab, id, weir_span_of(name), WEIR_TOKEN_CONTROL, err);
    }
    for (uint32_t i = 0; !st && weir_json_is(named, WEIR_JSON_OBJECT) && i < named->length; i++) {
        const weir_json *token = &named->items[i];
        const weir_span name = weir_span_of_json(weir_json_get(token, "content"));
        uint64_t id;
        if (!parse_id(weir_span_of(token->key), &id) || id - first >= N_CONTROL_TOKENS ||
            !name.length)
            return weir_fail(err, WEIR_E_CORRUPT,
                             "its %u ranks do not fit control token \"%s\" of "
                             "tokenizer_config.json; fetch both files again",
                             first, token->key);
        st = weir_vocab_define(vocab, id, name, WEIR_TOKEN_CONTROL, err);
    }
    return st;
}

weir_status weir_encoding_load_ranks(weir_encoding *encoding, weir_span ranks,
                                     const weir_json *control_tokens, weir_error *err)
{
    *encoding = (weir_encoding){
        .splitters = {weir_split_kimi_slices, weir_split_kimi_runs, weir_split_kimi},
        .n_splitters = 3,
        .start_id = encoding->end_id = WEIR_NO_TOKEN,
    };
    weir_status st;
    if ((st = read_ranks(&encoding->vocab, ranks, err))) return st;
    if ((st = define_controls(&encoding->vocab, control_tokens, err))) return st;
    if ((st = weir_vocab_index(&encoding->vocab, err))) return st;
    weir_bpe_init(&encoding->bpe, &encoding->vocab, true);
    for (size_t byte = 0; byte < WEIR_COUNT(encoding->bpe.byte_ids); byte++)
        if (encoding->bpe.byte_ids[byte] == WEIR_NO_TOKEN)
            return weir_fail(err, WEIR_E_CORRUPT, "byte 0x%02zx has no token; fetch the file again",
                             byte);
    return WEIR_OK;
}
