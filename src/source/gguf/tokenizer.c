/* Writes a tokenizer's published files, and the settings for generation, from the metadata. */
#include <stdlib.h>

#include "base/json.h"
#include "base/numbers.h"
#include "source/gguf/gguf.h"
#include "text/base64.h"
#include "text/encoding.h"

#define KEY(name) "tokenizer.ggml." name

/* The values of tokenizer.ggml.token_type. */
enum { NORMAL = 1, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE };

enum { MAX_TOKENS = 1 << 20, MAX_PIECE_BYTES = 64, MAX_SPLITS = 3 };

/* A file only names its pre-tokenizer. These are the steps in the publishers' tokenizer.json. */
typedef struct {
    const char *names;              /* each between spaces */
    const char *splits[MAX_SPLITS]; /* as weir_split_pattern names them */
    bool each_digit;                /* before those */
    bool nfc, ignore_merges, adds_bos;
} pipeline;

static const pipeline pipelines[] = {
    {" gpt-2 ", .splits = {"gpt2"}},
    {" refact starcoder smollm ", {"gpt2"}, .each_digit = true},
    {" llama3 llama-v3 llama-bpe ", {"llama3"}, .ignore_merges = true, .adds_bos = true},
    {" glm4 glm5 ", {"llama3"}, .ignore_merges = true},
    {" dbrx smaug-bpe chatglm-bpe ", .splits = {"llama3"}},
    {" qwen2 deepseek-r1-qwen ", {"qwen2"}, .nfc = true},
    {" qwen35 ", {"qwen35"}, .nfc = true},
    {" gpt-4o ", {"o200k"}, .ignore_merges = true},
    {" deepseek-v3 joyai-llm ", .splits = {"three digits", "han and kana", "deepseek"}},
};

typedef struct {
    weir_span text;
    uint32_t id;
    uint8_t type;
    float score;
} token;

typedef struct {
    weir_gguf_writer *w;
    weir_gguf_word model, pre;
    weir_buffer texts;
    token *tokens; /* [n_tokens], by id */
    uint32_t n_tokens;
} vocabulary;

static const weir_gguf_value *find(const vocabulary *v, const char *key)
{
    return weir_gguf_find(v->w->metadata, key);
}

static bool is_model(const vocabulary *v, const char *name)
{
    return strcmp(v->model.text, name) == 0;
}

/* Kimi's is published as a rank file, which the converter's merges only approximate. */
static bool is_ranked(const vocabulary *v)
{
    return is_model(v, "gpt2") && strcmp(v->pre.text, "kimi-k2") == 0;
}

static vocabulary name_vocabulary(weir_gguf_writer *w)
{
    vocabulary v = {.w = w, .model = weir_gguf_read_word(w, KEY("model"))};
    v.pre = weir_gguf_read_word(w, KEY("pre"));
    return v;
}

/* False if there are no tokens. Close the vocabulary in any case. */
static bool read_tokens(vocabulary *v)
{
    weir_gguf_reader *r = &v->w->reader;
    const weir_gguf_value *texts = find(v, KEY("tokens")), *types = find(v, KEY("token_type")),
                          *scores = is_model(v, "llama") ? find(v, KEY("scores")) : NULL;
    if (!weir_gguf_is_text(texts) || !texts->count) return false;
    if (texts->count > MAX_TOKENS)
        weir_gguf_fail(r, WEIR_E_LIMIT, "its tokenizer is past the limit of %d tokens", MAX_TOKENS);
    else if (!(v->tokens = calloc(texts->count, sizeof *v->tokens)))
        weir_gguf_fail(r, WEIR_E_MEMORY, "out of memory");
    if (!v->tokens) return false;
    v->n_tokens = (uint32_t)texts->count;
    r->offset = texts->offset;
    for (uint32_t id = 0; id < v->n_tokens && !r->status; id++) {
        const size_t before = v->texts.length;
        weir_gguf_read_text(r, &v->texts);
        v->tokens[id] = (token){{NULL, v->texts.length - before}, id, NORMAL, 0};
    }
    const char *text = v->texts.data;
    for (token *t = v->tokens; t < v->tokens + v->n_tokens && !r->status; t++) {
        t->text.text = text;
        text += t->text.length;
        const double type = types ? weir_gguf_number(r, v->w->metadata, types, t->id) : NORMAL;
        t->type = type >= NORMAL && type <= BYTE && t->text.length ? (uint8_t)type : UNUSED;
    }
    for (uint32_t id = 0; scores && id < v->n_tokens && !r->status; id++) {
        const double score = weir_gguf_number(r, v->w->metadata, scores, id);
        v->tokens[id].score = score > -1e30 && score < 1e30 ? (float)score : 0;
    }
    return !r->status;
}

static void close_vocabulary(vocabulary *v)
{
    weir_buffer_free(&v->texts);
    free(v->tokens);
}

static bool is_control(const token *t) { return t->type == CONTROL || t->type == UNKNOWN; }

/* NULL unless the key holds a token's id. */
static const token *named_token(const vocabulary *v, const char *key)
{
    const double id = weir_gguf_single(find(v, key), -1);
    return id >= 0 && id < v->n_tokens ? &v->tokens[(uint32_t)id] : NULL;
}

static void quote(weir_buffer *out, weir_span text)
{
    weir_json_quote(out, text.text, text.length);
}

/* Before each item of a list or an object. */
static void separate(weir_buffer *out)
{
    if (out->length && !strchr("[{", out->data[out->length - 1])) weir_buffer_append_text(out, ",");
}

static const char *truth(bool value) { return value ? "true" : "false"; }

static const pipeline *find_pipeline(const vocabulary *v)
{
    char name[sizeof v->pre.text + 2] = " ";
    memcpy(name + 1, v->pre.text, strlen(v->pre.text));
    name[strlen(name)] = ' ';
    /* The converter takes Granite's for Refact's, but it does not set digits apart. */
    if (strcmp(name, " refact ") == 0 &&
        strcmp(weir_gguf_read_word(v->w, "general.architecture").text, "granitemoe") == 0)
        return pipelines;
    for (size_t i = 0; i < WEIR_COUNT(pipelines); i++)
        if (strstr(pipelines[i].names, name)) return &pipelines[i];
    return NULL;
}

static void write_byte_level(const vocabulary *v, const pipeline *p)
{
    weir_buffer *out = v->w->out;
    if (weir_gguf_single(find(v, KEY("normalizer.nfc")), p->nfc) != 0)
        weir_buffer_append_text(out, "\"normalizer\":{\"type\":\"NFC\"},");
    weir_buffer_append_text(out, "\"pre_tokenizer\":{\"type\":\"Sequence\",\"pretokenizers\":[");
    if (p->each_digit)
        weir_buffer_append_text(out, "{\"type\":\"Digits\",\"individual_digits\":true},");
    for (size_t i = 0; i < MAX_SPLITS && p->splits[i]; i++) {
        weir_buffer_append_text(
            out, "{\"type\":\"Split\",\"behavior\":\"Isolated\",\"pattern\":{\"Regex\":");
        quote(out, weir_span_of(weir_split_pattern(p->splits[i])));
        weir_buffer_append_text(out, "}},");
    }
    weir_buffer_append_text(out, "{\"type\":\"ByteLevel\",\"use_regex\":false}]},"
                                 "\"decoder\":{\"type\":\"ByteLevel\"},");
}

static void write_marked_spaces(const vocabulary *v)
{
    const bool prepends =
        weir_gguf_single(find(v, KEY("add_space_prefix")), is_model(v, "llama")) != 0;
    weir_buffer_printf(
        v->w->out,
        "\"normalizer\":{\"type\":\"Sequence\",\"normalizers\":[%s{\"type\":\"Replace\","
        "\"pattern\":{\"String\":\" \"},\"content\":\"" WEIR_SPACE_MARK "\"}]},"
        "\"decoder\":{\"type\":\"Sequence\",\"decoders\":[{\"type\":\"ByteFallback\"}%s]},",
        prepends ? "{\"type\":\"Prepend\",\"prepend\":\"" WEIR_SPACE_MARK "\"}," : "",
        prepends ? ",{\"type\":\"Strip\",\"content\":\" \",\"start\":1,\"stop\":0}" : "");
}

static void write_added_tokens(const vocabulary *v)
{
    weir_buffer *out = v->w->out;
    weir_buffer_append_text(out, "\"added_tokens\":[");
    for (const token *t = v->tokens; t < v->tokens + v->n_tokens; t++) {
        if (!is_control(t) && t->type != USER_DEFINED) continue;
        separate(out);
        weir_buffer_printf(out, "{\"id\":%u,\"special\":%s,\"content\":", t->id,
                           truth(is_control(t)));
        quote(out, t->text);
        weir_buffer_append_text(out, "}");
    }
    weir_buffer_append_text(out, "],");
}

/* Where spaces are marked, merges may make a user's token, such as Gemma's runs of line feeds. */
static void write_vocab(const vocabulary *v, bool marks_spaces)
{
    weir_buffer *out = v->w->out;
    for (const token *t = v->tokens; t < v->tokens + v->n_tokens; t++) {
        if (t->type != NORMAL && t->type != BYTE && !(t->type == USER_DEFINED && marks_spaces))
            continue;
        separate(out);
        quote(out, t->text);
        weir_buffer_printf(out, ":%u", t->id);
    }
}

static void write_merges(const vocabulary *v)
{
    const weir_gguf_value *merges = find(v, KEY("merges"));
    weir_gguf_reader *r = &v->w->reader;
    if (!weir_gguf_is_text(merges)) {
        weir_gguf_fail(r, WEIR_E_CORRUPT,
                       "it lacks " KEY("merges") "; download a newer conversion");
        return;
    }
    weir_buffer merge = {0};
    r->offset = merges->offset;
    for (uint64_t i = 0; i < merges->count && !r->status; i++) {
        weir_buffer_truncate(&merge, 0);
        weir_gguf_read_text(r, &merge);
        separate(v->w->out);
        quote(v->w->out, weir_span_of_buffer(&merge));
    }
    weir_buffer_free(&merge);
}

static int compare_texts(const void *left, const void *right)
{
    const weir_span a = ((const token *)left)->text, b = ((const token *)right)->text;
    const int order = memcmp(a.text, b.text, WEIR_MIN(a.length, b.length));
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static int compare_scores(const void *left, const void *right)
{
    const token *a = left, *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* SentencePiece has no merges: of all neighbours, it joins those that make the token with the best
 * score. So each token has a merge for every way to cut it in two others. Reorders the tokens. */
static void derive_merges(vocabulary *v)
{
    weir_buffer *out = v->w->out;
    token *sorted = malloc(v->n_tokens * sizeof *sorted);
    if (!sorted) {
        weir_gguf_fail(&v->w->reader, WEIR_E_MEMORY, "out of memory");
        return;
    }
    size_t n = 0;
    for (size_t i = 0; i < v->n_tokens; i++)
        if (v->tokens[i].type == NORMAL && v->tokens[i].text.length <= MAX_PIECE_BYTES)
            v->tokens[n++] = v->tokens[i];
    qsort(memcpy(sorted, v->tokens, n * sizeof *sorted), n, sizeof *sorted, compare_texts);
    qsort(v->tokens, n, sizeof *sorted, compare_scores);
    for (const token *t = v->tokens; t < v->tokens + n && !v->w->reader.status; t++) {
        for (size_t cut = 1; cut < t->text.length; cut++) {
            const token left = {.text = {t->text.text, cut}},
                        right = {.text = weir_span_skip(t->text, cut)};
            if (!bsearch(&left, sorted, n, sizeof *sorted, compare_texts) ||
                !bsearch(&right, sorted, n, sizeof *sorted, compare_texts))
                continue;
            separate(out);
            weir_buffer_append_text(out, "[");
            quote(out, left.text);
            weir_buffer_append_text(out, ",");
            quote(out, right.text);
            weir_buffer_append_text(out, "]");
        }
        if (out->length > WEIR_GGUF_MAX_HEADER_BYTES)
            weir_gguf_fail(&v->w->reader, WEIR_E_LIMIT,
                           "its tokenizer's merges are past the limit of 64 MiB");
    }
    free(sorted);
}

static void write_tokenizer(vocabulary *v)
{
    weir_buffer *out = v->w->out;
    const bool marks_spaces = is_model(v, "llama") || is_model(v, "gemma4"),
               is_byte_level = is_model(v, "gpt2");
    const pipeline *p = is_byte_level ? find_pipeline(v) : NULL;
    if (!p && !marks_spaces) {
        weir_gguf_fail(
            &v->w->reader, WEIR_E_UNSUPPORTED,
            "%s is \"%s\", which is not supported; this model can only be given token ids",
            is_byte_level ? KEY("pre") : KEY("model"), is_byte_level ? v->pre.text : v->model.text);
        return;
    }
    weir_buffer_append_text(out, "{");
    if (p)
        write_byte_level(v, p);
    else
        write_marked_spaces(v);
    write_added_tokens(v);
    weir_buffer_printf(out,
                       "\"model\":{\"type\":\"BPE\",\"byte_fallback\":%s,\"ignore_merges\":%s,"
                       "\"vocab\":{",
                       truth(marks_spaces), truth(p && p->ignore_merges));
    write_vocab(v, marks_spaces);
    weir_buffer_append_text(out, "},\"merges\":[");
    if (is_model(v, "llama"))
        derive_merges(v);
    else
        write_merges(v);
    weir_buffer_append_text(out, "]}}");
}

void weir_gguf_tokenizer_json(weir_gguf_writer *w)
{
    vocabulary v = name_vocabulary(w);
    if (!is_ranked(&v) && read_tokens(&v)) write_tokenizer(&v);
    close_vocabulary(&v);
}

void weir_gguf_tiktoken_model(weir_gguf_writer *w)
{
    vocabulary v = name_vocabulary(w);
    weir_buffer bytes = {0};
    const uint32_t n = is_ranked(&v) && read_tokens(&v) ? v.n_tokens : 0;
    for (uint32_t id = 0; id < n; id++) {
        if (v.tokens[id].type != NORMAL) continue;
        weir_buffer_truncate(&bytes, 0);
        if (!weir_unspell_bytes(v.tokens[id].text, &bytes))
            weir_gguf_fail(&w->reader, WEIR_E_CORRUPT, "token %u is damaged; " WEIR_GGUF_REMEDY,
                           id);
        weir_base64_encode(weir_span_of_buffer(&bytes), w->out);
        weir_buffer_printf(w->out, " %u\n", id);
    }
    if (bytes.failed) weir_gguf_fail(&w->reader, WEIR_E_MEMORY, "out of memory");
    weir_buffer_free(&bytes);
    close_vocabulary(&v);
}

static void write_rank_settings(const vocabulary *v)
{
    weir_buffer *out = v->w->out;
    weir_buffer_append_text(
        out, ",\"tokenizer_class\":\"TikTokenTokenizer\",\"added_tokens_decoder\":{");
    for (const token *t = v->tokens; t < v->tokens + v->n_tokens; t++) {
        if (!is_control(t) && t->type != USER_DEFINED) continue;
        separate(out);
        weir_buffer_printf(out, "\"%u\":{\"content\":", t->id);
        quote(out, t->text);
        weir_buffer_append_text(out, "}");
    }
    weir_buffer_append_text(out, "}");
}

void weir_gguf_tokenizer_config_json(weir_gguf_writer *w)
{
    static const char *const names[][2] = {{"bos_token", KEY("bos_token_id")},
                                           {"eos_token", KEY("eos_token_id")},
                                           {"unk_token", KEY("unknown_token_id")},
                                           {"pad_token", KEY("padding_token_id")}};
    vocabulary v = name_vocabulary(w);
    if (read_tokens(&v)) {
        const pipeline *p = find_pipeline(&v);
        const bool usually = is_model(&v, "llama") || (p && p->adds_bos);
        weir_buffer_printf(w->out, "{\"add_bos_token\":%s",
                           truth(weir_gguf_single(find(&v, KEY("add_bos_token")), usually) != 0));
        if (weir_gguf_single(find(&v, KEY("add_eos_token")), 0) != 0)
            weir_buffer_append_text(w->out, ",\"add_eos_token\":true");
        for (size_t i = 0; i < WEIR_COUNT(names); i++) {
            const token *t = named_token(&v, names[i][1]);
            if (t) weir_buffer_printf(w->out, ",\"%s\":", names[i][0]);
            if (t) quote(w->out, t->text);
        }
        if (is_ranked(&v)) write_rank_settings(&v);
        weir_buffer_append_text(w->out, "}");
    }
    close_vocabulary(&v);
}

void weir_gguf_chat_template_jinja(weir_gguf_writer *w)
{
    const weir_gguf_value *value = weir_gguf_find(w->metadata, "tokenizer.chat_template");
    if (!weir_gguf_is_text(value) || value->is_list) return;
    w->reader.offset = value->offset;
    weir_gguf_read_text(&w->reader, w->out);
}

/* A file has room for three of the publisher's stop tokens, and mostly records one. */
static void write_stop_ids(const vocabulary *v)
{
    static const char *const usual[] = {
        "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>",       "<|im_end|>",
        "<|return|>",    "<|call|>",        "<eos>",      "<|tool_response>", "<turn|>"};
    const double named[] = {weir_gguf_single(find(v, KEY("eos_token_id")), -1),
                            weir_gguf_single(find(v, KEY("eot_token_id")), -1),
                            weir_gguf_single(find(v, KEY("eom_token_id")), -1)};
    for (const token *t = v->tokens; t < v->tokens + v->n_tokens; t++) {
        bool stops = t->id == named[0] || t->id == named[1] || t->id == named[2];
        for (size_t i = 0; t->type != NORMAL && i < WEIR_COUNT(usual); i++)
            stops |= weir_span_is(t->text, usual[i]);
        if (stops) separate(v->w->out);
        if (stops) weir_buffer_printf(v->w->out, "%u", t->id);
    }
}

void weir_gguf_generation_config_json(weir_gguf_writer *w)
{
    static const char *const settings[][2] = {{"temperature", "general.sampling.temp"},
                                              {"top_k", "general.sampling.top_k"},
                                              {"top_p", "general.sampling.top_p"},
                                              {"min_p", "general.sampling.min_p"}};
    vocabulary v = name_vocabulary(w);
    weir_buffer_append_text(w->out, "{\"eos_token_id\":[");
    if (read_tokens(&v)) write_stop_ids(&v);
    weir_buffer_append_text(w->out, "]");
    for (size_t i = 0; i < WEIR_COUNT(settings); i++) {
        const double value = weir_gguf_single(find(&v, settings[i][1]), -1);
        if (!(value >= 0)) continue;
        if (i == 0) weir_buffer_printf(w->out, ",\"do_sample\":%s", truth(value > 0));
        weir_buffer_printf(w->out, ",\"%s\":", settings[i][0]);
        weir_gguf_write_number(w->out, value);
    }
    weir_buffer_append_text(w->out, "}");
    close_vocabulary(&v);
}
