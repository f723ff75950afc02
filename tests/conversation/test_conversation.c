/* Conversations, on a model of random weights with K3's chat format. */
#include <stdlib.h>

#include "constraint/walks.h"
#include "support/fault_alloc.h"
#include "support/rig.h"

enum { MOST = 600 };

typedef struct {
    rig *rig;
    weir_model *model;
    weir_tokenizer tokenizer;
} bench;

static const weir_sampling warm = {.size = sizeof warm,
                                   .temperature = 1,
                                   .seed = 7,
                                   .presence_penalty = 0.5F,
                                   .frequency_penalty = 0.5F};

static int set_up(void **state)
{
    static bench b;
    b.rig = rig_with_vocabulary(rig_k3, TOY_VOCAB);
    b.model = rig_open(b.rig, (weir_options){.n_threads = 1});
    load_awkward_toy(&b.tokenizer, &weir_chat_k3);
    *state = &b;
    return 0;
}

static int tear_down(void **state)
{
    bench *b = *state;
    weir_tokenizer_unload(&b->tokenizer);
    weir_model_close(b->model);
    rig_free(b->rig);
    return 0;
}

static weir_conversation *conversation_of(bench *b, weir_conversation_options options)
{
    weir_conversation *c;
    options.size = sizeof options;
    assert_succeeds(weir_conversation_new(b->model, &b->tokenizer, &options, &c, &err));
    return c;
}

static weir_turn_options turn_of(weir_turn_options turn)
{
    turn.size = sizeof turn;
    if (!turn.sampling) turn.sampling = &warm;
    return turn;
}

typedef struct {
    int32_t ids[MOST];
    size_t n_ids;
} token_list;

/* Takes every event, and checks that they add up to the result. With `period`, it rests after every
 * so many tokens. */
static token_list drain(weir_conversation *c, size_t period)
{
    token_list got = {0};
    weir_buffer sums[WEIR_EVENT_TOKEN] = {0}, arguments = {0};
    for (const weir_event *event;;) {
        assert_succeeds(weir_conversation_next(c, &event, &err));
        if (!event) break;
        if (event->type != WEIR_EVENT_TOKEN) {
            weir_buffer_append(&sums[event->type], event->text, event->length);
            continue;
        }
        assert_true(got.n_ids < MOST);
        got.ids[got.n_ids++] = event->token->id;
        if (period && got.n_ids % period == 0) weir_conversation_rest(c);
    }
    const weir_turn_result *r = weir_conversation_result(c);
    assert_true(r->has_ended);
    assert_int_equal(r->n_sampled, got.n_ids);
    assert_span(weir_span_of_buffer(&sums[WEIR_EVENT_CONTENT]),
                (weir_span){r->reply->content, r->reply->content_length});
    for (size_t i = 0; i < r->n_calls; i++)
        weir_buffer_append_text(&arguments, r->calls[i].arguments);
    assert_buffers_equal(&sums[WEIR_EVENT_ARGUMENTS], &arguments, "the arguments");
    for (size_t i = 0; i < WEIR_COUNT(sums); i++) weir_buffer_free(&sums[i]);
    weir_buffer_free(&arguments);
    return got;
}

static token_list ask(weir_conversation *c, const char *text, weir_turn_options turn, size_t period)
{
    turn = turn_of(turn);
    assert_succeeds(weir_conversation_send(c, text, &turn, &err));
    return drain(c, period);
}

#define assert_same_tokens(a, b)                                                                   \
    do {                                                                                           \
        assert_int_equal((a).n_ids, (b).n_ids);                                                    \
        assert_memory_equal((a).ids, (b).ids, (a).n_ids * sizeof(int32_t));                        \
    } while (0)

static int note_token(void *user, int32_t id)
{
    token_list *list = user;
    list->ids[list->n_ids++] = id;
    return 0;
}

static void test_it_samples_what_weir_generate_does_in_one_call_or_many(void **state)
{
    bench *b = *state;
    weir_conversation *c = conversation_of(b, (weir_conversation_options){0});
    const token_list pulled = ask(c, "Hello", (weir_turn_options){.max_tokens = 60}, 0);
    const weir_turn_result *r = weir_conversation_result(c);
    assert_true(pulled.n_ids > 30);
    assert_int_equal(r->n_prefilled, r->n_prompt_ids);
    for (uint32_t each = 1; each <= 60; each *= 60) {
        token_list got = {0};
        weir_context *context = rig_context(b->model);
        weir_generate_options o = {.size = sizeof o,
                                   .max_tokens = each,
                                   .sampling = &warm,
                                   .on_token = note_token,
                                   .user = &got};
        o.stop_ids = weir_tokenizer_stop_ids(&b->tokenizer, &o.n_stop_ids);
        weir_finish finish;
        assert_succeeds(weir_generate(context, r->ids, r->n_prompt_ids, &o, &finish, &err));
        while (finish == WEIR_FINISH_LENGTH && got.n_ids < 60)
            assert_succeeds(weir_generate(context, &got.ids[got.n_ids - 1], 1, &o, &finish, &err));
        assert_same_tokens(got, pulled);
        weir_context_free(context);
    }
    weir_conversation_close(c);
}

static void test_resting_and_the_prefix_cache_change_no_token(void **state)
{
    bench *b = *state;
    const weir_turn_options turn = {.max_tokens = 40, .has_think_budget = 1, .think_budget = 9};
    weir_conversation *plain =
        conversation_of(b, (weir_conversation_options){.system = "Be brief."});
    const token_list first = ask(plain, "Hello", turn, 0), second = ask(plain, "And?", turn, 0);
    assert_int_equal(weir_conversation_result(plain)->n_reused, 0);
    weir_conversation_close(plain);
    for (size_t period = 1; period <= 9; period += 4) {
        weir_prefixes *prefixes;
        assert_succeeds(weir_prefixes_new(b->model, NULL, &prefixes, &err));
        weir_conversation *c = conversation_of(
            b, (weir_conversation_options){.system = "Be brief.", .prefixes = prefixes});
        const token_list one = ask(c, "Hello", turn, period);
        const size_t n_prompt = weir_conversation_result(c)->n_prompt_ids;
        const token_list two = ask(c, "And?", turn, period);
        assert_same_tokens(one, first);
        assert_same_tokens(two, second);
        assert_true(weir_conversation_result(c)->n_reused >= n_prompt);
        weir_conversation_close(c);
        weir_prefixes_free(prefixes);
    }
}

static void test_a_closed_thought_goes_on_as_a_reply_that_began_so(void **state)
{
    bench *b = *state;
    const weir_message question = {.size = sizeof question, .role = "user", .content = "Hello"};
    weir_prompt *prompt;
    assert_succeeds(weir_prompt_from_messages(&b->tokenizer, &question, 1, NULL, &prompt, &err));
    weir_conversation *c = conversation_of(b, (weir_conversation_options){0});
    weir_turn_options turn =
        turn_of((weir_turn_options){.max_tokens = 25, .has_think_budget = 1, .think_budget = 5});
    assert_succeeds(weir_conversation_start(c, prompt, &turn, &err));
    const weir_turn_result *r = weir_conversation_result(c);
    assert_true(r->is_thinking);
    const token_list whole = drain(c, 0);
    const size_t n_closing = r->n_ids - r->n_prompt_ids - whole.n_ids;
    assert_true(n_closing > 0 && whole.n_ids > 10);

    turn = turn_of((weir_turn_options){
        .max_tokens = 20, .ids = r->ids + r->n_prompt_ids, .n_ids = 5 + n_closing});
    weir_conversation *other = conversation_of(b, (weir_conversation_options){0});
    assert_succeeds(weir_conversation_start(other, prompt, &turn, &err));
    assert_false(weir_conversation_result(other)->is_thinking);
    const token_list rest = drain(other, 0);
    assert_int_equal(rest.n_ids, whole.n_ids - 5);
    assert_memory_equal(rest.ids, whole.ids + 5, rest.n_ids * sizeof(int32_t));
    weir_conversation_close(other);
    weir_conversation_close(c);
    weir_prompt_free(prompt);
}

static int cancel_now_and_then(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return ++*(int *)user % 29 == 3;
}

static void test_a_cancelled_reply_goes_on_with_the_same_tokens(void **state)
{
    bench *b = *state;
    weir_conversation *c = conversation_of(b, (weir_conversation_options){0});
    const token_list want = ask(c, "Hello", (weir_turn_options){.max_tokens = 30}, 0);
    weir_conversation_close(c);
    int n_asked = 0, n_cancels = 0;
    const weir_turn_options turn =
        turn_of((weir_turn_options){.max_tokens = 30, .progress = {cancel_now_and_then, &n_asked}});
    c = conversation_of(b, (weir_conversation_options){0});
    assert_succeeds(weir_conversation_send(c, "Hello", &turn, &err));
    token_list got = {0};
    while (!weir_conversation_result(c)->has_ended) {
        const weir_event *event;
        const weir_status st = weir_conversation_next(c, &event, NULL);
        assert_true(st == WEIR_OK || (st == WEIR_E_CANCELLED && ++n_cancels < 100));
        if (event && event->type == WEIR_EVENT_TOKEN) note_token(&got, event->token->id);
    }
    assert_true(n_cancels > 2);
    assert_same_tokens(got, want);
    weir_conversation_close(c);
}

static void test_a_schema_holds_the_answer(void **state)
{
    weir_conversation *c =
        conversation_of(*state, (weir_conversation_options){.effort = WEIR_EFFORT_OFF});
    ask(c, "Hello", (weir_turn_options){.schema = "{\"enum\": [\"yes\", \"no\"]}"}, 0);
    const weir_turn_result *r = weir_conversation_result(c);
    assert_int_equal(r->finish, WEIR_FINISH_STOP);
    assert_true(strstr(r->reply->content, "\"yes\"") || strstr(r->reply->content, "\"no\""));
    weir_conversation_close(c);
}

static void test_calls_come_whole_and_with_ids_of_their_own(void **state)
{
    bench *b = *state;
    const char request[] =
        "{\"messages\": [{\"role\": \"user\", \"content\": \"Hello\"}], \"reasoning_effort\": "
        "\"none\","
        "\"tool_choice\": \"required\", \"parallel_tool_calls\": false, \"tools\": [{\"type\": "
        "\"function\", \"function\": {\"name\": \"ring\", \"strict\": true, \"parameters\": "
        "{\"properties\": {\"n\": {\"const\": 3}}, \"required\": [\"n\"], \"type\": \"object\", "
        "\"additionalProperties\": false}}}]}";
    weir_prompt *prompt;
    assert_succeeds(
        weir_prompt_from_json(&b->tokenizer, request, strlen(request), NULL, &prompt, &err));
    weir_conversation *c = conversation_of(b, (weir_conversation_options){0});
    const weir_turn_options turn = turn_of((weir_turn_options){0});
    for (int i = 0; i < 2; i++) {
        assert_succeeds(weir_conversation_start(c, prompt, &turn, &err));
        drain(c, 7);
        const weir_turn_result *r = weir_conversation_result(c);
        assert_int_equal(r->n_calls, 1);
        assert_string_equal(r->calls[0].id, i ? "call_1_0" : "call_0_0");
        assert_string_equal(r->calls[0].name, "ring");
        weir_json_document *arguments = parse_or_fail(weir_span_of(r->calls[0].arguments));
        uint64_t n = 0;
        assert_true(weir_json_uint(weir_json_get(weir_json_root(arguments), "n"), &n) && n == 3);
        weir_json_free(arguments);
    }
    weir_conversation_close(c);
    weir_prompt_free(prompt);
}

static void test_what_is_refused_leaves_no_trace(void **state)
{
    bench *b = *state;
    const weir_event *event;
    const weir_turn_options turn = {.max_tokens = 5};
    weir_conversation *c = conversation_of(b, (weir_conversation_options){0});
    const token_list want = ask(c, "Hello", turn, 0);
    weir_conversation_close(c);
    const weir_conversation_options broken = {.size = sizeof broken, .tools = "[], \"x\": 1"};
    assert_fails(weir_conversation_new(b->model, &b->tokenizer, &broken, &c, &err), WEIR_E_ARGUMENT,
                 "the tools");
    c = conversation_of(b, (weir_conversation_options){0});
    assert_fails(weir_conversation_next(c, &event, &err), WEIR_E_ARGUMENT, "send a message");
    assert_fails(weir_conversation_add(c, "tool", "Hi", &err), WEIR_E_ARGUMENT, "role");
    assert_fails(weir_conversation_add(c, "user", "\xff", &err), WEIR_E_ARGUMENT, "the message");
    const weir_turn_options bad = turn_of((weir_turn_options){.schema = "{"});
    assert_fails(weir_conversation_send(c, "Hi", &bad, &err), WEIR_E_ARGUMENT, "the schema");
    const weir_turn_options later = turn_of((weir_turn_options){.reserved = 1});
    assert_fails(weir_conversation_send(c, "Hi", &later, &err), WEIR_E_UNSUPPORTED, "reserved");
    const token_list got = ask(c, "Hello", turn, 0);
    assert_same_tokens(got, want);
    weir_conversation_close(c);
}

static void test_messages_that_make_no_prompt_are_taken_back(void **state)
{
    bench small = {.tokenizer = ((bench *)*state)->tokenizer};
    small.model =
        rig_open(((bench *)*state)->rig, (weir_options){.n_threads = 1, .context_size = 400});
    const weir_conversation_options options = {.effort = WEIR_EFFORT_OFF, .system = "Be brief."};
    const weir_turn_options turn = {.max_tokens = 5};
    weir_conversation *c = conversation_of(&small, options);
    ask(c, "Hello", turn, 0);
    const token_list want = ask(c, "And?", turn, 0);
    const size_t n_prompt = weir_conversation_result(c)->n_prompt_ids;
    weir_conversation_close(c);

    c = conversation_of(&small, options);
    ask(c, "Hello", turn, 0);
    assert_fails(weir_conversation_send(c, "\xff", NULL, &err), WEIR_E_ARGUMENT, "the message");
    char long_text[1500] = "";
    memset(long_text, '~', sizeof long_text - 1);
    const weir_event *event;
    assert_succeeds(weir_conversation_add(c, "user", long_text, &err));
    assert_succeeds(weir_conversation_send(c, "Well?", NULL, &err));
    assert_fails(weir_conversation_next(c, &event, &err), WEIR_E_CONTEXT_FULL, "do not fit");
    const token_list got = ask(c, "And?", turn, 0);
    assert_int_equal(weir_conversation_result(c)->n_prompt_ids, n_prompt);
    assert_same_tokens(got, want);
    assert_succeeds(weir_conversation_add_result(c, "nobody's", "12", &err));
    ask(c, NULL, turn, 0); /* a result without a call does make one */
    assert_true(weir_conversation_result(c)->n_prompt_ids > n_prompt);
    weir_conversation_close(c);
    weir_model_close(small.model);
}

static void test_a_reply_may_be_cut_anywhere_in_a_call(void **state)
{
    bench *b = *state;
    const char tools[] = "[{\"type\": \"function\", \"function\": {\"name\": \"ring\"}}]";
    const weir_conversation_options options = {.effort = WEIR_EFFORT_OFF, .tools = tools};
    const char call[] = "<|close|>response<|sep|><|open|>tools<|sep|><|open|>call tool=\"ring\" "
                        "index=\"1\"<|sep|><|open|>argument key=\"n\" type=\"string\"<|sep|>three";
    weir_turn_options cut = turn_of((weir_turn_options){0});
    int32_t *ids;
    size_t n_ids, n_calls = 0;
    assert_succeeds(weir_tokenize_special(&b->tokenizer, call, strlen(call), &ids, &n_ids, &err));
    for (cut.ids = ids; cut.n_ids <= n_ids; cut.n_ids++) {
        weir_conversation *c = conversation_of(b, options);
        assert_succeeds(weir_conversation_send(c, "Hello", &cut, &err));
        assert_succeeds(weir_conversation_stop(c, &err));
        const weir_turn_result *r = weir_conversation_result(c);
        n_calls += r->n_calls;
        if (r->n_calls && cut.n_ids % 2) /* a caller may answer it or not */
            assert_succeeds(weir_conversation_add_result(c, r->calls->id, "cut short", &err));
        assert_succeeds(weir_conversation_send(c, "And?", NULL, &err));
        weir_conversation_close(c);
    }
    assert_true(n_calls > 4);
    weir_free(ids);
}

static void test_conversations_take_turns_on_a_thread_and_on_a_context(void **state)
{
    bench *b = *state;
    const weir_turn_options turn = turn_of((weir_turn_options){.max_tokens = 6});
    weir_context *context = rig_context(b->model);
    weir_conversation *first = conversation_of(b, (weir_conversation_options){.context = context}),
                      *second = conversation_of(b, (weir_conversation_options){.context = context}),
                      *apart = conversation_of(b, (weir_conversation_options){0});
    const weir_event *event;
    assert_succeeds(weir_conversation_send(first, "Hello", &turn, &err));
    assert_succeeds(weir_conversation_next(first, &event, &err));
    const token_list want = ask(apart, "Hello", turn, 0);
    assert_succeeds(weir_conversation_send(second, "Hi", &turn, &err));
    assert_fails(weir_conversation_next(second, &event, &err), WEIR_E_ARGUMENT, "another conv");
    weir_conversation_rest(first);
    drain(second, 0);
    const weir_turn_result *r = weir_conversation_result(first);
    while (!r->has_ended) assert_succeeds(weir_conversation_next(first, &event, &err));
    assert_int_equal(r->n_sampled, want.n_ids);
    assert_memory_equal(r->ids + r->n_prompt_ids, want.ids, want.n_ids * sizeof(int32_t));
    weir_conversation_close(apart);
    weir_conversation_close(second);
    weir_conversation_close(first);
    weir_context_free(context);
}

static void test_any_allocation_may_fail(void **state)
{
    bench *b = *state;
    fault_trigger *trigger = fault_alloc_trigger();
    const weir_turn_options turn = turn_of((weir_turn_options){.max_tokens = 3});
    const uint64_t room = weir_ledger_room(&b->model->ledger);
    for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, trigger);) {
        weir_conversation *c;
        const weir_event *event = NULL;
        weir_status st = weir_conversation_new(b->model, &b->tokenizer, NULL, &c, NULL);
        for (int i = 0; !st && i < 2; i++) {
            st = weir_conversation_send(c, "Hello", &turn, NULL);
            while (!st && !(st = weir_conversation_next(c, &event, NULL)) && event) continue;
        }
        const weir_turn_result *r = c ? weir_conversation_result(c) : NULL;
        if (r) assert_true(r->ids[r->n_ids - 1] >= 0);
        if (c && st) { /* one failure does not spoil the conversation */
            trigger->armed = false;
            weir_conversation_stop(c, NULL); /* it may report that the reply is lost */
            assert_succeeds(weir_conversation_send(c, "And?", &turn, &err));
        }
        weir_conversation_close(c);
        assert_true(st == WEIR_OK || (trigger->fired && st == WEIR_E_MEMORY));
        assert_int_equal(weir_ledger_room(&b->model->ledger), room);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_samples_what_weir_generate_does_in_one_call_or_many),
        cmocka_unit_test(test_resting_and_the_prefix_cache_change_no_token),
        cmocka_unit_test(test_a_closed_thought_goes_on_as_a_reply_that_began_so),
        cmocka_unit_test(test_a_cancelled_reply_goes_on_with_the_same_tokens),
        cmocka_unit_test(test_a_schema_holds_the_answer),
        cmocka_unit_test(test_calls_come_whole_and_with_ids_of_their_own),
        cmocka_unit_test(test_what_is_refused_leaves_no_trace),
        cmocka_unit_test(test_messages_that_make_no_prompt_are_taken_back),
        cmocka_unit_test(test_a_reply_may_be_cut_anywhere_in_a_call),
        cmocka_unit_test(test_conversations_take_turns_on_a_thread_and_on_a_context),
        cmocka_unit_test(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
