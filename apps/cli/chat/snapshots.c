/* What has been computed: warnings before it is lost, and saving it. */
#include <stdio.h>
#include <stdlib.h>

#include "chat/chat.h"
#include "chat/session.h"
#include "common/messages.h"
#include "progress.h"

enum { LONG_POSITIONS = 256, LONG_SECONDS = 60 };

static weir_status render_all(const chat *c, rendering *out, weir_error *err)
{
    return conversation_render(&c->talk, c->tokenizer, c->talk.n_messages + 1, out, err);
}

weir_status chat_measure(chat *c, chat_coverage *coverage, weir_error *err)
{
    rendering all;
    *coverage = (chat_coverage){0};
    weir_status status = render_all(c, &all, err);
    if (!status && all.prompt)
        status = weir_prefixes_find(c->loaded.prefixes, c->loaded.context, &all.sequence,
                                    &coverage->n_positions, &coverage->n_computed, err);
    rendering_free(&all);
    return status;
}

static bool is_long(const chat *c, size_t n_positions)
{
    const double rate = c->talk.prefill_rate;
    return n_positions >= LONG_POSITIONS ||
           (rate > 0 && (double)n_positions >= LONG_SECONDS * rate);
}

typedef struct {
    char text[48];
} wait_text;

/* Before any prompt has been timed, only the CPU's limit is known. */
static wait_text expected_wait(const chat *c, size_t n_positions)
{
    wait_text wait = {"a while"};
    weir_rates rates = {.size = sizeof rates};
    const bool is_timed = c->talk.prefill_rate > 0;
    if (!is_timed && weir_model_measure(c->loaded.model, &rates, NULL)) return wait;
    const double rate = is_timed
                            ? c->talk.prefill_rate
                            : rates.int8_multiply_adds / (double)c->loaded.info.n_active_weights;
    snprintf(wait.text, sizeof wait.text, "%s %s", is_timed ? "about" : "at least",
             format_duration((double)n_positions / rate).text);
    return wait;
}

weir_status chat_warn_of_wait(chat *c, const chat_coverage *before, const char *remedy,
                              weir_error *err)
{
    chat_coverage now;
    const weir_status status = chat_measure(c, &now, err);
    const size_t n_missing = now.n_positions - now.n_computed;
    if (!status && (!before || now.n_computed < before->n_computed) && is_long(c, n_missing))
        notice("warning: the next reply must first read %zu tokens%s, which will take %s%s",
               n_missing, before ? " again" : " that no snapshot covers",
               expected_wait(c, n_missing).text, remedy);
    return status;
}

void chat_forget_set_aside(chat *c)
{
    conversation_free(&c->set_aside);
    c->has_set_aside = false;
}

weir_status chat_replace(chat *c, conversation *next, weir_error *err)
{
    chat_coverage old;
    const weir_status status = chat_measure(c, &old, err);
    if (status) return status;
    if (is_long(c, old.n_computed))
        notice("warning: this discards %zu tokens, which would take %s to read again; until your "
               "next message, /undo brings them back",
               old.n_computed, expected_wait(c, old.n_computed).text);
    if (next->prefill_rate <= 0) next->prefill_rate = c->talk.prefill_rate;
    if (c->talk.n_messages || !c->has_set_aside) {
        chat_forget_set_aside(c);
        c->set_aside = c->talk;
    } else {
        conversation_free(&c->talk);
    }
    c->talk = *next;
    *next = (conversation){0};
    c->has_set_aside = c->has_stale_snapshots = true;
    return WEIR_OK;
}

weir_status chat_admit(chat *c, conversation *talk, weir_error *err)
{
    for (size_t i = 0; i < talk->ids.count; i++) {
        if ((uint32_t)talk->ids.items[i] < c->loaded.info.vocab_size) continue;
        talk->ids.count = talk->reply_start = 0; /* they are another model's */
        talk->is_unfinished = false;
    }
    rendering all = {0};
    weir_status status = conversation_attach_images(talk, &c->loaded, err);
    if (!status) status = conversation_render(talk, c->tokenizer, talk->n_messages + 1, &all, err);
    rendering_free(&all);
    return status;
}

char *snapshots_beside(const char *path) { return format_new("%s.snapshots", path); }

weir_status chat_consult(chat *c, const char *path, weir_error *err)
{
    char *folder = snapshots_beside(path);
    const weir_status status =
        folder ? weir_prefixes_consult(c->loaded.prefixes, folder, err) : fail_memory(err);
    free(folder);
    return status;
}

/* How far the last turn's ids agree with the prompt after `n_messages`; 0 if there is none. */
static size_t count_shared_ids(const chat *c, size_t n_messages, bool *is_whole)
{
    rendering prompt;
    weir_error ignored;
    conversation_render(&c->talk, c->tokenizer, n_messages, &prompt, &ignored);
    const weir_sequence *now = &prompt.sequence;
    size_t n = 0;
    while (n < now->n_ids && n < c->talk.ids.count && now->ids[n] == c->talk.ids.items[n]) n++;
    *is_whole = n && n == now->n_ids;
    rendering_free(&prompt);
    return n;
}

/* The last turn's ids may spell text that has since been taken back or replaced. Unless they are
 * still the last reply and its prompt, only the start that the conversation shares is kept. */
static void drop_stale_ids(const chat *c, conversation *talk)
{
    bool is_whole;
    if (!talk->ids.count) return;
    if (talk->n_messages && conversation_last(talk)->is_reply &&
        count_shared_ids(c, talk->n_messages - 1, &is_whole) == talk->reply_start && is_whole)
        return;
    talk->ids.count = talk->reply_start = count_shared_ids(c, talk->n_messages, &is_whole);
    talk->is_unfinished = false;
}

weir_status chat_save(chat *c, const char *path, bool with_snapshots, weir_error *err)
{
    conversation saved = c->talk; /* in memory the ids stay, since a setting can be changed back */
    drop_stale_ids(c, &saved);
    weir_status status = session_write(path, &saved, err);
    if (status || !with_snapshots) return status;
    rendering all;
    char *folder = snapshots_beside(path);
    status = render_all(c, &all, err);
    if (!status && !folder) status = fail_memory(err);
    if (!status)
        status =
            weir_prefixes_save(c->loaded.prefixes, c->loaded.context, &all.sequence, folder, err);
    rendering_free(&all);
    free(folder);
    return status ? fail(err, status, "the conversation is saved, but not its snapshots: %s",
                         err->message)
                  : WEIR_OK;
}

void chat_save_session(chat *c, bool with_snapshots)
{
    weir_error err;
    if (c->args->session && chat_save(c, c->args->session, with_snapshots, &err)) {
        notice("%s", err.message);
        c->has_failed = true;
    }
    if (with_snapshots) c->has_stale_snapshots = false;
}
