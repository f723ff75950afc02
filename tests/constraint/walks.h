/* What the tests and the fuzzer of constraints share: a vocabulary whose tokens straddle the joints
 * of JSON and of UTF-8, and a check of masks against the slow way to make them. */
#ifndef WEIR_TESTS_WALKS_H
#define WEIR_TESTS_WALKS_H

#include <math.h>

#include "base/numbers.h"
#include "constraint/constraint.h"
#include "support/texts.h"

enum { TOY_VOCAB = 420 };

static inline void load_awkward_toy(weir_tokenizer *t, const weir_chat_format *format)
{
    static const char words[] =
        "{\"~\":\"~\",\"~\"}~\"]~\"},{\"~[[~]]~[{~}}~, ~\n  ~ "
        "\"~\"a~\"ab\"~a\":~\\\"~\\\\~\\u~\\ud83d~"
        "\\udc00~a\\n~true~null~nul~None~fal~se,~0.~.5~00~99~-1~e-~1e~1,~1}~abc~hello~hello world~"
        "hello\"~é~éé~水水~a\xe6~\xb0\xb4~\xb4\"~😀~\xed\xa0~\xc0\x80~</~</parameter>~\n</"
        "~parameter~"
        "a</function>~>\n~a\n~x:~a b~a<b~";
    weir_buffer hint = {0};
    weir_buffer_append_text(&hint, format->signatures[0] ? format->signatures[0] : "");
    if (format->signatures[0] || format == &weir_chat_k2)
        weir_buffer_append_text(&hint, " <think></think>");
    load_toy(t, format, hint.data);
    weir_buffer_free(&hint);
    assert_ptr_equal(t->format, format);
    uint64_t id = 300;
    for (weir_span rest = weir_span_of(words), word; weir_span_cut(&rest, "~", &word);)
        assert_int_equal(weir_vocab_define(&t->encoding.vocab, id++, word, WEIR_TOKEN_ADDED, NULL),
                         0);
}

/* Lists the tokens that may come next, and checks that a token is in the mask exactly if the
 * constraint takes it, and that a forced token is in it. */
static inline size_t allowed_tokens(weir_constraint *c, int32_t ids[TOY_VOCAB])
{
    float logits[TOY_VOCAB] = {0};
    weir_error err;
    int32_t forced;
    if (weir_constraint_filter(c, logits, TOY_VOCAB, &err)) fail_msg("%s", err.message);
    if (weir_constraint_forced(c, &forced, &err)) fail_msg("%s", err.message);
    assert_true(forced < 0 || logits[forced] == 0);
    size_t n = 0;
    for (int32_t id = 0; id < TOY_VOCAB; id++) {
        const bool taken = !weir_constraint_try(c, id, NULL);
        weir_constraint_rewind(c);
        if (taken != (logits[id] == 0)) fail_msg("the mask is wrong about token %d", id);
        if (taken && forced == WEIR_REPLY_OVER) assert_true(weir_constraint_is_end(c, id));
        if (taken) ids[n++] = id;
    }
    return n;
}

#endif
