/* For prefix reuse, in every format: a prompt's marks, and following a sampled reply. */
#include "base/numbers.h"
#include "chat/toys.h"

#define SYSTEM "Answer from the document alone, in few words."
#define DOCUMENT "  the report says that the thing is in the other place"

/* `reply` may be NULL. */
static weir_prompt *render(const weir_tokenizer *t, const char *reply)
{
    const uint32_t size = sizeof(weir_message);
    const weir_message question = {.size = size,
                                   .role = "user",
                                   .content = DOCUMENT "\n\nWhere?",
                                   .attached_length = strlen(DOCUMENT)};
    const weir_message messages[] = {{.size = size, .role = "system", .content = SYSTEM},
                                     question,
                                     {.size = size, .role = "assistant", .content = reply},
                                     question};
    const weir_chat_options options = {.size = sizeof options, .effort = WEIR_EFFORT_OFF};
    weir_prompt *prompt;
    assert_int_equal(weir_prompt_from_messages(t, messages, reply ? 4 : 2, &options, &prompt, NULL),
                     WEIR_OK);
    return prompt;
}

static void assert_marks(const weir_tokenizer *t, const weir_prompt *prompt, size_t n_wanted)
{
    size_t n_ids, n_marks;
    const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
    const size_t *marks = weir_prompt_marks(prompt, &n_marks);
    assert_int_equal(n_marks, n_wanted);
    for (size_t i = 0; i < n_marks; i++) {
        weir_buffer before = {0};
        show_ids(t, ids, marks[i], &before);
        assert_non_null(strstr(before.data, SYSTEM));
        if (i)
            assert_string_equal(before.data + before.length - strlen("place"), "place");
        else
            assert_null(strstr(before.data, "report"));
        weir_buffer_free(&before);
    }
}

/* Gives a prompt and a reply that is sampled byte by byte, which the caller frees. */
static weir_buffer sample(const weir_tokenizer *t, const char *reply)
{
    weir_prompt *prompt = render(t, NULL);
    weir_buffer sampled = {0};
    size_t n_ids;
    const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
    assert_marks(t, prompt, 2);
    weir_buffer_append(&sampled, ids, n_ids * sizeof *ids);
    for (; *reply; reply++) weir_buffer_append(&sampled, &(int32_t){*reply}, sizeof(int32_t));
    weir_prompt_free(prompt);
    return sampled;
}

static bool starts_with(const weir_prompt *prompt, const weir_buffer *start)
{
    size_t n_ids;
    const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
    return n_ids * sizeof *ids >= start->length && memcmp(ids, start->data, start->length) == 0;
}

static void follow(const weir_tokenizer *t, weir_prompt *prompt, const weir_buffer *sampled)
{
    weir_buffer texts[2] = {0};
    for (int i = 0; i < 2; i++) {
        if (i)
            assert_int_equal(weir_prompt_follow(prompt, t, (const void *)sampled->data,
                                                sampled->length / sizeof(int32_t), NULL),
                             WEIR_OK);
        size_t n_ids;
        const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
        show_ids(t, ids, n_ids, &texts[i]);
        assert_marks(t, prompt, 3);
    }
    assert_string_equal(texts[0].data, texts[1].data);
    weir_buffer_free(&texts[0]);
    weir_buffer_free(&texts[1]);
}

static void a_prompt_follows_only_the_reply_that_it_holds(void **state)
{
    (void)state;
    static const toy_name formats[] = {K3, K2, GRANITE, CHATML, LLAMA};
    for (size_t i = 0; i < WEIR_COUNT(formats); i++) {
        weir_tokenizer t;
        load_published_toy(&t, formats[i]);
        weir_buffer sampled = sample(&t, "in the other place");
        weir_prompt *same = render(&t, "in the other place"), *edited = render(&t, "in the other");
        assert_false(starts_with(same, &sampled));
        follow(&t, same, &sampled);
        assert_true(starts_with(same, &sampled));
        follow(&t, edited, &sampled);
        assert_false(starts_with(edited, &sampled));
        weir_prompt_free(same);
        weir_prompt_free(edited);
        weir_buffer_free(&sampled);
        weir_tokenizer_unload(&t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prompt_follows_only_the_reply_that_it_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
