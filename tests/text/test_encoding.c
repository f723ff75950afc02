/* Properties of splitting, merging and normalising, on toy vocabularies. */
#include "base/numbers.h"
#include "support/texts.h"
#include "text/unicode.h"

/* The definition, in quadratic time: `starts` are the offsets of the tokens. */
static void merge_slowly(const weir_vocab *vocab, weir_span piece, weir_buffer *ids)
{
    size_t starts[65], n = piece.length;
    for (size_t i = 0; i <= n; i++) starts[i] = i;
    for (;; n--) {
        uint32_t best = UINT32_MAX;
        size_t where = 0;
        for (size_t i = 0; i + 1 < n; i++) {
            const weir_span pair = {piece.text + starts[i], starts[i + 2] - starts[i]};
            const uint32_t rank = (uint32_t)weir_vocab_find(vocab, pair);
            if (rank >= best) continue;
            best = rank;
            where = i + 1;
        }
        if (!where) break;
        memmove(&starts[where], &starts[where + 1], (n - where) * sizeof *starts);
    }
    for (size_t i = 0; i < n; i++) {
        const int32_t id =
            weir_vocab_find(vocab, (weir_span){piece.text + starts[i], starts[i + 1] - starts[i]});
        weir_buffer_append(ids, &id, sizeof id);
    }
}

static void the_heap_merges_as_the_definition_does(void **state)
{
    (void)state;
    weir_tokenizer t;
    load_toy(&t, &weir_chat_k3, "");
    t.encoding.bpe.whole_pieces = false;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t random = seed;
        char text[65] = {0};
        const weir_span piece = {text, 1 + weir_random(&random) % 64};
        for (size_t i = 0; i < piece.length; i++) text[i] = "aab"[weir_random(&random) % 3];
        weir_buffer got = {0}, want = {0}, scratch = {0};
        weir_bpe_encode(&t.encoding.bpe, piece, &scratch, &got);
        merge_slowly(&t.encoding.vocab, piece, &want);
        assert_buffers_equal(&got, &want, text);
        weir_buffer_free(&got);
        weir_buffer_free(&want);
        weir_buffer_free(&scratch);
    }
    weir_tokenizer_unload(&t);
}

/* A control token would show between « and », and so break the round trip. */
static void assert_round_trip(const weir_tokenizer *t, weir_buffer *text)
{
    weir_buffer ids = {0}, shown = {0};
    assert_int_equal(weir_encode(&t->encoding, weir_span_of_buffer(text), &ids, NULL), WEIR_OK);
    show_ids(t, (const void *)ids.data, ids.length / sizeof(int32_t), &shown);
    assert_buffers_equal(&shown, text, weir_span_of_buffer(text).text);
    weir_buffer_free(&ids);
    weir_buffer_free(&shown);
    weir_buffer_free(text);
}

static void any_bytes_come_back_and_never_as_a_control_token(void **state)
{
    (void)state;
    weir_tokenizer t;
    load_toy(&t, &weir_chat_k3, "");
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t random = seed;
        weir_buffer text = {0};
        append_random_text(&random, seed % 30, &text);
        for (int i = 0; i < 3 && seed % 2 && text.length; i++) {
            const size_t at = weir_random(&random) % text.length;
            text.data[at] = (char)weir_random(&random);
        }
        assert_round_trip(&t, &text);
    }
    weir_tokenizer_unload(&t);
}

static void long_runs_come_back(void **state)
{
    (void)state;
    static const char *const units[] = {"a", "A", " ", "\n ", "水", "\xcc\x81", "\xff", "!"};
    weir_tokenizer t;
    load_toy(&t, &weir_chat_k3, "");
    for (size_t i = 0; i < WEIR_COUNT(units); i++) {
        weir_buffer text = {0};
        while (text.length < 100000) weir_buffer_append_text(&text, units[i]);
        assert_round_trip(&t, &text);
    }
    weir_tokenizer_unload(&t);
}

/* `pieces` is the text with a bar after each piece. */
static void assert_split(weir_splitter split, const char *pieces)
{
    weir_buffer text = {0}, got = {0};
    for (const char *c = pieces; *c; c++) weir_buffer_append(&text, c, *c != '|');
    for (weir_span rest = weir_span_of_buffer(&text); rest.length;) {
        const size_t length = split(rest);
        weir_buffer_printf(&got, "%.*s|", (int)length, rest.text);
        rest = weir_span_skip(rest, length);
    }
    assert_string_equal(got.data, pieces);
    weir_buffer_free(&text);
    weir_buffer_free(&got);
}

static void patterns_split_as_written(void **state)
{
    (void)state;
    assert_split(weir_split_gpt2, "I|'ll| go|'|LL| | 1234| ?!|\n|\n|x|  |");
    assert_split(weir_split_kimi, "HTTPServer|Error'S|t| |123|4|水河|.Net| ?\n\n| | x|\n \n|\t|");
    assert_split(weir_split_kimi, "Aあ|B'ſ|");
    assert_split(weir_split_each_digit, "a |1|2|½| b|");
    assert_split(weir_split_digit_runs, "a |12½| b|");
}

static void nfc_orders_composes_and_passes_bad_bytes(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"plain e\u0301", "plain \u00e9"},
        {"\u212b", "\u00c5"},                         /* a singleton */
        {"\u0958", "\u0915\u093c"},                   /* excluded from composition */
        {"\u1e0b\u0323", "\u1e0d\u0307"},             /* marks change places */
        {"a\u0305\u0301", "a\u0305\u0301"},           /* blocked by a mark of its own class */
        {"\u1112\u1161\u11ab\u11ab", "\ud55c\u11ab"}, /* Hangul */
        {"\u0301\u0323", "\u0323\u0301"},
        {"e\xff\u0301\xe6\xb0", "e\xff\u0301\xe6\xb0"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        weir_buffer got = {0};
        weir_nfc(weir_span_of(cases[i][0]), &got);
        assert_string_equal(got.data, cases[i][1]);
        weir_buffer_free(&got);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_heap_merges_as_the_definition_does),
        cmocka_unit_test(any_bytes_come_back_and_never_as_a_control_token),
        cmocka_unit_test(long_runs_come_back),
        cmocka_unit_test(patterns_split_as_written),
        cmocka_unit_test(nfc_orders_composes_and_passes_bad_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
