/* The public functions for text. */
#include <stdlib.h>

#include "api/sized.h"
#include "chat/tokenizer.h"
#include "source/folder.h"
#include "text/encoding.h"

static weir_status read_from_folder(const void *folder, const char *name, weir_buffer *contents,
                                    weir_error *err)
{
    return weir_folder_read(folder, name, contents, err);
}

weir_status weir_tokenizer_open(const char *path, weir_tokenizer **tokenizer, weir_error *err)
{
    return weir_tokenizer_open_with(path, NULL, tokenizer, err);
}

weir_status weir_tokenizer_open_with(const char *path, const weir_tokenizer_options *options,
                                     weir_tokenizer **tokenizer, weir_error *err)
{
    *tokenizer = NULL;
    weir_tokenizer_options o;
    weir_status st = weir_sized_read(&o, sizeof o, options, "weir_tokenizer_options", err);
    if (st) return st;
    if (!path) return weir_fail(err, WEIR_E_ARGUMENT, "the tokenizer's path is NULL");
    weir_folder *folder;
    if ((st = weir_folder_open(&weir_io_system, path, &folder, err))) return st;
    weir_text_files files = {
        read_from_folder, folder, path, {o.chat_template, o.chat_template_length}};
    if (o.chat_template && !o.chat_template_length)
        files.chat_template = weir_span_of(o.chat_template);
    weir_tokenizer *t = calloc(1, sizeof *t);
    st = t ? weir_tokenizer_load(t, &files, err) : weir_fail_memory(err);
    if (st == WEIR_E_NOT_FOUND && folder->share.rank)
        weir_error_set(err, st,
                       "%s is share %u/%u, and only share 0 has the tokenizer; start weir-mpi on "
                       "the machines in the order of their shares",
                       path, folder->share.rank, folder->share.n_ranks);
    if (st) weir_folder_reword(folder, err);
    weir_folder_close(folder);
    if (st)
        weir_tokenizer_close(t);
    else
        *tokenizer = t;
    return st;
}

void weir_tokenizer_close(weir_tokenizer *tokenizer)
{
    if (tokenizer) weir_tokenizer_unload(tokenizer);
    free(tokenizer);
}

weir_status weir_tokenizer_describe(const weir_tokenizer *tokenizer, weir_tokenizer_info *info,
                                    weir_error *err)
{
    const weir_status st = weir_sized_check(info, "weir_tokenizer_info", err);
    if (st) return st;
    const unsigned traits = tokenizer->traits;
    const weir_tokenizer_info ours = {
        .n_tokens = tokenizer->encoding.vocab.n_tokens,
        .chat_format = tokenizer->format ? tokenizer->format->name : NULL,
        .has_tools = (traits & WEIR_CAN_CALL) != 0,
        .has_images = (traits & WEIR_CAN_SEE) != 0,
        .has_thinking = (traits & WEIR_CAN_THINK) != 0,
        .thinks_by_default = (traits & (WEIR_CAN_THINK | WEIR_THINKS_IF_ASKED)) == WEIR_CAN_THINK,
    };
    weir_sized_write(info, &ours, sizeof ours);
    return WEIR_OK;
}

const int32_t *weir_tokenizer_stop_ids(const weir_tokenizer *tokenizer, size_t *n_ids)
{
    *n_ids = tokenizer->n_stop_ids;
    return tokenizer->stop_ids;
}

/* Leaves an allocation for the caller, even an empty one, or after a failure nothing. */
static weir_status hand_over(weir_buffer *out, weir_status st, weir_error *err)
{
    weir_buffer_extend(out, 0);
    if (!st) st = weir_buffer_status(out, err);
    if (st) weir_buffer_free(out);
    return st;
}

static weir_status hand_over_ids(weir_buffer *out, weir_status st, int32_t **ids, size_t *n_ids,
                                 weir_error *err)
{
    st = hand_over(out, st, err);
    *ids = (void *)out->data;
    *n_ids = out->length / sizeof **ids;
    return st;
}

weir_status weir_tokenize(const weir_tokenizer *tokenizer, const char *text, size_t length,
                          int32_t **ids, size_t *n_ids, weir_error *err)
{
    weir_buffer out = {0};
    const weir_status st = weir_encode(&tokenizer->encoding, (weir_span){text, length}, &out, err);
    return hand_over_ids(&out, st, ids, n_ids, err);
}

weir_status weir_tokenize_special(const weir_tokenizer *tokenizer, const char *text, size_t length,
                                  int32_t **ids, size_t *n_ids, weir_error *err)
{
    weir_buffer out = {0};
    const weir_status st =
        weir_encode_special(&tokenizer->encoding, (weir_span){text, length}, &out, err);
    return hand_over_ids(&out, st, ids, n_ids, err);
}

weir_status weir_detokenize(const weir_tokenizer *tokenizer, const int32_t *ids, size_t n_ids,
                            char **text, size_t *length, weir_error *err)
{
    const weir_vocab *vocab = &tokenizer->encoding.vocab;
    weir_buffer out = {0};
    weir_status st = WEIR_OK;
    for (size_t i = 0; !st && i < n_ids; i++) {
        weir_span bytes = weir_vocab_bytes(vocab, ids[i]);
        if (!i && tokenizer->encoding.strips_space) weir_span_take(&bytes, " ");
        weir_buffer_append(&out, bytes.text, bytes.length);
        if (weir_vocab_kind(vocab, ids[i]) == WEIR_TOKEN_UNUSED)
            st = weir_fail(err, WEIR_E_ARGUMENT,
                           "%d is not a token id; this tokenizer's are below %u", ids[i],
                           vocab->n_tokens);
    }
    st = hand_over(&out, st, err);
    *text = out.data;
    if (length) *length = out.length;
    return st;
}

const char *weir_token_bytes(const weir_tokenizer *tokenizer, int32_t id, size_t *length)
{
    const weir_span bytes = weir_vocab_bytes(&tokenizer->encoding.vocab, id);
    *length = bytes.length;
    return bytes.text;
}
