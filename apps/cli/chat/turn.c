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

static weir_status record(conversation *talk, const weir_turn_result *r, weir_error *err)
{
    const bool is_complete = r->finish == WEIR_FINISH_STOP;
    if (r->n_prefilled >= TIMED_POSITIONS && r->prefill_seconds > 0)
        talk->prefill_rate = (double)r->n_prefilled / r->prefill_seconds;
    if (!r->reply || (r->n_ids == r->n_prompt_ids && !is_complete)) return WEIR_OK;

    chat_message reply = {.is_reply = true};
    id_list ids = {0};
    weir_status status = text_append(&reply.text, r->reply->content, r->reply->content_length, err);
    if (!status)
        status =
            text_append(&reply.reasoning, r->reply->reasoning, r->reply->reasoning_length, err);
    if (!status) status = ids_append(&ids, r->ids, r->n_ids, err);
    if (!status) conversation_drop_reply(talk); /* the part that this one went on from */
    if (!status) status = conversation_add(talk, &reply, err);
    message_free(&reply);
    free(status ? ids.items : talk->ids.items);
    if (status) return status;
    talk->ids = ids;
    talk->reply_start = r->n_prompt_ids;
    talk->is_unfinished = !is_complete;
    return WEIR_OK;
}

static void report(const chat *c, const answer *a, const weir_stats *before, weir_status *status,
                   weir_error *err)
{
    char more[32] = "";
    if (c->has_efforts) snprintf(more, sizeof more, " | think %s", effort_name(c->talk.effort));
    const weir_status full = answer_report(a, before, more, err);
    if (full)
        *status = full;
    else if (a->result->finish != WEIR_FINISH_STOP)
        chat_confirm(c, "stopped%s; /continue goes on%s%s", *status ? "" : " at the limit of -n",
                     a->result->is_thinking ? ", /answer ends the thought" : "",
                     *status ? ", and Ctrl-C again leaves" : "");
}

static weir_status run(chat *c, answer *a, const weir_prompt *prompt, weir_error *err)
{
    chat_forget_set_aside(c);
    chat_save_session(c, false); /* a prompt can take hours, and the question should outlive them */
    const weir_stats before = model_stats(&c->loaded, NULL);
    weir_status status = answer_run(a, prompt, err);
    weir_error fault;
    if (a->result && record(&c->talk, a->result, &fault)) status = (*err = fault).status;
    if (a->result && (!status || status == WEIR_E_CANCELLED)) report(c, a, &before, &status, err);
    weir_conversation_close(a->conversation);
    /* Until there is a reply, the user may still go back to what the old snapshots hold. */
    chat_save_session(c, conversation_last(&c->talk)->is_reply);
    c->has_failed |= status && status != WEIR_E_CANCELLED;
    return status;
}

/* Answers the last message, or goes on with it if it is a reply. */
static weir_status take_turn(chat *c, bool must_answer, weir_error *err)
{
    const conversation *talk = &c->talk;
    const bool resumes = conversation_last(talk)->is_reply;
    rendering rendered;
    weir_status status =
        conversation_render(talk, c->tokenizer, talk->n_messages - resumes, &rendered, err);
    const weir_sequence *prompt = &rendered.sequence;
    if (!status && resumes &&
        (prompt->n_ids != talk->reply_start ||
         memcmp(prompt->ids, talk->ids.items, prompt->n_ids * sizeof *prompt->ids)))
        status =
            fail_usage(err, "the prompt has changed since that reply began; /retry starts anew");
    answer a = {.args = c->args,
                .loaded = &c->loaded,
                .tokenizer = c->tokenizer,
                .is_for_people = true,
                .think_budget = must_answer ? (optional_count){.given = true} : c->think_budget,
                .seed = choose_seed(c->args) + c->n_retries,
                .turn = {.ids = resumes ? talk->ids.items + talk->reply_start : NULL,
                         .n_ids = talk->ids.count - talk->reply_start,
                         .images = prompt->images,
                         .n_images = prompt->n_images}};
    if (!status) status = run(c, &a, rendered.prompt, err);
    rendering_free(&rendered);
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
