/* Gets a reply, and enters it in the conversation however far it came. */
#include <stdlib.h>
#include <string.h>

#include "answer.h"
#include "chat/chat.h"
#include "common/messages.h"
#include "document.h"
#include "values.h"

/* A short prompt is read no faster than a reply is written, and says little about a long one. */
enum { TIMED_POSITIONS = 128 };

static weir_status record(chat *c, answer *a, size_t reply_start, weir_error *err)
{
    conversation *talk = &c->talk;
    generation *job = &a->job;
    if (job->n_prefilled >= TIMED_POSITIONS && job->prefill_seconds > 0)
        talk->prefill_rate = (double)job->n_prefilled / job->prefill_seconds;
    if (!a->result.content || (job->ids.count == reply_start && !a->is_complete)) return WEIR_OK;

    chat_message reply = {.is_reply = true};
    weir_status status = text_append(&reply.text, a->result.content, a->result.content_length, err);
    if (!status)
        status =
            text_append(&reply.reasoning, a->result.reasoning, a->result.reasoning_length, err);
    if (!status) conversation_drop_reply(talk); /* the part that this one went on from */
    if (!status) status = conversation_add(talk, &reply, err);
    message_free(&reply);
    if (status) return status;
    free(talk->ids.items);
    talk->ids = job->ids;
    job->ids = (id_list){0};
    talk->reply_start = reply_start;
    talk->is_unfinished = !a->is_complete;
    return WEIR_OK;
}

static void report(const chat *c, const answer *a, const weir_stats *before, weir_status *status,
                   weir_error *err)
{
    char more[32] = "";
    if (c->has_efforts) snprintf(more, sizeof more, " | think %s", effort_name(c->talk.effort));
    const weir_status full = generation_report(&c->loaded, c->args, &a->job, before, more, err);
    if (full)
        *status = full;
    else if (!a->is_complete)
        chat_confirm(c, "stopped%s; /continue goes on%s%s", *status ? "" : " at the limit of -n",
                     a->was_thinking ? ", /answer ends the thought" : "",
                     *status ? ", and Ctrl-C again leaves" : "");
}

static weir_status run(chat *c, answer *a, const rendering *prompt, weir_error *err)
{
    a->job.images = prompt->sequence.images;
    a->job.n_images = prompt->sequence.n_images;
    a->job.seed += c->n_retries;
    chat_forget_set_aside(c);
    chat_save_session(c, false); /* a prompt can take hours, and the question should outlive them */
    const weir_stats before = model_stats(&c->loaded, NULL);
    weir_status status = answer_run(a, &c->loaded, c->args, err);
    weir_error fault;
    if (record(c, a, prompt->sequence.n_ids, &fault)) {
        *err = fault;
        status = fault.status;
    }
    if (!status || status == WEIR_E_CANCELLED) report(c, a, &before, &status, err);
    /* Until there is a reply, the user may still go back to what the old snapshots hold. */
    chat_save_session(c, conversation_last(&c->talk)->is_reply);
    c->has_failed |= status && status != WEIR_E_CANCELLED;
    return status;
}

static weir_status resume_reply(const chat *c, answer *a, const weir_sequence *prompt,
                                weir_error *err)
{
    const conversation *talk = &c->talk;
    if (prompt->n_ids != talk->reply_start ||
        memcmp(prompt->ids, talk->ids.items, prompt->n_ids * sizeof *prompt->ids))
        return fail_usage(err, "the prompt has changed since that reply began; /retry starts anew");
    return answer_assume(a, talk->ids.items + talk->reply_start,
                         talk->ids.count - talk->reply_start, err);
}

/* Answers the last message, or goes on with it if it is a reply. */
static weir_status take_turn(chat *c, bool must_answer, weir_error *err)
{
    const bool resumes = conversation_last(&c->talk)->is_reply;
    answer a = {.is_for_people = true,
                .think_budget = must_answer ? (optional_count){.given = true} : c->think_budget};
    rendering prompt;
    weir_status status =
        conversation_render(&c->talk, c->tokenizer, c->talk.n_messages - resumes, &prompt, err);
    if (!status) status = answer_start(&a, c->args, c->tokenizer, prompt.prompt, err);
    if (!status && resumes) status = resume_reply(c, &a, &prompt.sequence, err);
    if (!status) status = run(c, &a, &prompt, err);
    answer_free(&a);
    rendering_free(&prompt);
    return status;
}

weir_status chat_say(chat *c, const char *text, size_t length, weir_error *err)
{
    conversation *talk = &c->talk;
    weir_status status = WEIR_OK;
    /* This takes the place of a question that was stopped before any reply. */
    if (talk->n_messages && !conversation_last(talk)->is_reply)
        status = conversation_take_back(talk, err);
    if (!status) status = append_paragraph(&talk->draft.text, text, length, err);
    if (!status) status = conversation_add(talk, &talk->draft, err);
    talk->draft.text.length = talk->draft.attached_length;
    c->n_retries = 0;
    return status ? status : take_turn(c, false, err);
}

weir_status chat_retry(chat *c, weir_error *err)
{
    conversation *talk = &c->talk;
    if (!talk->n_messages) return fail_usage(err, "there is no message to answer yet");
    c->n_retries += conversation_last(talk)->is_reply;
    while (talk->n_messages && conversation_last(talk)->is_reply) conversation_drop_reply(talk);
    return talk->n_messages ? take_turn(c, false, err) : WEIR_OK;
}

weir_status chat_continue(chat *c, bool must_answer, weir_error *err)
{
    const chat_message *last = conversation_last(&c->talk);
    if (!last || (last->is_reply && (!c->talk.is_unfinished || c->talk.n_messages == 1)))
        return fail_usage(err, "there is no stopped reply to go on with");
    return take_turn(c, must_answer, err);
}
