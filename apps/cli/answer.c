#include "answer.h"

#include <stdlib.h>

#include "common/terminal.h"

static void end_line(answer *a)
{
    if (!a->open_line) return;
    fputc('\n', a->open_line);
    fflush(a->open_line);
    a->open_line = NULL;
}

static void print_event(void *user, const weir_event *event)
{
    answer *a = user;
    if (a->is_muted || !event->length ||
        (event->type != WEIR_EVENT_CONTENT && event->type != WEIR_EVENT_REASONING))
        return;
    FILE *stream = event->type == WEIR_EVENT_CONTENT ? stdout : stderr;
    const bool dim = a->is_for_people && stream == stderr && terminal_has_colour();
    if (stream != a->open_line) end_line(a);
    if (dim) fputs("\033[2m", stream);
    (a->is_for_people ? terminal_write_safely : terminal_write)(stream, event->text, event->length);
    if (dim) fputs("\033[0m", stream);
    fflush(stream);
    a->open_line = event->text[event->length - 1] == '\n' ? NULL : stream;
}

static bool is_thinking(const answer *a)
{
    size_t n_ids;
    weir_reply_closing_ids(a->reply, &n_ids);
    return n_ids > 0;
}

static bool has_thought_enough(const answer *a)
{
    return a->think_budget.given && a->n_thought >= a->think_budget.value && is_thinking(a);
}

static int take_token(void *user, int32_t id)
{
    answer *a = user;
    a->n_thought += is_thinking(a);
    a->status = weir_reply_push(a->reply, id, &a->error);
    return a->status || weir_reply_ended(a->reply) || has_thought_enough(a);
}

weir_status answer_start(answer *a, const cli_args *args, const weir_tokenizer *tokenizer,
                         const weir_prompt *prompt, weir_error *err)
{
    const weir_reply_options options = {.size = sizeof options,
                                        .n_stops = args->stops.count,
                                        .stops = args->stops.items,
                                        .on_event = print_event,
                                        .user = a};
    generation *job = &a->job;
    *job = (generation){.on_token = take_token, .user = a, .seed = choose_seed(args)};
    job->stop_ids = weir_tokenizer_stop_ids(tokenizer, &job->n_stop_ids);
    job->marks = weir_prompt_marks(prompt, &job->n_marks);
    size_t n_ids;
    const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
    const weir_status status = ids_append(&job->ids, ids, n_ids, err);
    return status ? status : weir_reply_new(tokenizer, prompt, &options, &a->reply, err);
}

void answer_free(answer *a)
{
    weir_reply_free(a->reply);
    weir_constraint_free(a->job.constraint);
    free(a->job.ids.items);
}

weir_status answer_assume(answer *a, const int32_t *ids, size_t n_ids, weir_error *err)
{
    weir_status status = ids_append(&a->job.ids, ids, n_ids, err);
    a->is_muted = true;
    for (size_t i = 0; !status && i < n_ids; i++) status = weir_reply_push(a->reply, ids[i], err);
    a->is_muted = false;
    for (size_t i = 0; !status && a->job.constraint && i < n_ids; i++)
        status = weir_constraint_push(a->job.constraint, ids[i], err);
    return status;
}

static weir_status close_thought(answer *a, weir_error *err)
{
    size_t n_ids;
    const int32_t *ids = weir_reply_closing_ids(a->reply, &n_ids);
    end_line(a);
    return answer_assume(a, ids, n_ids, err);
}

weir_status answer_run(answer *a, const loaded_model *loaded, const cli_args *args, weir_error *err)
{
    weir_status status = WEIR_OK;
    do {
        if (has_thought_enough(a)) status = close_thought(a, err);
        if (!status) status = generate(loaded, args, &a->job, err);
    } while (!status && !a->status && a->job.finish == WEIR_FINISH_CALLER && has_thought_enough(a));

    a->is_complete = a->job.finish == WEIR_FINISH_STOP || weir_reply_ended(a->reply);
    a->was_thinking = is_thinking(a);
    weir_reply_result result = {.size = sizeof result};
    if (!a->status) a->status = weir_reply_finish(a->reply, a->job.finish, &result, &a->error);
    if (!a->status) a->result = result;
    end_line(a);
    if (status || !a->status) return status;
    *err = a->error;
    return a->status;
}
