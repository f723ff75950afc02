#include "support/texts.h"

#include <stdio.h>

#include "base/numbers.h"
#include "support/shared.h"

static weir_status read_memory_file(const void *files, const char *name, weir_buffer *contents,
                                    weir_error *err)
{
    for (const memory_file *file = files; file->name; file++)
        if (strcmp(file->name, name) == 0) {
            weir_buffer_append_text(contents, file->text);
            return weir_buffer_status(contents, err);
        }
    return weir_fail(err, WEIR_E_NOT_FOUND, "no %s", name);
}

weir_status load_memory_files(weir_tokenizer *t, const memory_file *files, weir_error *err)
{
    *t = (weir_tokenizer){0};
    return weir_tokenizer_load(t, &(weir_text_files){read_memory_file, files, .location = "toy"},
                               err);
}

static void write_rank(weir_buffer *file, weir_span token, size_t rank)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t bit = 0; bit < 8 * token.length; bit += 6) {
        const size_t at = bit / 8;
        const unsigned pair = (unsigned)(unsigned char)token.text[at] << 8 |
                              (at + 1 < token.length ? (unsigned char)token.text[at + 1] : 0);
        weir_buffer_append(file, &digits[pair >> (10 - bit % 8) & 63], 1);
    }
    weir_buffer_printf(file, "%.*s %zu\n", (int)((3 - token.length % 3) % 3), "==", rank);
}

/* Each ends in a comma. Some end inside a character, and "aaa" ranks before its own part. */
static const char toy_words[] = "aaa,aa,ab,ba,bb,aab,abab,bab,aaaa,  ,    ,\n\n, a,er,re,es,ss,"
                                "\xe6\xb0,\xb4\xe6,\xf0\x9f,<|,|>,=\",\":,12,";

void write_toy_ranks(weir_buffer *file)
{
    size_t rank = 0;
    for (; rank < 256; rank++) write_rank(file, (weir_span){&(char){(char)rank}, 1}, rank);
    for (weir_span words = weir_span_of(toy_words), word; weir_span_cut(&words, ",", &word);)
        write_rank(file, word, rank++);
}

void load_toy(weir_tokenizer *t, const weir_chat_format *format, const char *chat_template)
{
    enum { FIRST_MARKER = 400 }; /* among the 256 ids after the ranks */
    weir_buffer ranks = {0}, settings = {0};
    write_toy_ranks(&ranks);
    weir_buffer_append_text(&settings, "{\"added_tokens_decoder\": {");
    for (int i = 0; i < WEIR_MAX_MARKERS && format->markers[i]; i++) {
        weir_buffer_printf(&settings, "%s\"%d\": {\"content\": ", i ? "," : "", FIRST_MARKER + i);
        weir_json_quote(&settings, format->markers[i], strlen(format->markers[i]));
        weir_buffer_append_text(&settings, "}");
    }
    weir_buffer_append_text(&settings, "}, \"chat_template\": ");
    weir_json_quote(&settings, chat_template, strlen(chat_template));
    weir_buffer_append_text(&settings, "}");
    char config[64];
    snprintf(config, sizeof config, "{\"model_type\": \"%s\"}",
             weir_span_of(format->model_type).text);
    const memory_file files[] = {{"tiktoken.model", ranks.data},
                                 {"tokenizer_config.json", settings.data},
                                 {"config.json", config},
                                 {0}};
    weir_error err;
    if (load_memory_files(t, files, &err)) fail_msg("%s", err.message);
    weir_buffer_free(&ranks);
    weir_buffer_free(&settings);
}

void read_shared_file(const char *name, weir_buffer *contents)
{
    FILE *file = fopen(shared_path(name).text, "rb");
    assert_non_null(file);
    char block[4096];
    for (size_t n; (n = fread(block, 1, sizeof block, file));)
        weir_buffer_append(contents, block, n);
    fclose(file);
}

void load_shared_tokenizer(weir_tokenizer *t, const char *folder)
{
    memory_file files[3] = {{.name = "tiktoken.model"}, {.name = "tokenizer_config.json"}};
    weir_buffer contents[2] = {0};
    for (size_t i = 0; i < WEIR_COUNT(contents); i++) {
        char name[256];
        snprintf(name, sizeof name, "%s/%s", folder, files[i].name);
        read_shared_file(name, &contents[i]);
        files[i].text = contents[i].data;
    }
    weir_error err;
    if (load_memory_files(t, files, &err)) fail_msg("%s", err.message);
    for (size_t i = 0; i < WEIR_COUNT(contents); i++) weir_buffer_free(&contents[i]);
}

weir_json_document *parse_or_fail(weir_span json)
{
    weir_json_document *document;
    weir_error err;
    if (weir_json_parse(json.text, json.length, &document, &err))
        fail_msg("%s in %.*s", err.message, WEIR_SPAN_QUOTED(json));
    return document;
}

size_t for_each_case(const weir_tokenizer *t, const char *jsonl,
                     void (*check)(const weir_tokenizer *t, const weir_json *c, const char *line))
{
    weir_buffer file = {0};
    read_shared_file(jsonl, &file);
    size_t n = 0;
    for (weir_span rest = weir_span_of_buffer(&file), line; rest.length; n++) {
        weir_span_cut(&rest, "\n", &line);
        weir_json_document *document = parse_or_fail(line);
        check(t, weir_json_root(document), line.text);
        weir_json_free(document);
    }
    weir_buffer_free(&file);
    return n;
}

void append_random_text(uint64_t *random, size_t n_fragments, weir_buffer *text)
{
    static const char *const fragments[] = {
        "a",
        "b",
        "aa",
        "ab",
        "A",
        "'s",
        " ",
        "  ",
        "\n",
        "\r\n",
        "\t",
        "1",
        "23",
        "\"",
        "\\",
        "&",
        "&quot;",
        "&amp;",
        "=\"",
        "{",
        "\x01",
        "é",
        "e\xcc\x81",
        "水",
        "🌊",
        "\xc2\xa0",
        "<|open|>",
        "<|close|>",
        "<|sep|>",
        "argument",
        "<|end_of_msg|>",
        "<|media_pad|>",
        "<|im_end|>",
        "<|im_start|>",
        "<|tool_call_end|>",
        "<|end_of_text|>",
        "<|tool_call|>",
        "<|eot_id|>",
        "</think>",
        "<think>",
        "<tool_call>",
        "</tool_response>",
        "<｜User｜>",
        "<｜tool▁sep｜>",
        "<|\"|>",
        "<turn|>",
    };
    for (size_t i = 0; i < n_fragments; i++) {
        const size_t pick = weir_random(random) % (WEIR_COUNT(fragments) + 1);
        if (pick < WEIR_COUNT(fragments))
            weir_buffer_append_text(text, fragments[pick]);
        else
            weir_buffer_append(text, "", 1);
    }
}

void append_json_ids(const weir_json *array, weir_buffer *ids)
{
    for (uint32_t i = 0; i < array->length; i++) {
        uint64_t id = 0;
        assert_true(weir_json_uint(&array->items[i], &id));
        weir_buffer_append(ids, &(int32_t){(int32_t)id}, sizeof(int32_t));
    }
}

void assert_span(weir_span got, weir_span want)
{
    if (!weir_span_equal(got, want))
        fail_msg("got  %.*s\nwant %.*s", (int)got.length, got.text, (int)want.length, want.text);
}

void assert_buffers_equal(const weir_buffer *got, const weir_buffer *want, const char *label)
{
    if (!weir_span_equal(weir_span_of_buffer(got), weir_span_of_buffer(want)))
        fail_msg("%zu bytes differ from the %zu wanted: %.200s", got->length, want->length, label);
}

void assert_error(weir_status st, const weir_error *err, weir_status want, const char *mentions)
{
    if (st != want || err->status != want || !strstr(err->message, mentions))
        fail_msg("wanted status %d with \"%s\"; got %d: %s", want, mentions, st,
                 st ? err->message : "");
}

void show_ids(const weir_tokenizer *t, const int32_t *ids, size_t n_ids, weir_buffer *shown)
{
    for (size_t i = 0; i < n_ids; i++) {
        const weir_span bytes = weir_vocab_bytes(&t->encoding.vocab, ids[i]);
        if (weir_vocab_kind(&t->encoding.vocab, ids[i]) == WEIR_TOKEN_ORDINARY)
            weir_buffer_append(shown, bytes.text, bytes.length);
        else
            weir_buffer_printf(shown, "«%.*s»", WEIR_SPAN_QUOTED(bytes));
    }
}

void encode_shown(const weir_tokenizer *t, const char *shown, weir_buffer *ids)
{
    for (weir_span rest = weir_span_of(shown), part; rest.length;) {
        weir_span_cut(&rest, "«", &part);
        assert_int_equal(weir_encode(&t->encoding, part, ids, NULL), WEIR_OK);
        if (!weir_span_cut(&rest, "»", &part)) break;
        const int32_t id = weir_vocab_find_marker(&t->encoding.vocab, part);
        assert_int_not_equal(id, WEIR_NO_TOKEN);
        weir_buffer_append(ids, &id, sizeof id);
    }
}
