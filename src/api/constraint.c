/* The public functions for constraints. */
#include "chat/tokenizer.h"

const char *weir_token_bytes(const weir_tokenizer *tokenizer, int32_t id, size_t *length)
{
    const weir_span bytes = weir_vocab_bytes(&tokenizer->encoding.vocab, id);
    *length = bytes.length;
    return bytes.text;
}

static weir_status not_yet(weir_error *err)
{
    return weir_fail(err, WEIR_E_UNSUPPORTED, "constraints are not implemented yet");
}

weir_status weir_constraint_new(const weir_tokenizer *tokenizer, const weir_prompt *prompt,
                                const weir_constraint_options *options,
                                weir_constraint **constraint, weir_error *err)
{
    (void)tokenizer, (void)prompt;
    *constraint = NULL;
    return options && options->schema ? not_yet(err) : WEIR_OK;
}

void weir_constraint_free(weir_constraint *constraint) { (void)constraint; }

weir_status weir_constraint_push(weir_constraint *constraint, int32_t id, weir_error *err)
{
    (void)constraint, (void)id;
    return not_yet(err);
}
