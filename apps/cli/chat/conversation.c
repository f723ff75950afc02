#include "chat/conversation.h"

#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "document.h"
#include "documents/document_text.h"

void message_free(chat_message *message)
{
    free(message->text.data);
    free(message->reasoning.data);
    pictures_free(&message->pictures);
    *message = (chat_message){0};
}

bool message_is_empty(const chat_message *message)
{
    return !message->text.length && !message->pictures.count;
}

void conversation_free(conversation *talk)
{
    for (size_t i = 0; i < talk->n_messages; i++) message_free(&talk->messages[i]);
    message_free(&talk->draft);
    free(talk->messages);
    free(talk->system.data);
    free(talk->ids.items);
    *talk = (conversation){0};
}

weir_status conversation_add(conversation *talk, chat_message *message, weir_error *err)
{
    chat_message *messages = realloc(talk->messages, (talk->n_messages + 1) * sizeof *messages);
    if (!messages) return fail_memory(err);
    talk->messages = messages;
    messages[talk->n_messages++] = *message;
    *message = (chat_message){0};
    return WEIR_OK;
}

chat_message *conversation_last(const conversation *talk)
{
    return talk->n_messages ? &talk->messages[talk->n_messages - 1] : NULL;
}

/* Leaves the last prompt's ids, for the sake of the replies that it holds. */
void conversation_drop_reply(conversation *talk)
{
    chat_message *last = conversation_last(talk);
    if (!last || !last->is_reply) return;
    message_free(last);
    talk->n_messages--;
    talk->ids.count = talk->reply_start;
    talk->is_unfinished = false;
}

static weir_status move_pictures(picture_list *to, picture_list *from, weir_error *err)
{
    weir_status status = WEIR_OK;
    for (uint32_t i = 0; !status && i < from->count; i++) {
        status = pictures_add(to, &from->files[i], err);
        from->files[i] = (image_file){0};
        if (status) continue;
        to->images[to->count - 1] = from->images[i];
        from->images[i] = NULL;
    }
    return status;
}

weir_status conversation_take_back(conversation *talk, weir_error *err)
{
    chat_message later = talk->draft, *draft = &talk->draft;
    *draft = talk->messages[--talk->n_messages];
    draft->text.length = draft->attached_length;
    if (draft->text.data) draft->text.data[draft->text.length] = '\0';
    weir_status status = move_pictures(&draft->pictures, &later.pictures, err);
    if (!status && later.text.length)
        status = append_paragraph(&draft->text, later.text.data, later.text.length, err);
    draft->attached_length = draft->text.length;
    message_free(&later);
    return status;
}

/* The draft comes after the messages. */
static const chat_message *message_at(const conversation *talk, size_t i)
{
    return i < talk->n_messages ? &talk->messages[i] : &talk->draft;
}

bool conversation_has_text(const conversation *talk, const byte_buffer *text)
{
    const byte_buffer bare = document_inside(text);
    for (size_t i = 0; i <= talk->n_messages; i++) {
        const chat_message *m = message_at(talk, i);
        if (m->attached_length && memmem(m->text.data, m->attached_length, bare.data, bare.length))
            return true;
    }
    return false;
}

bool conversation_has_image(const conversation *talk, const image_file *file)
{
    for (size_t i = 0; i <= talk->n_messages; i++) {
        const picture_list *list = &message_at(talk, i)->pictures;
        for (const image_file *f = list->files; list->count && f < list->files + list->count; f++)
            if (f->length == file->length && !memcmp(f->bytes, file->bytes, f->length)) return true;
    }
    return false;
}

weir_status conversation_attach_images(conversation *talk, const loaded_model *loaded,
                                       weir_error *err)
{
    weir_status status = pictures_attach(&talk->draft.pictures, loaded, talk->image_positions, err);
    for (size_t i = 0; !status && i < talk->n_messages; i++)
        status = pictures_attach(&talk->messages[i].pictures, loaded, talk->image_positions, err);
    return status;
}

static weir_message describe(const chat_message *message)
{
    return (weir_message){.size = sizeof(weir_message),
                          .n_images = message->pictures.count,
                          .role = message->is_reply ? "assistant" : "user",
                          .content = message->text.data,
                          .content_length = message->text.length,
                          .reasoning = message->reasoning.data,
                          .images = message->pictures.sizes,
                          .attached_length = message->attached_length};
}

static weir_status write_prompt(const conversation *talk, const weir_tokenizer *tokenizer, size_t n,
                                weir_prompt **prompt, weir_error *err)
{
    weir_message *messages = calloc(n + 1, sizeof *messages), *next = messages;
    if (!messages) return fail_memory(err);
    if (talk->system.data)
        *next++ = (weir_message){.size = sizeof *next,
                                 .role = "system",
                                 .content = talk->system.data,
                                 .content_length = talk->system.length};
    for (size_t i = 0; i < n; i++) *next++ = describe(message_at(talk, i));
    const weir_chat_options options = {
        .size = sizeof options, .effort = talk->effort, .date = talk->date.text};
    const weir_status status = weir_prompt_from_messages(
        tokenizer, messages, (size_t)(next - messages), &options, prompt, err);
    free(messages);
    return status ? status
                  : weir_prompt_follow(*prompt, tokenizer, talk->ids.items, talk->ids.count, err);
}

weir_status conversation_render(const conversation *talk, const weir_tokenizer *tokenizer,
                                size_t n_messages, rendering *out, weir_error *err)
{
    weir_sequence *sequence = &out->sequence;
    *out = (rendering){.sequence = {.size = sizeof *sequence}};
    if (n_messages > talk->n_messages && message_is_empty(&talk->draft))
        n_messages = talk->n_messages;
    if (!n_messages) return WEIR_OK;
    size_t n_images = 0;
    for (size_t i = 0; i < n_messages; i++) n_images += message_at(talk, i)->pictures.count;
    if (!(out->images = calloc(n_images + 1, sizeof(weir_image *)))) return fail_memory(err);
    for (size_t i = 0; i < n_messages; i++) {
        const picture_list *list = &message_at(talk, i)->pictures;
        for (uint32_t k = 0; k < list->count; k++)
            out->images[sequence->n_images++] = list->images[k];
    }
    /* Without images a placeholder is only a token, which a model may have written. */
    sequence->images = n_images ? out->images : NULL;
    const weir_status status = write_prompt(talk, tokenizer, n_messages, &out->prompt, err);
    if (!status) sequence->ids = weir_prompt_ids(out->prompt, &sequence->n_ids);
    return status;
}

void rendering_free(rendering *rendered)
{
    weir_prompt_free(rendered->prompt);
    free(rendered->images);
}
