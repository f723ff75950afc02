/* The commands that start with a slash. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "chat/chat.h"
#include "chat/session.h"
#include "commands.h"
#include "common/console.h"
#include "common/messages.h"
#include "common/suggest.h"
#include "common/terminal.h"
#include "document.h"
#include "images/image_file.h"
#include "results.h"
#include "synonyms.h"
#include "values.h"

/* ---- Attachments ---- */

weir_status read_attachment(const char *path, bool is_named, byte_buffer *text, weir_error *err)
{
    *text = (byte_buffer){0};
    if (!strcmp(path, "-"))
        return fail_usage(err, "a chat reads its messages from standard input; name a file");
    const weir_status status = read_document(path, is_named, text, err);
    if (status) return status;
    trim_newlines(text);
    return text->length ? WEIR_OK : fail(err, WEIR_E_CORRUPT, "%s holds no text", path);
}

weir_status chat_count_tokens(const chat *c, const byte_buffer *text, size_t *n, weir_error *err)
{
    int32_t *ids = NULL;
    const weir_status status = weir_tokenize(c->tokenizer, text->data, text->length, &ids, n, err);
    weir_free(ids);
    return status;
}

weir_status chat_attach_text(chat *c, const byte_buffer *text, weir_error *err)
{
    chat_message *draft = &c->talk.draft;
    size_t n_ids;
    weir_status status = chat_count_tokens(c, text, &n_ids, err);
    if (status) return status;
    const uint32_t asked = c->args->context_size, most = c->loaded.info.max_positions,
                   limit = asked && asked < most ? asked : most;
    if (n_ids >= limit)
        return fail(err, WEIR_E_CONTEXT_FULL,
                    "the file has %zu tokens, and the context holds %u; attach a part of it%s",
                    n_ids, limit, limit < most ? ", or raise --ctx" : "");
    if ((status = append_paragraph(&draft->text, text->data, text->length, err))) return status;
    draft->attached_length = draft->text.length;
    chat_confirm(c, "attached %zu tokens to your next message", n_ids);
    return WEIR_OK;
}

static weir_status attach_file(chat *c, const char *path, weir_error *err)
{
    byte_buffer text;
    weir_status status = read_attachment(path, true, &text, err);
    if (!status) status = chat_attach_text(c, &text, err);
    free(text.data);
    return status;
}

static weir_status attach_image(chat *c, const char *path, weir_error *err)
{
    picture_list *pictures = &c->talk.draft.pictures;
    weir_status status = pictures_open(pictures, path, err);
    if (status) return status;
    if ((status = chat_admit(c, &c->talk, err)))
        pictures_drop_last(pictures);
    else
        chat_confirm(c, "attached an image of %zu positions to your next message",
                     weir_image_positions(pictures->images[pictures->count - 1]));
    return status;
}

/* ---- Settings ---- */

static weir_status set_system(chat *c, const char *text, weir_error *err)
{
    byte_buffer *system = &c->talk.system, next = {0};
    if (!*text) {
        const char *shown = system->data ? system->data : "(the model's own)";
        terminal_write_safely(stdout, shown, strlen(shown));
        putchar('\n');
        return WEIR_OK;
    }
    chat_coverage before;
    weir_status status = chat_measure(c, &before, err);
    if (!status && strcmp(text, "default")) status = text_append(&next, text, strlen(text), err);
    if (status) return status;
    free(system->data);
    *system = next;
    chat_confirm(c, "the system prompt is set");
    return chat_warn_of_wait(c, &before, "; setting the old one again avoids that", err);
}

static weir_status set_thinking(chat *c, const char *text, weir_error *err)
{
    optional_count budget = {0};
    uint32_t effort = c->talk.effort;
    char remedy[48];
    snprintf(remedy, sizeof remedy, "; /think %s avoids that", effort_name(effort));
    if (!strcmp(text, "unlimited") || !parse_optional_count(text, &budget))
        c->think_budget = budget;
    else if (*text && parse_effort(text, &effort))
        return fail_usage(err,
                          "/think takes off, low, medium, high or max, or a budget: a number of "
                          "tokens, or unlimited");
    chat_coverage before;
    const weir_status status = chat_measure(c, &before, err);
    if (status) return status;
    c->talk.effort = effort;
    char limit[48] = "no budget";
    if (c->think_budget.given)
        snprintf(limit, sizeof limit, "a budget of %u tokens", (uint32_t)c->think_budget.value);
    notice("the effort is %s%s, with %s", effort_name(effort),
           c->has_efforts ? "" : " (this model has no such setting)", limit);
    return chat_warn_of_wait(c, &before, remedy, err);
}

/* ---- The conversation ---- */

static weir_status go_on(chat *c, const char *text, weir_error *err)
{
    (void)text;
    return chat_continue(c, false, err);
}

static weir_status answer_now(chat *c, const char *text, weir_error *err)
{
    (void)text;
    return chat_continue(c, true, err);
}

static weir_status retry(chat *c, const char *text, weir_error *err)
{
    (void)text;
    return chat_retry(c, err);
}

static weir_status undo_exchange(chat *c, weir_error *err)
{
    conversation *talk = &c->talk;
    chat_coverage before;
    weir_status status = chat_measure(c, &before, err);
    if (status) return status;
    conversation_drop_reply(talk);
    if (talk->n_messages && !conversation_last(talk)->is_reply &&
        (status = conversation_take_back(talk, err)))
        return status;
    chat_confirm(c, "took back your last message%s",
                 message_is_empty(&talk->draft) ? "" : "; its attachments wait for the next");
    return chat_warn_of_wait(c, &before, "", err);
}

static weir_status undo(chat *c, const char *text, weir_error *err)
{
    (void)text;
    weir_status status = WEIR_OK;
    if (c->has_set_aside) {
        const conversation dropped = c->talk;
        c->talk = c->set_aside;
        c->set_aside = dropped;
        chat_forget_set_aside(c);
        chat_confirm(c, "the earlier conversation is back");
    } else if (!message_is_empty(&c->talk.draft)) {
        message_free(&c->talk.draft);
        chat_confirm(c, "removed the attachments");
    } else if (c->talk.n_messages) {
        status = undo_exchange(c, err);
    } else {
        return fail_usage(err, "there is nothing to undo");
    }
    chat_save_session(c, true); /* at once, since the snapshots hold that text too */
    return status;
}

static weir_status clear(chat *c, const char *text, weir_error *err)
{
    (void)text;
    const conversation *old = &c->talk;
    conversation next = {
        .effort = old->effort, .image_positions = old->image_positions, .date = local_date()};
    weir_status status = WEIR_OK;
    if (old->system.data)
        status = text_append(&next.system, old->system.data, old->system.length, err);
    if (!status) status = chat_replace(c, &next, err);
    if (!status) chat_confirm(c, "started a new conversation");
    conversation_free(&next);
    return status;
}

static weir_status save(chat *c, const char *path, weir_error *err)
{
    conversation there = {0};
    session_lock lock;
    weir_status status = session_lock_take(&lock, path, &c->lock, err);
    if (!status) status = session_read(path, &there, err); /* no other file is overwritten */
    conversation_free(&there);
    if (!status || status == WEIR_E_NOT_FOUND) status = chat_save(c, path, true, err);
    session_lock_release(&lock);
    if (!status) chat_confirm(c, "saved in %s", path);
    return status;
}

static weir_status load(chat *c, const char *path, weir_error *err)
{
    conversation next = {0};
    weir_status status = session_read(path, &next, err);
    if (!status) status = chat_admit(c, &next, err);
    if (!status) status = chat_replace(c, &next, err);
    if (!status) status = chat_consult(c, path, err);
    if (!status) chat_confirm(c, "loaded %zu messages", c->talk.n_messages);
    conversation_free(&next);
    return status ? status : chat_warn_of_wait(c, NULL, "", err);
}

static weir_status show_stats(chat *c, const char *text, weir_error *err)
{
    (void)text;
    chat_coverage coverage;
    const weir_status status = chat_measure(c, &coverage, err);
    if (status) return status;
    const weir_stats stats = model_stats(&c->loaded, NULL);
    results out = {0};
    result_count(&out, NULL, "Messages", c->talk.n_messages);
    result_count(&out, NULL, "Tokens in the conversation", coverage.n_positions);
    result_count(&out, NULL, "Of those, in a snapshot", coverage.n_computed);
    if (c->has_efforts) result_text(&out, NULL, "Thinking effort", effort_name(c->talk.effort));
    result_count(&out, NULL, "Tokens computed in this run", stats.n_rows);
    result_bytes(&out, NULL, "Read from disk", stats.read_bytes);
    result_bytes(&out, NULL, "Expert cache", stats.cache_bytes);
    result_real(&out, NULL, "Its hit rate, %", 100 * hit_rate(&stats));
    results_end(&out);
    return WEIR_OK;
}

static weir_status quit(chat *c, const char *text, weir_error *err)
{
    (void)text, (void)err;
    c->is_over = true;
    return WEIR_OK;
}

/* ---- Choosing one ---- */

static weir_status show_help(chat *c, const char *text, weir_error *err);

#define PATH "FILE"

typedef struct {
    const char *name;    /* NULL ends the table */
    const char *operand; /* as help shows it; empty if it takes none */
    weir_status (*run)(chat *c, const char *operand, weir_error *err);
    const char *help; /* NULL hides it */
} slash_command;

static const slash_command commands[] = {
    {"/file", PATH, attach_file, "attach a text, PDF, DOCX or folder to your next message"},
    {"/image", PATH, attach_image, "attach a JPEG, PNG or WebP image"},
    {"/continue", "", go_on, "go on with a reply that was stopped"},
    {"/answer", "", answer_now, "go on, but end the thought first"},
    {"/retry", "", retry, "answer the last message again"},
    {"/undo", "", undo, "take back attachments, the last message, /clear or /load"},
    {"/system", "[TEXT|default]", set_system, "show or set the system prompt"},
    {"/think", "[off|low|medium|high|max|N]", set_thinking,
     "set the effort, or a budget of N tokens"},
    {"/save", PATH, save, "save the conversation and its snapshots"},
    {"/load", PATH, load, "open a saved conversation"},
    {"/clear", "", clear, "start a new conversation"},
    {"/stats", "", show_stats, "show tokens, reads and the cache"},
    {"/help", "", show_help, "show this"},
    {"/quit", "", quit, "leave, as Ctrl-D does"},
    {"/exit", "", quit, NULL},
    {"/bye", "", quit, NULL},
    {0},
};

static weir_status show_help(chat *c, const char *text, weir_error *err)
{
    (void)c, (void)text, (void)err;
    for (const slash_command *each = commands; each->name; each++)
        if (each->help)
            printf("%s %-*s %s\n", each->name, 27 - (int)strlen(each->name), each->operand,
                   each->help);
    printf("\nCtrl-C stops a reply. For several lines: %sput \"\"\" on\n"
           "a line before and after. Start with // to send a message that starts with a slash.\n",
           console_edits_lines ? "" : "paste them, use Alt-Enter, or ");
    return WEIR_OK;
}

#define SPACES " \t\n"

static size_t name_length(const char *line) { return strcspn(line, SPACES); }

/* A message may well start with a path. */
bool is_command(const char *line)
{
    const size_t length = name_length(line);
    if (line[0] != '/' || line[1] == '/') return false;
    return strspn(line + 1, "abcdefghijklmnopqrstuvwxyz") + 1 == length ||
           find_synonym(slash_synonyms, line, length) || find_synonym(flag_synonyms, line, length);
}

static weir_status run_with_operand(chat *c, const slash_command *command, const char *operand,
                                    weir_error *err)
{
    if (!*command->operand && *operand)
        return fail_usage(err, "%s takes nothing after it", command->name);
    if (strcmp(command->operand, PATH)) return command->run(c, operand, err);
    if (!*operand) return fail_usage(err, "%s needs a file's name", command->name);
    char *path = typed_path(operand);
    const weir_status status = path ? command->run(c, path, err) : fail_memory(err);
    free(path);
    return status;
}

weir_status chat_obey(chat *c, const char *line, weir_error *err)
{
    const size_t length = name_length(line);
    suggestion nearest = {.typed = line, .length = length};
    for (const slash_command *each = commands; each->name; each++) {
        if (strlen(each->name) == length && !memcmp(each->name, line, length))
            return run_with_operand(c, each, line + length + strspn(line + length, SPACES), err);
        suggestion_consider(&nearest, each->name);
    }
    const synonym *known = find_synonym(slash_synonyms, line, length),
                  *flag = known ? NULL : find_synonym(flag_synonyms, line, length);
    if (known && known->advice)
        return fail_usage(err, "there is no command %.*s; %s", (int)length, line, known->advice);
    if (flag && flag->ours && flag_named(&chat_command, flag->ours, strlen(flag->ours)))
        return fail_usage(err, "there is no command %.*s; start the chat with %s", (int)length,
                          line, flag->ours);
    if (known) nearest.best = known->ours;
    if (nearest.best)
        return fail_usage(err, "there is no command %.*s; did you mean %s?", (int)length, line,
                          nearest.best);
    return fail_usage(
        err, "there is no command %.*s; /help lists them, and // starts a message with a slash",
        (int)length, line);
}
