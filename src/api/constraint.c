/* Makes constraints. The other public functions on them are in constraint/constraint.c. */
#include "constraint/constraint.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "api/sized.h"
#include "chat/reply_grammar.h"

static weir_lexeme describe(const void *user, int32_t id)
{
    const weir_tokenizer *t = user;
    const int marker = weir_tokenizer_marker(t, id);
    if (weir_tokenizer_stops_at(t, id)) return (weir_lexeme){.symbol = WEIR_SYMBOL_END};
    if (marker >= 0) return (weir_lexeme){.symbol = WEIR_SYMBOL_MARKER + marker};
    const weir_span bytes = weir_vocab_bytes(&t->encoding.vocab, id);
    const bool shows = weir_vocab_kind(&t->encoding.vocab, id) != WEIR_TOKEN_CONTROL;
    return (weir_lexeme){shows ? bytes.text : NULL, bytes.length, WEIR_NO_SYMBOL};
}

static weir_status encode(const void *user, const char *text, size_t length, weir_buffer *ids)
{
    const weir_tokenizer *t = user;
    return weir_encode_at(&t->encoding, (weir_span){text, length}, WEIR_TEXT_CONTINUED, ids, NULL);
}

/* Made at the first need. Of threads that race to it, all keep the first that is done. */
static const weir_lexicon *lexicon_of(const weir_tokenizer *t)
{
    weir_lexicon *_Atomic *shared = &((weir_tokenizer *)t)->lexicon;
    weir_lexicon *known = atomic_load(shared);
    if (known) return known;
    weir_lexicon *made = weir_lexicon_new(t->encoding.vocab.n_tokens, describe, t);
    if (!made || atomic_compare_exchange_strong(shared, &known, made)) return made;
    weir_lexicon_free(made);
    return known;
}

static weir_status make(const weir_tokenizer *tokenizer, const weir_prompt *prompt,
                        const weir_answer *answer, weir_quota quota, weir_constraint **constraint,
                        weir_error *err)
{
    const weir_demands *d = &prompt->demands;
    weir_constraint *c = calloc(1, sizeof *c);
    if (!c) return weir_fail_memory(err);
    c->encode = encode;
    weir_grammar_init(&c->grammar, quota);
    weir_rule_id reply;
    weir_status st =
        weir_reply_grammar(&c->grammar, &c->triggers, tokenizer, prompt, answer, &reply, err);
    if (!st && !(c->lexicon = lexicon_of(tokenizer))) st = weir_fail_memory(err);
    const bool answers = answer->is_json && d->tool_choice != WEIR_TOOLS_REQUIRED;
    if (!st) st = weir_constraint_start(c, reply, answers ? &d->written : NULL, err);
    if (st && c->grammar.quota.was_exceeded) st = weir_quota_refusal(&quota, err);
    c->grammar.quota.held -= quota.held; /* the caller is about to free that */
    if (st)
        weir_constraint_free(c);
    else
        *constraint = c;
    return st;
}

/* An upper bound on what parsing holds: the text, perhaps recoded, and each value in a list that
 * grows and in chunks that may be half empty. */
static uint64_t bytes_to_parse(const char *text, size_t length)
{
    uint64_t n_values = 16;
    for (size_t i = 0; i < length; i++)
        n_values += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return 4 * (uint64_t)length + 6 * n_values * sizeof(weir_json);
}

static weir_status parse_schema(const weir_constraint_options *o, weir_quota *quota,
                                weir_json_document **document, weir_error *err)
{
    const size_t length = o->schema_length ? o->schema_length : strlen(o->schema);
    if (!weir_quota_take(quota, bytes_to_parse(o->schema, length)))
        return weir_quota_refusal(quota, err);
    weir_status st = weir_json_parse_file(o->schema, length, document, err);
    if (!st) return WEIR_OK;
    if (st == WEIR_E_CORRUPT) st = WEIR_E_ARGUMENT;
    if (err) err->status = st;
    weir_error_prefix(err, "the schema");
    return st;
}

weir_status weir_constraint_new(const weir_tokenizer *tokenizer, const weir_prompt *prompt,
                                const weir_constraint_options *options,
                                weir_constraint **constraint, weir_error *err)
{
    static const weir_prompt raw = {.start = WEIR_START_RAW};
    *constraint = NULL;
    if (!prompt) prompt = &raw;
    weir_constraint_options o;
    weir_json_document *document = NULL;
    weir_status st = weir_sized_read(&o, sizeof o, options, "weir_constraint_options", err);
    if (st) return st;
    weir_quota quota = {.most = o.max_bytes ? o.max_bytes : UINT64_MAX};
    if (o.schema && (st = parse_schema(&o, &quota, &document, err))) return st;
    const weir_demands *d = &prompt->demands;
    const weir_answer answer =
        document ? (weir_answer){weir_json_root(document), true, o.strict != 0, "the schema"}
                 : (weir_answer){d->schema, d->answer_format != WEIR_ANSWER_TEXT, d->strict,
                                 "response_format"};
    if (answer.is_json || d->limits_calls || d->tools.length)
        st = make(tokenizer, prompt, &answer, quota, constraint, err);
    weir_json_free(document);
    return st;
}
