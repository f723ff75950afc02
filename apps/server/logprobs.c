#include "logprobs.h"

#include <string.h>

#include "transcript.h"

#define IMPOSSIBLE (-9999.0) /* JSON has no infinity; this is what OpenAI sends */

/* A token that is not whole characters is spelled as OpenAI spells it. */
static json_t *spelling(const char *bytes, size_t length)
{
    json_t *text = memchr(bytes, 0, length) ? NULL : json_stringn(bytes, length);
    if (text) return text;
    byte_buffer escaped = {0};
    bytes_printf(&escaped, "bytes:");
    for (size_t i = 0; i < length; i++) bytes_printf(&escaped, "\\x%02x", (unsigned char)bytes[i]);
    text = bytes_string(&escaped);
    bytes_free(&escaped);
    return text;
}

static json_t *token_of(const weir_tokenizer *tokenizer, const weir_logprob *token)
{
    size_t length;
    const char *bytes = weir_token_bytes(tokenizer, token->id, &length);
    json_t *list = json_array();
    for (size_t i = 0; i < length; i++)
        list = appended(list, json_integer((unsigned char)bytes[i]));
    return json_pack("{s:o, s:f, s:o}", "token", spelling(length ? bytes : "", length), "logprob",
                     token->logprob > IMPOSSIBLE ? (double)token->logprob : IMPOSSIBLE, "bytes",
                     list);
}

json_t *logprobs_entry(const weir_tokenizer *tokenizer, const weir_logprob *sampled,
                       const weir_logprob *top, uint32_t n_top)
{
    json_t *others = json_array();
    for (uint32_t i = 0; i < n_top; i++) others = appended(others, token_of(tokenizer, &top[i]));
    return merged(token_of(tokenizer, sampled), json_pack("{s:o}", "top_logprobs", others));
}

bool is_markup_token(const weir_tokenizer *tokenizer, int32_t id)
{
    size_t length, n_ids;
    const char *bytes = weir_token_bytes(tokenizer, id, &length);
    if (length < 3 || !((bytes[0] == '<' && bytes[length - 1] == '>') ||
                        (bytes[0] == '[' && bytes[length - 1] == ']')))
        return false;
    int32_t *ids;
    if (weir_tokenize(tokenizer, bytes, length, &ids, &n_ids, NULL)) return false;
    const bool is_text = n_ids == 1 && ids[0] == id;
    weir_free(ids);
    return !is_text;
}
