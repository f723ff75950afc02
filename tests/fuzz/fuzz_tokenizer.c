/* Tokenizer files, then a text: its ids must be in the vocabulary, and none a control token.
 * Parts: the text, then the files in the order below. An empty file is a missing one. */
#include "chat/tokenizer.h"
#include "fuzz/harness.h"
#include "text/subwords.h"

static const char *const names[] = {"tokenizer_config.json", "tokenizer.json", "tiktoken.model",
                                    "chat_template.jinja", "generation_config.json"};

static weir_status read_part(const void *user, const char *name, weir_buffer *contents,
                             weir_error *err)
{
    weir_span input = *(const weir_span *)user;
    for (size_t i = 0; i < WEIR_COUNT(names); i++) {
        const weir_span part = next_part(&input);
        if (!part.length || strcmp(name, names[i]) != 0) continue;
        weir_buffer_append(contents, part.text, part.length);
        return WEIR_OK;
    }
    return weir_fail(err, WEIR_E_NOT_FOUND, "no %s", name);
}

static void check_text(const weir_tokenizer *t, weir_span text)
{
    int32_t *ids;
    size_t n_ids;
    char *back;
    weir_error err;
    if (!accepted(weir_tokenize(t, text.text, text.length, &ids, &n_ids, &err), &err)) return;
    REQUIRE(!weir_detokenize(t, ids, n_ids, &back, NULL, &err));
    for (size_t i = 0; i < n_ids; i++)
        REQUIRE(weir_vocab_kind(&t->encoding.vocab, ids[i]) < WEIR_TOKEN_MARKUP);
    weir_free(back);
    weir_free(ids);

    const weir_message message = {.size = sizeof message,
                                  .role = "user",
                                  .content = text.text,
                                  .content_length = text.length};
    weir_prompt *prompt = NULL;
    if (text.length) accepted(weir_prompt_from_messages(t, &message, 1, NULL, &prompt, &err), &err);
    weir_prompt_free(prompt);
}

/* The same for an encoder's tokenizer.json. */
static void check_subwords(weir_span file, weir_span text)
{
    weir_subwords s = {0};
    weir_buffer ids = {0};
    weir_error err;
    if (accepted(weir_subwords_load(&s, file, &err), &err))
        (s.is_unigram ? weir_unigram_encode : weir_wordpiece_encode)(&s, text, 50, &ids);
    for (size_t i = 0; i < ids.length / sizeof(int32_t); i++) {
        const int32_t id = ((const int32_t *)(void *)ids.data)[i];
        REQUIRE(id == s.unknown_id || weir_vocab_kind(&s.vocab, id) == WEIR_TOKEN_ORDINARY);
    }
    weir_buffer_free(&ids);
    weir_subwords_free(&s);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span input = {(const char *)data, size};
    const weir_span text = next_part(&input);
    weir_tokenizer t = {0};
    weir_error err;
    if (accepted(weir_tokenizer_load(&t, &(weir_text_files){read_part, &input, .location = "fuzz"},
                                     &err),
                 &err))
        check_text(&t, text);
    weir_tokenizer_unload(&t);
    next_part(&input);
    check_subwords(next_part(&input), text);
    return 0;
}
