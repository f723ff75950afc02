/* A .waste container's small files, turned back into the published ones that they were made of. */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "source/waste/waste.h"

#define VISION_NAME "vision.json"
#define SPECIALS_NAME "specials.json"
#define RANKS_NAME "tokenizer.model"

typedef struct {
    weir_buffer file, recoded;
    const char *text; /* that the document's offsets count in */
    weir_json_document *document;
    const weir_json *root;
} json_file;

/* Free it in any case. */
static weir_status load_json(json_file *f, const weir_source *source, const char *name,
                             weir_error *err)
{
    *f = (json_file){0};
    weir_status st = weir_source_load(source, name, &f->file, err);
    if (st) return st;
    size_t length = f->file.length;
    f->text = f->file.data;
    weir_utf8_from_file(&f->text, &length, &f->recoded);
    if ((st = weir_buffer_status(&f->recoded, err))) return st;
    if ((st = weir_json_parse(f->text, length, &f->document, err)))
        weir_error_prefix(err, "%s/%s", source->name, name);
    else
        f->root = weir_json_root(f->document);
    return st;
}

static void free_json(json_file *f)
{
    weir_json_free(f->document);
    weir_buffer_free(&f->file);
    weir_buffer_free(&f->recoded);
}

/* `text` is what `value` was parsed from. A comma follows. */
static void append_member(weir_buffer *out, const char *key, const char *text,
                          const weir_json *value)
{
    if (!value) return;
    weir_json_quote(out, key, strlen(key));
    weir_buffer_append_text(out, ":");
    weir_buffer_append(out, text + value->source_offset, value->source_length);
    weir_buffer_append_text(out, ",");
}

/* The quantization_config describes what the container was made from. */
static void append_members(weir_buffer *out, const char *text, const weir_json *object)
{
    for (uint32_t i = 0; weir_json_is(object, WEIR_JSON_OBJECT) && i < object->length; i++) {
        const weir_json *member = &object->items[i];
        if (strcmp(member->key, "_outer") != 0 && strcmp(member->key, "quantization_config") != 0)
            append_member(out, member->key, text, member);
    }
}

/* Of two members with one name, the last counts. */
static weir_status make_config(const weir_waste *w, const weir_source *source, weir_buffer *out,
                               weir_error *err)
{
    weir_buffer_append_text(out, "{");
    if (strcmp(w->model_type, "kimi_k3") == 0) {
        append_members(out, w->text.data, weir_json_get(w->config, "_outer"));
        weir_buffer_append_text(out, "\"text_config\":{");
        append_members(out, w->text.data, w->config);
        weir_buffer_append_text(out, "\"model_type\":\"kimi_linear\"},");
        /* Text does not need it, so a malformed one is reported with the first image. */
        json_file vision;
        const weir_status st = load_json(&vision, source, VISION_NAME, err);
        append_member(out, "vision_config", vision.text, vision.root);
        append_member(out, "media_placeholder_token_id", vision.text,
                      weir_json_get(vision.root, "media_placeholder_token_id"));
        free_json(&vision);
        if (st == WEIR_E_IO || st == WEIR_E_MEMORY) return st;
    } else {
        append_members(out, w->text.data, w->config);
    }
    weir_buffer_printf(out, "\"model_type\":\"%s\"}", w->model_type);
    return WEIR_OK;
}

static weir_status make_preprocessor_config(const weir_source *source, weir_buffer *out,
                                            weir_error *err)
{
    json_file vision;
    double epsilon;
    weir_status st = load_json(&vision, source, VISION_NAME, err);
    if (weir_json_double(weir_json_get(vision.root, "vt_rms_eps"), &epsilon) &&
        fabs(epsilon / FLT_EPSILON - 1) > 0.01)
        st = weir_fail(err, WEIR_E_UNSUPPORTED,
                       "%s/" VISION_NAME ": vt_rms_eps is %g, but weir implements only %g",
                       source->name, epsilon, (double)FLT_EPSILON);
    weir_buffer_append_text(out, "{");
    append_member(out, "media_proc_cfg", vision.text, vision.root);
    weir_buffer_append_text(out, "\"\":0}");
    free_json(&vision);
    return st;
}

static weir_status make_tokenizer_config(const weir_source *source, weir_buffer *out,
                                         weir_error *err)
{
    json_file specials;
    weir_status st = load_json(&specials, source, SPECIALS_NAME, err);
    bool valid = weir_json_is(specials.root, WEIR_JSON_ARRAY);
    weir_buffer_append_text(
        out, "{\"tokenizer_class\":\"TikTokenTokenizer\",\"added_tokens_decoder\":{");
    bool has_end = false;
    for (uint32_t i = 0; valid && i < specials.root->length; i++) {
        const weir_json *token = &specials.root->items[i], *text = weir_json_get(token, "text");
        uint64_t id;
        if (!(valid = weir_json_uint(weir_json_get(token, "id"), &id) && weir_json_string(text)))
            break;
        weir_buffer_printf(out, "%s\"%llu\":{\"content\":", i ? "," : "", (unsigned long long)id);
        weir_json_quote(out, text->text, text->length);
        weir_buffer_append_text(out, "}");
        has_end |= weir_json_equals(text, "[EOS]");
    }
    weir_buffer_append_text(out, has_end ? "},\"eos_token\":\"[EOS]\"}" : "}}");
    if (!st && !valid)
        st = weir_fail(err, WEIR_E_CORRUPT,
                       "%s/" SPECIALS_NAME
                       " must list an id and a text for each token; copy it again",
                       source->name);
    free_json(&specials);
    return st;
}

weir_status weir_waste_read(const weir_folder *folder, const char *name, weir_buffer *contents,
                            weir_error *err)
{
    const weir_source *source = folder->source;
    weir_status st;
    if (strcmp(name, "config.json") == 0)
        st = make_config(folder->state, source, contents, err);
    else if (strcmp(name, "preprocessor_config.json") == 0)
        st = make_preprocessor_config(source, contents, err);
    else if (strcmp(name, "tokenizer_config.json") == 0)
        st = make_tokenizer_config(source, contents, err);
    else if (strcmp(name, "tiktoken.model") == 0)
        st = weir_source_load(source, RANKS_NAME, contents, err);
    else if (strcmp(name, "chat_template.jinja") == 0)
        st = weir_source_load(source, name, contents, err);
    else
        st = weir_fail(err, WEIR_E_NOT_FOUND, "%s has no %s", source->name, name);
    return st ? st : weir_buffer_status(contents, err);
}

void weir_waste_reword(weir_error *err)
{
    /* A name that holds another comes before it. */
    static const char *const names[][2] = {
        {"tokenizer.json or tiktoken.model", RANKS_NAME},
        {"tiktoken.model", RANKS_NAME},
        {"tokenizer_config.json", SPECIALS_NAME},
        {"preprocessor_config.json", VISION_NAME},
        {"config.json", "manifest.json"},
    };
    weir_error_reword(err, names, WEIR_COUNT(names));
}
