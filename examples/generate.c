/* Answers one prompt.   cc generate.c $(pkg-config --cflags --libs weir) -o generate */
#include <stdio.h>
#include <weir.h>

static void print(void *out, const weir_event *event)
{
    if (event->type == WEIR_EVENT_CONTENT) fwrite(event->text, 1, event->length, out);
    fflush(out);
}

static int take(void *reply, int32_t id) { return (int)weir_reply_push(reply, id, NULL); }

int main(int argc, char **argv)
{
    if (argc != 3) return fputs("usage: generate MODEL PROMPT\n", stderr), 2;
    weir_tokenizer *tokenizer = NULL;
    weir_model *model = NULL;
    weir_context *context = NULL;
    weir_prompt *prompt = NULL;
    weir_reply *reply = NULL;
    weir_error err;
    weir_message question = {.size = sizeof question, .role = "user", .content = argv[2]};
    weir_reply_options reading = {.size = sizeof reading, .on_event = print, .user = stdout};
    int failed = weir_tokenizer_open(argv[1], &tokenizer, &err) ||
                 weir_prompt_from_messages(tokenizer, &question, 1, NULL, &prompt, &err) ||
                 weir_reply_new(tokenizer, prompt, &reading, &reply, &err) ||
                 weir_model_open(argv[1], NULL, &model, &err) ||
                 weir_context_new(model, &context, &err);
    if (!failed) {
        weir_generate_options options = {.size = sizeof options, .on_token = take, .user = reply};
        options.stop_ids = weir_tokenizer_stop_ids(tokenizer, &options.n_stop_ids);
        size_t n_ids;
        const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
        weir_finish finish;
        failed = weir_generate(context, ids, n_ids, &options, &finish, &err) ||
                 weir_reply_finish(reply, finish, NULL, &err);
    }
    fprintf(failed ? stderr : stdout, "%s\n", failed ? err.message : "");
    weir_context_free(context), weir_model_close(model);
    weir_reply_free(reply), weir_prompt_free(prompt), weir_tokenizer_close(tokenizer);
    return failed;
}
