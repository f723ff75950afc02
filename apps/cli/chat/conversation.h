/* A conversation: all that decides its prompt, and all that a session's file holds. */
#ifndef WEIR_CLI_CHAT_CONVERSATION_H
#define WEIR_CLI_CHAT_CONVERSATION_H

#include "common/clock.h"
#include "input.h"
#include "pictures.h"

typedef struct {
    bool is_reply;
    byte_buffer text, reasoning;
    size_t attached_length; /* the text starts with files this long, and then a blank line */
    picture_list pictures;
} chat_message;

typedef struct {
    byte_buffer system; /* `data` is NULL for the model's own */
    uint32_t effort, image_positions;
    date_text date; /* some formats put it at the start of the prompt, so it must not move on */
    chat_message *messages;
    size_t n_messages;
    chat_message draft; /* the attachments of the next message */

    id_list ids;         /* the last prompt, and its reply as it was sampled */
    size_t reply_start;  /* among those */
    bool is_unfinished;  /* that reply */
    double prefill_rate; /* tokens a second, as last measured; 0: never */
} conversation;

void message_free(chat_message *message);
bool message_is_empty(const chat_message *message);
void conversation_free(conversation *talk);

/* Takes over the message and zeroes it, unless it fails. */
weir_status conversation_add(conversation *talk, chat_message *message, weir_error *err);

/* NULL if there are no messages. */
chat_message *conversation_last(const conversation *talk);

/* Does nothing unless the last message is a reply. */
void conversation_drop_reply(conversation *talk);

/* Removes the last message, the user's. Its attachments go before any that the draft has. */
weir_status conversation_take_back(conversation *talk, weir_error *err);

/* Whether any message, or the draft, has this text attached under any name, or this image. */
bool conversation_has_text(const conversation *talk, const byte_buffer *text);
bool conversation_has_image(const conversation *talk, const image_file *file);

weir_status conversation_attach_images(conversation *talk, const loaded_model *loaded,
                                       weir_error *err);

typedef struct {
    weir_prompt *prompt; /* NULL if there is no message */
    weir_image **images;
    weir_sequence sequence;
} rendering;

/* The prompt after the first `n_messages`; one more than there are takes in the draft too. Free
 * the rendering in any case. */
weir_status conversation_render(const conversation *talk, const weir_tokenizer *tokenizer,
                                size_t n_messages, rendering *out, weir_error *err);
void rendering_free(rendering *rendered);

#endif
