/* A model may sample a text as other tokens than the tokenizer would choose. Written back as
 * history, the reply would then match nothing that was computed. */
#include "chat/writer.h"

#include "base/numbers.h"

/* Reads ids as bytes, in which a control token is one symbol. */
typedef struct {
    const weir_tokenizer *tokenizer;
    const int32_t *ids;
    size_t n_ids, n_read;
    weir_span rest; /* of the last token read */
} cursor;

enum { END = -1, FIRST_CONTROL = 256 };

static bool is_control(const cursor *c, size_t at)
{
    const weir_token_kind kind = weir_vocab_kind(&c->tokenizer->encoding.vocab, c->ids[at]);
    return kind == WEIR_TOKEN_CONTROL || kind == WEIR_TOKEN_MARKUP;
}

static int64_t next_symbol(cursor *c)
{
    while (!c->rest.length) {
        if (c->n_read == c->n_ids) return END;
        if (is_control(c, c->n_read)) return FIRST_CONTROL + (int64_t)c->ids[c->n_read++];
        c->rest = weir_vocab_bytes(&c->tokenizer->encoding.vocab, c->ids[c->n_read++]);
    }
    const uint8_t byte = (uint8_t)*c->rest.text;
    c->rest = weir_span_skip(c->rest, 1);
    return byte;
}

/* Only whole texts change their spelling: next to a control token, no merge is cut in two. */
static bool is_at_joint(const cursor *c)
{
    return !c->rest.length &&
           (is_control(c, c->n_read - 1) || (c->n_read < c->n_ids && is_control(c, c->n_read)));
}

weir_status weir_respell(weir_prompt *prompt, const weir_tokenizer *tokenizer,
                         const int32_t *earlier, size_t n_earlier, weir_error *err)
{
    cursor ours = {
        tokenizer, (const void *)prompt->ids.data, prompt->ids.length / sizeof(int32_t), 0, {0}};
    cursor theirs = {tokenizer, earlier, n_earlier, 0, {0}};
    weir_buffer ids = {0}, marks = {0};
    weir_buffer_append(&marks, prompt->marks.data, prompt->marks.length);
    size_t *mark = (void *)marks.data, n_marks = marks.length / sizeof *mark;
    size_t n_ours = 0, n_theirs = 0; /* as far as the last joint that both reach */
    for (int64_t symbol; (symbol = next_symbol(&ours)) != END && symbol == next_symbol(&theirs);) {
        if (theirs.rest.length || !is_at_joint(&ours)) continue;
        for (; n_marks && *mark <= ours.n_read; mark++, n_marks--)
            *mark = WEIR_MIN(*mark - n_ours + n_theirs, theirs.n_read);
        n_ours = ours.n_read;
        n_theirs = theirs.n_read;
    }
    for (; n_marks; mark++, n_marks--) *mark = *mark - n_ours + n_theirs;
    weir_buffer_append(&ids, earlier, n_theirs * sizeof *earlier);
    if (n_ours < ours.n_ids)
        weir_buffer_append(&ids, ours.ids + n_ours, (ours.n_ids - n_ours) * sizeof *earlier);
    const bool failed = ids.failed || marks.failed;
    weir_buffer_free(failed ? &ids : &prompt->ids);
    weir_buffer_free(failed ? &marks : &prompt->marks);
    if (failed) return weir_fail_memory(err);
    weir_buffer_free(&prompt->dating.text); /* its ids may have moved */
    prompt->ids = ids;
    prompt->marks = marks;
    return WEIR_OK;
}
