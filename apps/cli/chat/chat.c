/* `weir chat`: its flags, its start, and the loop that reads what the user types. */
#include "chat/chat.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "answer.h"
#include "chat/editor.h"
#include "chat/session.h"
#include "commands.h"
#include "common/console.h"
#include "common/interrupt.h"
#include "common/messages.h"
#include "common/output.h"
#include "common/terminal.h"
#include "template.h"
#include "values.h"

#define FENCE "\"\"\""

static const cli_flag chat_flags[] = {
    {"--session", "FILE", parse_path, ARG(session), "resume from FILE, and save after every turn"},
    {"--file", "F", parse_paths, ARG(files), "a text, PDF, DOCX or folder to attach; repeatable"},
    {0},
};

/* ---- Reading ---- */

typedef struct {
    key_source keys;
    line_editor *editor; /* may be NULL */
    bool is_terminal;
} reader;

/* `line->data` is NULL at the end of the input, or after Ctrl-C. */
static weir_status read_line(reader *r, const char *prompt, byte_buffer *line, weir_error *err)
{
    *line = (byte_buffer){0};
    if (r->is_terminal && !r->editor) fputs(prompt, stderr);
    const weir_status status =
        r->editor ? editor_read(r->editor, prompt, line, err) : keys_read_line(&r->keys, line, err);
    if (interrupted()) {
        free(line->data);
        *line = (byte_buffer){0};
    }
    if (line->length && line->data[line->length - 1] == '\r') line->data[--line->length] = '\0';
    if (!line->data && r->is_terminal) fputc('\n', stderr);
    return status || !line->data ? status : normalise_text(line, "the message", err);
}

/* Replaces an opening fence with the lines before the next. */
static weir_status read_fenced(reader *r, byte_buffer *text, weir_error *err)
{
    text->data[text->length = 0] = '\0';
    for (;;) {
        byte_buffer line;
        weir_status status = read_line(r, ". ", &line, err);
        const bool is_last = status || !line.data || !strcmp(line.data, FENCE);
        if (!is_last) status = text_append(text, line.data, line.length, err);
        if (!is_last && !status) status = text_append(text, "\n", 1, err);
        free(line.data);
        if (is_last || status) return status;
    }
}

static void trim_end(byte_buffer *text)
{
    while (text->length && strchr(" \t\n", text->data[text->length - 1]))
        text->data[--text->length] = '\0';
}

static weir_status take_input(chat *c, reader *r, weir_error *err)
{
    byte_buffer text;
    weir_status status = read_line(r, "> ", &text, err);
    const bool is_fenced = !status && text.data && !strcmp(text.data, FENCE);
    if (is_fenced) status = read_fenced(r, &text, err);
    if (text.data) trim_end(&text);
    c->is_over = (!text.data && !interrupted()) || status == WEIR_E_LIMIT;
    if (!status && text.data && text.length && !interrupted()) {
        const size_t n_escapes = !is_fenced && text.data[0] == '/' && is_command(text.data + 1);
        if (!is_fenced && is_command(text.data)) {
            status = chat_obey(c, text.data, err);
            chat_save_session(c, false);
        } else {
            status = chat_say(c, text.data + n_escapes, text.length - n_escapes, err);
        }
        flush_stdout();
        c->was_stopped = false;
    }
    free(text.data);
    return status;
}

/* WEIR_E_CANCELLED after Ctrl-C twice with nothing entered in between. */
static weir_status converse(chat *c, reader *r, weir_error *err)
{
    while (!c->is_over && !ferror(stdout)) {
        const weir_status status = take_input(c, r, err);
        if (status && status != WEIR_E_CANCELLED) notice("%s", err->message);
        if (!interrupted()) continue;
        if (c->was_stopped || (!r->is_terminal && status != WEIR_E_CANCELLED))
            return WEIR_E_CANCELLED;
        if (!status) chat_confirm(c, "Ctrl-C again, or Ctrl-D, leaves");
        c->was_stopped = true;
        interrupt_forget();
    }
    return WEIR_OK;
}

static weir_status talk_until_the_end(chat *c, weir_error *err)
{
    reader r = {.is_terminal = isatty(STDIN_FILENO)};
    weir_status status = r.is_terminal ? WEIR_OK : keys_detect_encoding(&r.keys, err);
    if (r.is_terminal && terminal_has_status() && !console_edits_lines)
        r.editor = editor_new(&r.keys);
    if (r.is_terminal) chat_confirm(c, "/help lists the commands; Ctrl-D leaves");
    if (!status) status = converse(c, &r, err);
    if (c->has_stale_snapshots) chat_save_session(c, true);
    editor_free(r.editor);
    free(r.keys.pending.data);
    if (status || !c->has_failed || r.is_terminal) return status;
    return fail(err, WEIR_E_IO, "a reply or a save has failed; see above");
}

/* ---- Starting ---- */

/* Also learns, before the model is loaded, whether it can chat at all. */
static weir_status find_efforts(chat *c, weir_error *err)
{
    const weir_message message = {.size = sizeof message, .role = "user"};
    weir_tokenizer_info info = {.size = sizeof info};
    weir_prompt *prompt;
    weir_status status = weir_prompt_from_messages(c->tokenizer, &message, 1, NULL, &prompt, err);
    weir_prompt_free(prompt);
    if (!status) status = weir_tokenizer_describe(c->tokenizer, &info, err);
    c->has_efforts = info.has_thinking;
    return status;
}

static weir_status open_conversation(chat *c, weir_error *err)
{
    const char *path = c->args->session;
    weir_status status = path ? session_lock_take(&c->lock, path, NULL, err) : WEIR_E_NOT_FOUND;
    if (!status) status = session_read(path, &c->talk, err);
    if (status != WEIR_E_NOT_FOUND) return status;
    c->talk = (conversation){.effort = WEIR_EFFORT_LOW, .date = local_date()};
    return WEIR_OK;
}

/* Of the first prompt, with the files that are about to be attached. */
static weir_status guess_positions(const chat *c, const byte_buffer *texts, size_t *n,
                                   weir_error *err)
{
    const conversation *talk = &c->talk;
    rendering all;
    weir_status status = conversation_render(talk, c->tokenizer, talk->n_messages + 1, &all, err);
    *n =
        all.sequence.n_ids + pictures_guess_positions(&talk->draft.pictures, talk->image_positions);
    rendering_free(&all);
    for (size_t i = 0; i < talk->n_messages; i++)
        *n += pictures_guess_positions(&talk->messages[i].pictures, talk->image_positions);
    for (size_t i = 0, n_ids; !status && i < c->args->files.count; i++)
        if (!(status = chat_count_tokens(c, &texts[i], &n_ids, err))) *n += n_ids;
    return status;
}

static weir_status load_model(chat *c, size_t n_positions, weir_error *err)
{
    const cli_args *args = c->args;
    char *beside = args->session ? snapshots_beside(args->session) : NULL;
    weir_status status = args->session && !beside
                             ? fail_memory(err)
                             : model_load_to_reply(args, n_positions, &c->loaded, err);
    if (!status)
        status = model_keep_prefixes(&c->loaded, args, args->prefix_dir ? args->prefix_dir : beside,
                                     err);
    if (!status && beside) status = chat_consult(c, args->session, err);
    free(beside);
    return status;
}

/* Flags come before what a session holds. */
static weir_status apply_flags(chat *c, weir_error *err)
{
    const cli_args *args = c->args;
    conversation *talk = &c->talk;
    if (args->effort) talk->effort = args->effort;
    if (args->image_positions) talk->image_positions = args->image_positions;
    if (!args->system) return WEIR_OK;
    talk->system.length = 0;
    const weir_status status = text_append(&talk->system, args->system, strlen(args->system), err);
    return status ? status : normalise_text(&talk->system, "--system", err);
}

/* The same command line resumes a session, so what that holds already is not attached again. */
static weir_status gather_attachments(chat *c, byte_buffer *texts, weir_error *err)
{
    const cli_args *args = c->args;
    weir_status status = WEIR_OK;
    for (uint32_t i = 0; !status && i < args->files.count; i++) {
        status = read_attachment(args->files.items[i], args->files.count > 1, &texts[i], err);
        if (!status && conversation_has_text(&c->talk, &texts[i])) texts[i].length = 0;
    }
    for (uint32_t i = 0; !status && i < args->images.count; i++) {
        image_file file;
        status = image_file_open(&file, args->images.items[i], err);
        if (status || conversation_has_image(&c->talk, &file))
            image_file_close(&file);
        else
            status = pictures_add(&c->talk.draft.pictures, &file, err);
    }
    return status;
}

static weir_status greet(chat *c, weir_error *err)
{
    const conversation *talk = &c->talk;
    if (c->has_efforts)
        chat_confirm(c, "the thinking effort is %s; /think changes it", effort_name(talk->effort));
    if (!talk->n_messages) return WEIR_OK;
    chat_confirm(c, "resumed %zu messages%s", talk->n_messages,
                 talk->is_unfinished || !conversation_last(talk)->is_reply
                     ? "; /continue goes on with the last reply"
                     : "");
    return chat_warn_of_wait(
        c, NULL,
        c->args->effort || c->args->system ? "; a new --think or --system has that effect" : "",
        err);
}

/* Whatever can be wrong with a file shows before the model is loaded. */
static weir_status start(chat *c, weir_error *err)
{
    const cli_args *args = c->args;
    byte_buffer *texts = calloc((size_t)args->files.count + 1, sizeof *texts);
    if (!texts) return fail_memory(err);
    weir_status status = tokenizer_open(args, &c->tokenizer, err);
    if (!status) status = find_efforts(c, err);
    if (!status) status = open_conversation(c, err);
    if (!status) status = apply_flags(c, err);
    if (!status) status = gather_attachments(c, texts, err);
    size_t n_positions = 0;
    if (!status) status = guess_positions(c, texts, &n_positions, err);
    if (!status) status = load_model(c, n_positions, err);
    if (!status) status = chat_admit(c, &c->talk, err);
    if (!status) status = greet(c, err);
    for (uint32_t i = 0; i < args->files.count; i++) {
        if (!status && texts[i].length) status = chat_attach_text(c, &texts[i], err);
        free(texts[i].data);
    }
    free(texts);
    /* A new session's file shows at once whether it can be written. */
    if (status || !args->session || c->talk.n_messages) return status;
    return chat_save(c, args->session, false, err);
}

static weir_status run_chat(const cli_args *args, weir_error *err)
{
    if (args->session && !strcmp(args->session, "-"))
        return fail_usage(err, "--session needs a file's name");
    chat c = {.args = args, .think_budget = args->think_budget};
    weir_status status = start(&c, err);
    if (!status) status = talk_until_the_end(&c, err);
    conversation_free(&c.talk);
    conversation_free(&c.set_aside);
    model_unload(&c.loaded);
    weir_tokenizer_close(c.tokenizer);
    session_lock_release(&c.lock);
    return status;
}

const cli_command chat_command = {
    .name = "chat",
    .operands = "MODEL",
    .min_operands = 1,
    .max_operands = 1,
    .model = MODEL_FETCHED,
    .summary = "Talk with a model",
    .example = "weir chat granite.weir --file report.txt --session report.json",
    .flags = {chat_flags, template_flags, image_flags, generate_flags, model_flags},
    .run = run_chat,
};
