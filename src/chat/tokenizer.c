#include "chat/tokenizer.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "chat/markup.h"

typedef struct {
    weir_tokenizer *tokenizer;
    const weir_text_files *files;
    weir_error *err;
} loader;

typedef weir_status (*json_reader)(loader *l, const weir_json *root);

static weir_status blame(const loader *l, const char *name, weir_status st)
{
    if (st) weir_error_prefix(l->err, "%s/%s", l->files->location, name);
    return st;
}

static weir_status if_present(weir_status st) { return st == WEIR_E_NOT_FOUND ? WEIR_OK : st; }

static weir_status read_file(const loader *l, const char *name, weir_buffer *contents)
{
    weir_status st = l->files->read(l->files->user, name, contents, l->err);
    /* A GGUF file of another architecture gives no config, and its tokenizer needs none. */
    if (st == WEIR_E_UNSUPPORTED && strcmp(name, "config.json") == 0) st = WEIR_E_NOT_FOUND;
    weir_span start = weir_span_of_buffer(contents);
    if (st || !weir_span_take(&start, "version https://git-lfs")) return st;
    return blame(l, name,
                 weir_fail(l->err, WEIR_E_CORRUPT, "it is a Git LFS pointer; run `git lfs pull`"));
}

static weir_status parse_file(const loader *l, const char *name, weir_json_document **document)
{
    weir_buffer file = {0};
    weir_status st = read_file(l, name, &file);
    if (!st) st = blame(l, name, weir_json_parse_file(file.data, file.length, document, l->err));
    weir_buffer_free(&file);
    return st;
}

static weir_status read_json(loader *l, const char *name, json_reader read)
{
    weir_json_document *document = NULL;
    weir_status st = parse_file(l, name, &document);
    if (!st) st = blame(l, name, read(l, weir_json_root(document)));
    weir_json_free(document);
    return st;
}

static weir_status read_tokenizer_json(loader *l)
{
    static const char name[] = "tokenizer.json";
    weir_buffer file = {0};
    weir_status st = read_file(l, name, &file);
    if (!st)
        st = blame(
            l, name,
            weir_encoding_load_json(&l->tokenizer->encoding, weir_span_of_buffer(&file), l->err));
    weir_buffer_free(&file);
    return st;
}

static weir_status read_rank_file(loader *l, const weir_json *settings)
{
    static const char name[] = "tiktoken.model";
    const weir_json *class = weir_json_get(settings, "tokenizer_class");
    const weir_json *controls = weir_json_get(settings, "added_tokens_decoder");
    weir_buffer file = {0};
    weir_status st = read_file(l, name, &file);
    /* A rank file does not hold its split pattern: that is in the code of the class. */
    if (!st && weir_json_string(class) && !weir_json_equals(class, "TikTokenTokenizer"))
        st = blame(l, name,
                   weir_fail(l->err, WEIR_E_UNSUPPORTED,
                             "tokenizer_class %s is not supported without a tokenizer.json",
                             class->text));
    else if (!st)
        st = blame(l, name,
                   weir_encoding_load_ranks(&l->tokenizer->encoding, weir_span_of_buffer(&file),
                                            controls, l->err));
    weir_buffer_free(&file);
    return st;
}

static weir_status read_encoding(loader *l, const weir_json *settings)
{
    const bool kimi =
        weir_json_equals(weir_json_get(settings, "tokenizer_class"), "TikTokenTokenizer");
    weir_status st = kimi ? read_rank_file(l, settings) : WEIR_E_NOT_FOUND;
    if (st == WEIR_E_NOT_FOUND) st = read_tokenizer_json(l);
    if (st == WEIR_E_NOT_FOUND && !kimi) st = read_rank_file(l, settings);
    if (st != WEIR_E_NOT_FOUND) return st;
    return weir_fail(l->err, WEIR_E_NOT_FOUND,
                     "%s has no tokenizer.json or tiktoken.model; add the publisher's tokenizer "
                     "files, or use token ids",
                     l->files->location);
}

static weir_span template_named(const weir_json *list, const char *name)
{
    for (uint32_t i = 0; weir_json_is(list, WEIR_JSON_ARRAY) && i < list->length; i++)
        if (weir_json_equals(weir_json_get(&list->items[i], "name"), name))
            return weir_span_of_json(weir_json_get(&list->items[i], "template"));
    return weir_span_of(NULL);
}

/* The setting is one template, or a list of named ones, which become the branches of one. */
static void append_template(weir_buffer *source, const weir_json *setting)
{
    const weir_span branches[] = {template_named(setting, "tool_use"),
                                  template_named(setting, "default")};
    const weir_span only = branches[1].length ? branches[1] : weir_span_of_json(setting);
    if (!branches[0].length) {
        weir_buffer_append(source, only.text, only.length);
        return;
    }
    for (size_t i = 0; i < WEIR_COUNT(branches); i++) {
        const weir_span text = branches[i].length ? branches[i] : branches[0];
        weir_buffer_append_text(source, i ? "{%+ else +%}" : "{% if tools +%}");
        weir_buffer_append(source, text.text, text.length - (text.text[text.length - 1] == '\n'));
    }
    weir_buffer_append_text(source, "{%+ endif %}");
}

static weir_status read_template(loader *l, const weir_json *settings)
{
    weir_buffer file = {0}, recoded = {0}, *source = &l->tokenizer->chat_template.source;
    weir_span text = l->files->chat_template;
    weir_status st = text.text ? WEIR_OK : read_file(l, "chat_template.jinja", &file);
    if (!text.text) text = weir_span_of_buffer(&file);
    weir_utf8_from_file(&text.text, &text.length, &recoded);
    if (st)
        append_template(source, weir_json_get(settings, "chat_template"));
    else
        weir_buffer_append(source, text.text, text.length);
    st = source->failed || recoded.failed ? weir_fail_memory(l->err) : if_present(st);
    weir_buffer_free(&file);
    weir_buffer_free(&recoded);
    return st;
}

bool weir_tokenizer_stops_at(const weir_tokenizer *tokenizer, int32_t id)
{
    for (size_t i = 0; i < tokenizer->n_stop_ids; i++)
        if (tokenizer->stop_ids[i] == id) return true;
    return false;
}

int weir_tokenizer_marker(const weir_tokenizer *tokenizer, int32_t id)
{
    for (int i = 0; tokenizer->format && id != WEIR_NO_TOKEN && i < WEIR_MAX_MARKERS; i++)
        if (tokenizer->marker_ids[i] == id) return i;
    return -1;
}

static weir_status add_stop(loader *l, int32_t id)
{
    weir_tokenizer *t = l->tokenizer;
    if (id == WEIR_NO_TOKEN || weir_tokenizer_stops_at(t, id)) return WEIR_OK;
    if (t->n_stop_ids == WEIR_MAX_STOP_IDS)
        return weir_fail(l->err, WEIR_E_LIMIT, "more than %d stop tokens", WEIR_MAX_STOP_IDS);
    t->stop_ids[t->n_stop_ids++] = id;
    return WEIR_OK;
}

/* A token's name is written as a string, or as an object with its `content`. */
static weir_span token_name(const weir_json *settings, const char *key)
{
    const weir_json *value = weir_json_get(settings, key);
    return weir_span_of_json(weir_json_string(value) ? value : weir_json_get(value, "content"));
}

static int32_t named_token(const loader *l, const weir_json *settings, const char *key)
{
    return weir_vocab_find_marker(&l->tokenizer->encoding.vocab, token_name(settings, key));
}

/* The first name counts. After the files come the format and the stop tokens. */
static void name_token(weir_tokenizer *t, size_t which, weir_span text)
{
    char *name = t->chat_template.tokens[which];
    if (!*name && text.length < sizeof *t->chat_template.tokens)
        memcpy(name, text.text, text.length);
}

static weir_status read_token_names(loader *l, const weir_json *root)
{
    for (size_t i = 0; i < WEIR_N_NAMED_TOKENS; i++)
        name_token(l->tokenizer, i, token_name(root, weir_token_names[i]));
    return WEIR_OK;
}

static weir_status read_eos_token(loader *l, const weir_json *root)
{
    return add_stop(l, named_token(l, root, "eos_token"));
}

static weir_status read_eos_ids(loader *l, const weir_json *root)
{
    const weir_json *value = weir_json_get(root, "eos_token_id");
    if (!value) value = weir_json_get(weir_json_get(root, "text_config"), "eos_token_id");
    const bool list = weir_json_is(value, WEIR_JSON_ARRAY);
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && i < (list ? value->length : 1); i++) {
        uint64_t id;
        if (weir_json_uint(list ? &value->items[i] : value, &id) && id <= INT32_MAX)
            st = add_stop(l, (int32_t)id);
    }
    return st;
}

static weir_status read_model_type(loader *l, const weir_json *root)
{
    snprintf(l->tokenizer->model_type, sizeof l->tokenizer->model_type, "%s",
             weir_span_of_json(weir_json_get(root, "model_type")).text);
    return WEIR_OK;
}

static weir_status choose_format(loader *l)
{
    weir_tokenizer *t = l->tokenizer;
    weir_vocab *vocab = &t->encoding.vocab;
    int32_t end_id;
    weir_reserve_tags(vocab, weir_span_of_buffer(&t->chat_template.source));
    weir_status st = weir_template_probe(t, l->files->chat_template.text != NULL, &end_id, l->err);
    if (st || !t->format) return st;
    const int start = t->format->start_marker;
    name_token(t, WEIR_BOS_TOKEN,
               weir_vocab_bytes(vocab, start ? t->marker_ids[start] : t->encoding.start_id));
    if (!(st = add_stop(l, t->marker_ids[WEIR_MARKER_END_OF_TURN]))) st = add_stop(l, end_id);
    return st ? st : add_stop(l, t->marker_ids[t->format->stop_marker]);
}

static weir_status load(loader *l, const weir_json *settings)
{
    weir_tokenizer *t = l->tokenizer;
    weir_status st;
    if ((st = read_encoding(l, settings)) || (st = read_template(l, settings))) return st;
    if (t->encoding.start_id == WEIR_NO_TOKEN &&
        weir_json_is(weir_json_get(settings, "add_bos_token"), WEIR_JSON_TRUE))
        t->encoding.start_id = named_token(l, settings, "bos_token");
    if (t->encoding.end_id == WEIR_NO_TOKEN &&
        weir_json_is(weir_json_get(settings, "add_eos_token"), WEIR_JSON_TRUE))
        t->encoding.end_id = named_token(l, settings, "eos_token");
    st = if_present(read_json(l, "config.json", read_model_type));
    if (!st) st = read_token_names(l, settings);
    if (!st) st = if_present(read_json(l, "special_tokens_map.json", read_token_names));
    if (!st) st = choose_format(l);
    if (!st) st = read_eos_token(l, settings);
    if (!st) st = if_present(read_json(l, "special_tokens_map.json", read_eos_token));
    if (!st) st = if_present(read_json(l, "config.json", read_eos_ids));
    if (!st) st = if_present(read_json(l, "generation_config.json", read_eos_ids));
    if (t->n_stop_ids)
        name_token(t, WEIR_EOS_TOKEN, weir_vocab_bytes(&t->encoding.vocab, t->stop_ids[0]));
    return st ? st : weir_reserve_markup(t, l->err);
}

weir_status weir_tokenizer_load(weir_tokenizer *tokenizer, const weir_text_files *files,
                                weir_error *err)
{
    weir_error cause; /* so that a missing optional file leaves `err` alone */
    loader l = {tokenizer, files, &cause};
    weir_json_document *settings = NULL;
    weir_status st = if_present(parse_file(&l, "tokenizer_config.json", &settings));
    if (!st) st = load(&l, settings ? weir_json_root(settings) : NULL);
    weir_json_free(settings);
    if (st && err) *err = cause;
    return st;
}

void weir_tokenizer_unload(weir_tokenizer *tokenizer)
{
    weir_lexicon_free(tokenizer->lexicon);
    weir_encoding_free(&tokenizer->encoding);
    weir_buffer_free(&tokenizer->chat_template.source);
    weir_jinja_free(tokenizer->chat_template.parsed);
}
