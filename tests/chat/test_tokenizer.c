/* Loading tokenizers: what is read from each file, and what is refused. */
#include <stdio.h>

#include "base/numbers.h"
#include "support/texts.h"
#include "support/unit.h"

/* Of two members with one name the last counts, so the text in each %s overrides. */
static const char tokenizer_json[] =
    "{\"pre_tokenizer\": {\"type\": \"ByteLevel\"}, \"decoder\": {\"type\": \"ByteLevel\"},"
    " \"added_tokens\": [{\"id\": 0, \"content\": \"cc\", \"special\": true},"
    "  {\"id\": 9, \"content\": \"<c>\"}, {\"id\": 10, \"content\": \"b a\"},"
    "  {\"id\": 11, \"content\": \"b ab\", \"normalized\": false}],"
    " \"model\": {\"type\": \"BPE\", \"merges\": [\"b c\", [\"a\", \"b\"], \"c c\", \"Ġ a\"],"
    "  \"vocab\": {\"cc\": 0, \"a\": 1, \"b\": 2, \"c\": 3, \"Ġ\": 4, \"ab\": 5, \"bc\": 6,"
    "   \"abc\": 7, \"Ġa\": 8}%s}%s}";

static weir_status load_json(weir_tokenizer *t, const char *in_model, const char *at_top,
                             weir_error *err)
{
    char text[2048];
    snprintf(text, sizeof text, tokenizer_json, in_model, at_top);
    const memory_file files[] = {
        {"tokenizer.json", text},
        {"tokenizer_config.json", "\xef\xbb\xbf{\"eos_token\": {\"content\": \"cc\"}}\r\n"},
        {"config.json", "{\"text_config\": {\"eos_token_id\": 9}}"},
        {"generation_config.json", "{\"eos_token_id\": [0, 4]}"},
        {0}};
    return load_memory_files(t, files, err);
}

static void assert_continuation(const weir_tokenizer *t, const char *text, const char *want)
{
    weir_prompt *prompt;
    assert_int_equal(weir_prompt_from_text(t, text, strlen(text), &prompt, NULL), WEIR_OK);
    size_t n;
    const int32_t *ids = weir_prompt_ids(prompt, &n);
    weir_buffer got = {0};
    for (size_t i = 0; i < n; i++) weir_buffer_printf(&got, i ? " %d" : "%d", ids[i]);
    assert_span(weir_span_of_buffer(&got), weir_span_of(want));
    weir_buffer_free(&got);
    weir_prompt_free(prompt);
}

static void merges_added_tokens_and_stops_are_read(void **state)
{
    (void)state;
    weir_tokenizer t;
    assert_int_equal(load_json(&t, "", "", NULL), WEIR_OK);
    assert_continuation(&t, "", "");
    assert_continuation(&t, "abc a", "1 6 8");
    assert_continuation(&t, "cc<c>", "3 3 3");      /* no control token; < and > have no token */
    assert_continuation(&t, "ab abb a", "1 11 10"); /* the longest added word comes first */
    assert_int_equal(t.n_stop_ids, 3);
    assert_memory_equal(t.stop_ids, ((int32_t[]){0, 9, 4}), 3 * sizeof(int32_t));
    weir_tokenizer_unload(&t);
}

static void ignore_merges_and_a_start_token_apply(void **state)
{
    (void)state;
    weir_tokenizer t;
    const char *post = ", \"post_processor\": {\"type\": \"Sequence\", \"processors\": ["
                       "{\"type\": \"ByteLevel\"}, {\"type\": \"TemplateProcessing\", \"single\": ["
                       "{\"SpecialToken\": {\"id\": \"cc\"}}, {\"Sequence\": {\"id\": \"A\"}}],"
                       "\"special_tokens\": {\"cc\": {\"ids\": [0]}}}]}";
    assert_int_equal(load_json(&t, ", \"ignore_merges\": true", post, NULL), WEIR_OK);
    assert_continuation(&t, "abc", "0 7");
    assert_continuation(&t, "cc", "0 3 3");
    weir_tokenizer_unload(&t);
}

static void markup_is_found_when_asked_for_and_only_the_start_gets_a_space(void **state)
{
    (void)state;
    weir_buffer json = {0};
    weir_buffer_append_text(
        &json, "{\"pre_tokenizer\": {\"type\": \"Metaspace\","
               " \"replacement\": \"▁\", \"prepend_scheme\": \"first\"},"
               " \"added_tokens\": [{\"id\": 257, \"content\": \"<|fim_middle|>\"}],"
               " \"model\": {\"byte_fallback\": true, \"merges\": [], \"vocab\": {\"▁\": 256");
    for (int byte = 0; byte < 256; byte++)
        weir_buffer_printf(&json, ", \"<0x%02X>\": %d", byte, byte);
    weir_buffer_append_text(&json, "}}}");
    weir_tokenizer t;
    assert_succeeds(
        load_memory_files(&t, (memory_file[]){{"tokenizer.json", json.data}, {0}}, &err));
    static const char text[] = "a<|fim_middle|>b";
    int32_t *ids;
    size_t n;
    assert_succeeds(weir_tokenize_special(&t, text, strlen(text), &ids, &n, &err));
    assert_int_equal(n, 4);
    assert_memory_equal(ids, ((int32_t[]){256, 'a', 257, 'b'}), 4 * sizeof *ids);
    weir_free(ids);
    assert_succeeds(weir_tokenize(&t, text, strlen(text), &ids, &n, &err));
    assert_int_equal(n, 1 + strlen(text));
    weir_free(ids);
    weir_tokenizer_unload(&t);
    weir_buffer_free(&json);
}

static void what_is_not_implemented_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {", \"type\": \"Unigram\"", "", "Unigram"},
        {", \"byte_fallback\": true", "", "byte_fallback"},
        {", \"dropout\": 0.1", "", "dropout"},
        {", \"end_of_word_suffix\": \"</w>\"", "", "end_of_word_suffix"},
        {", \"unk_token\": \"cc\"", "", "unk_token"},
        {"", ", \"normalizer\": {\"type\": \"NFKC\"}", "NFKC"},
        {"", ", \"pre_tokenizer\": null", "ByteLevel"},
        {"", ", \"pre_tokenizer\": {\"type\": \"Metaspace\"}", "Metaspace"},
        {"", ", \"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": true}",
         "add_prefix_space"},
        {"", ", \"pre_tokenizer\": {\"type\": \"Split\", \"pattern\": {\"Regex\": \"x+\"}}", "x+"},
        {"", ", \"post_processor\": {\"type\": \"BertProcessing\"}", "BertProcessing"},
        {"", ", \"decoder\": {\"type\": \"WordPiece\"}", "WordPiece"},
        {"", ", \"normalizer\": {\"type\": \"Prepend\", \"prepend\": \"▁\"}", "Prepend"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        weir_tokenizer t;
        weir_error err;
        assert_error(load_json(&t, cases[i][0], cases[i][1], &err), &err, WEIR_E_UNSUPPORTED,
                     cases[i][2]);
        assert_non_null(strstr(err.message, "toy/tokenizer.json"));
        weir_tokenizer_unload(&t);
    }
}

static void assert_refused(const memory_file *files, weir_status want, const char *mentions)
{
    weir_tokenizer t;
    weir_error err;
    assert_error(load_memory_files(&t, files, &err), &err, want, mentions);
    weir_tokenizer_unload(&t);
}

static void damaged_files_are_named(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"tiktoken.model", "IQ== 0\nIg==\n", "tiktoken.model: line 2"},
        {"tiktoken.model", "I*== 0\n", "line 1"},
        {"tiktoken.model", "IQIQI= 0\n", "line 1"},
        {"tiktoken.model", "IQ== 0\nIg== 2\n", "2 tokens for 3 ranks"},
        {"tiktoken.model", "", "byte 0x00"},
        {"tiktoken.model", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"tokenizer.json", "{\"model\": {", "tokenizer.json: bad JSON"},
        {"tokenizer.json", "[]", "model.vocab"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++)
        assert_refused((memory_file[]){{cases[i][0], cases[i][1]}, {0}}, WEIR_E_CORRUPT,
                       cases[i][2]);
    assert_refused((memory_file[]){{0}}, WEIR_E_NOT_FOUND, "no tokenizer.json");
    assert_refused((memory_file[]){{"tiktoken.model", "IQ== 9999999999"}, {0}}, WEIR_E_LIMIT,
                   "limit");
    /* A rank file that lost its last lines. */
    assert_refused((memory_file[]){{"tiktoken.model", "IQ== 0"},
                                   {"tokenizer_config.json",
                                    "{\"added_tokens_decoder\": {\"300\": {\"content\": \"x\"}}}"},
                                   {0}},
                   WEIR_E_CORRUPT, "control token \"300\"");
}

static void a_rank_file_may_have_a_byte_order_mark_and_crlf(void **state)
{
    (void)state;
    weir_buffer clean = {0}, saved = {0};
    write_toy_ranks(&clean);
    weir_buffer_append_text(&saved, "\xef\xbb\xbf");
    for (weir_span rest = weir_span_of_buffer(&clean), line; weir_span_cut(&rest, "\n", &line);)
        weir_buffer_printf(&saved, "%.*s\r\n", WEIR_SPAN_QUOTED(line));
    weir_tokenizer t;
    assert_int_equal(
        load_memory_files(&t, (memory_file[]){{"tiktoken.model", saved.data}, {0}}, NULL), WEIR_OK);
    assert_continuation(&t, "ab!", "258 33");
    weir_tokenizer_unload(&t);
    weir_buffer_free(&clean);
    weir_buffer_free(&saved);
}

static void a_mutated_file_is_refused_or_keeps_text_ordinary(void **state)
{
    (void)state;
    size_t n_loaded = 0;
    for (uint64_t seed = 0; seed < 5000; seed++) {
        char text[sizeof tokenizer_json];
        const size_t length = (size_t)snprintf(text, sizeof text, tokenizer_json, "", "");
        uint64_t random = seed;
        const size_t at = weir_random(&random) % length;
        text[at] = "0123456789abc \"[]{}"[weir_random(&random) % 19];
        weir_tokenizer t;
        weir_buffer ids = {0};
        if (!load_memory_files(&t, (memory_file[]){{"tokenizer.json", text}, {0}}, NULL)) {
            assert_int_equal(weir_encode(&t.encoding, weir_span_of("cc abc b ab<c>"), &ids, NULL),
                             0);
            n_loaded++;
        }
        const int32_t *id = (const void *)ids.data;
        for (size_t i = 0; i < ids.length / sizeof *id; i++)
            assert_in_range(weir_vocab_kind(&t.encoding.vocab, id[i]), WEIR_TOKEN_ORDINARY,
                            WEIR_TOKEN_ADDED);
        weir_buffer_free(&ids);
        weir_tokenizer_unload(&t);
    }
    assert_in_range(n_loaded, 100, 4900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merges_added_tokens_and_stops_are_read),
        cmocka_unit_test(ignore_merges_and_a_start_token_apply),
        cmocka_unit_test(markup_is_found_when_asked_for_and_only_the_start_gets_a_space),
        cmocka_unit_test(what_is_not_implemented_is_refused_by_name),
        cmocka_unit_test(damaged_files_are_named),
        cmocka_unit_test(a_rank_file_may_have_a_byte_order_mark_and_crlf),
        cmocka_unit_test(a_mutated_file_is_refused_or_keeps_text_ordinary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
