/* A running chat. chat.c reads its input, commands.c obeys, turn.c gets replies, and snapshots.c
 * looks after what has been computed. */
#ifndef WEIR_CLI_CHAT_CHAT_H
#define WEIR_CLI_CHAT_CHAT_H

#include "chat/conversation.h"
#include "chat/session_lock.h"

typedef struct {
    const cli_args *args;
    weir_tokenizer *tokenizer;
    loaded_model loaded;
    bool has_efforts; /* the model's prompt depends on the effort */
    optional_count think_budget;
    uint64_t n_retries; /* of the last message */

    session_lock lock; /* of --session */
    conversation talk;
    conversation set_aside; /* by /clear or /load, until the next reply; for /undo */
    bool has_set_aside;
    bool has_stale_snapshots; /* the session's may hold text that was taken back */
    bool has_failed;          /* a reply or a save did */
    bool was_stopped;         /* by Ctrl-C, and nothing has been entered since */
    bool is_over;
} chat;

/* Says what a command did, unless -q was given. */
#define chat_confirm(c, ...) ((c)->args->quiet ? (void)0 : notice(__VA_ARGS__))

/* ---- commands.c ---- */

bool is_command(const char *line);
weir_status chat_obey(chat *c, const char *line, weir_error *err);
/* Reads a document to attach. Free it in any case. */
weir_status read_attachment(const char *path, bool is_named, byte_buffer *text, weir_error *err);
weir_status chat_count_tokens(const chat *c, const byte_buffer *text, size_t *n, weir_error *err);
weir_status chat_attach_text(chat *c, const byte_buffer *text, weir_error *err);

/* ---- turn.c ---- */

weir_status chat_say(chat *c, const char *text, size_t length, weir_error *err);
weir_status chat_retry(chat *c, weir_error *err);
/* Goes on with a reply that was stopped; with `must_answer`, after closing its thought. */
weir_status chat_continue(chat *c, bool must_answer, weir_error *err);

/* ---- snapshots.c ---- */

typedef struct {
    size_t n_positions, n_computed;
} chat_coverage;

/* How much of the conversation a snapshot covers. */
weir_status chat_measure(chat *c, chat_coverage *coverage, weir_error *err);

/* Warns if much must be read before the next reply. If `before` is not NULL, only if that is
 * because of a change since then. `remedy` ends the warning. */
weir_status chat_warn_of_wait(chat *c, const chat_coverage *before, const char *remedy,
                              weir_error *err);

/* Makes `next` the conversation, which it zeroes, and warns if the old one was long. */
weir_status chat_replace(chat *c, conversation *next, weir_error *err);
void chat_forget_set_aside(chat *c);

/* Makes a conversation from a file fit for the model. */
weir_status chat_admit(chat *c, conversation *talk, weir_error *err);

/* The folder of a conversation's snapshots; malloc'd, or NULL. */
char *snapshots_beside(const char *path);
weir_status chat_consult(chat *c, const char *path, weir_error *err);
weir_status chat_save(chat *c, const char *path, bool with_snapshots, weir_error *err);
/* Saves to --session, if that was given. A failure is a notice. */
void chat_save_session(chat *c, bool with_snapshots);

#endif
