#include "embed/pooling.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "os/file.h"

weir_status weir_read_optional_json(const weir_folder *folder, const char *name,
                                    weir_json_document **document, weir_error *err)
{
    weir_buffer text = {0};
    weir_error cause;
    *document = NULL;
    weir_status st = weir_folder_read(folder, name, &text, &cause);
    if (!st && (st = weir_json_parse_file(text.data, text.length, document, &cause)))
        weir_error_prefix(&cause, "%s/%s", folder->path, name);
    weir_buffer_free(&text);
    return !st || st == WEIR_E_NOT_FOUND ? WEIR_OK : weir_fail(err, st, "%s", cause.message);
}

static const weir_json *member(const weir_json_document *document, const char *key)
{
    return document ? weir_json_get(weir_json_root(document), key) : NULL;
}

/* Newer files name the mode, and older ones have a flag for each. */
static bool read_mode(weir_pooling *p, const weir_json *root)
{
    static const char *const modes[][2] = {
        [WEIR_POOL_MEAN] = {"mean", "pooling_mode_mean_tokens"},
        [WEIR_POOL_FIRST] = {"cls", "pooling_mode_cls_token"},
        [WEIR_POOL_LAST] = {"lasttoken", "pooling_mode_lasttoken"},
        [WEIR_POOL_MAX] = {"max", "pooling_mode_max_tokens"}};
    const weir_json *named = weir_json_get(root, "pooling_mode");
    if (weir_json_is(named, WEIR_JSON_ARRAY) && named->length == 1) named = named->items;
    size_t n_flags = 0;
    for (uint32_t i = 0; weir_json_is(root, WEIR_JSON_OBJECT) && i < root->length; i++)
        n_flags += !strncmp(root->items[i].key, "pooling_mode_", strlen("pooling_mode_")) &&
                   weir_json_is(&root->items[i], WEIR_JSON_TRUE);
    for (size_t i = 0; i < WEIR_COUNT(modes); i++) {
        p->mode = (weir_pooling_mode)i;
        if (named ? weir_json_equals(named, modes[i][0])
                  : n_flags == 1 && weir_json_is(weir_json_get(root, modes[i][1]), WEIR_JSON_TRUE))
            return true;
    }
    return false;
}

static weir_status read_pooling_module(weir_pooling *p, const weir_folder *folder, weir_span path,
                                       weir_error *err)
{
    char name[128];
    snprintf(name, sizeof name, "%.100s/config.json", path.text);
    weir_json_document *config = NULL;
    weir_status st =
        weir_path_is_inside(name) ? weir_read_optional_json(folder, name, &config, err) : WEIR_OK;
    if (!st && !config)
        st = weir_fail(
            err, WEIR_E_NOT_FOUND,
            "%s has no %s, which says how to pool; download the model with its subfolders",
            folder->path, name);
    if (!st && !read_mode(p, weir_json_root(config)))
        st = weir_fail(err, WEIR_E_UNSUPPORTED,
                       "%s/%s: weir pools in just one of these ways: mean, cls, lasttoken, max",
                       folder->path, name);
    p->skips_prompt = weir_json_is(member(config, "include_prompt"), WEIR_JSON_FALSE);
    p->is_stated = true;
    weir_json_free(config);
    return st;
}

static weir_status read_modules(weir_pooling *p, const weir_folder *folder, const weir_json *list,
                                weir_error *err)
{
    weir_status st = WEIR_OK;
    p->normalises = false;
    for (uint32_t i = 0; !st && weir_json_is(list, WEIR_JSON_ARRAY) && i < list->length; i++) {
        const char *type = weir_span_of_json(weir_json_get(&list->items[i], "type")).text,
                   *name = strrchr(type, '.') ? strrchr(type, '.') + 1 : type;
        if (!strcmp(name, "Pooling") && !p->is_stated)
            st = read_pooling_module(
                p, folder, weir_span_of_json(weir_json_get(&list->items[i], "path")), err);
        else if (!strcmp(name, "Normalize"))
            p->normalises = true;
        else if (i || strcmp(name, "Transformer") != 0)
            st = weir_fail(err, WEIR_E_UNSUPPORTED,
                           "%s/modules.json has a module \"%.100s\"; weir implements only a "
                           "Transformer, then Pooling and Normalize",
                           folder->path, name);
    }
    if (st || p->is_stated) return st;
    return weir_fail(err, WEIR_E_UNSUPPORTED,
                     "%s/modules.json has no Pooling module, so this is no embedding model",
                     folder->path);
}

/* Newer versions of sentence-transformers save the length as the tokenizer's. */
static weir_status read_text_settings(weir_pooling *p, const weir_folder *folder, weir_error *err)
{
    static const char *const places[][2] = {{"sentence_bert_config.json", "max_seq_length"},
                                            {"tokenizer_config.json", "model_max_length"}};
    weir_status st = WEIR_OK;
    for (size_t i = 0; !st && !p->max_tokens && i < WEIR_COUNT(places); i++) {
        weir_json_document *config;
        uint64_t length;
        st = weir_read_optional_json(folder, places[i][0], &config, err);
        if (weir_json_uint(member(config, places[i][1]), &length) && length <= INT32_MAX)
            p->max_tokens = (uint32_t)length;
        if (!i) p->lowers = weir_json_is(member(config, "do_lower_case"), WEIR_JSON_TRUE);
        if (weir_json_get(member(config, "modality_config"), "message"))
            st = weir_fail(
                err, WEIR_E_UNSUPPORTED,
                "%s embeds a text as a message in its chat template, which weir does not implement",
                folder->path);
        weir_json_free(config);
    }
    return st;
}

weir_status weir_pooling_read(weir_pooling *p, const weir_folder *folder, weir_pooling_mode usual,
                              weir_error *err)
{
    *p = (weir_pooling){.mode = usual, .normalises = true};
    weir_json_document *modules;
    weir_status st = weir_read_optional_json(folder, "modules.json", &modules, err);
    if (!modules) return st;
    st = read_modules(p, folder, weir_json_root(modules), err);
    weir_json_free(modules);
    if (!st) st = read_text_settings(p, folder, err);
    return st ? st
              : weir_read_optional_json(folder, "config_sentence_transformers.json", &p->settings,
                                        err);
}

void weir_pooling_free(weir_pooling *p) { weir_json_free(p->settings); }

weir_status weir_pooling_prompt(const weir_pooling *p, const char *name, weir_span *text,
                                weir_error *err)
{
    const weir_json *prompts = member(p->settings, "prompts");
    if (!name) name = weir_json_string(member(p->settings, "default_prompt_name"));
    const weir_json *prompt = name ? weir_json_get(prompts, name) : NULL;
    *text = weir_span_of_json(prompt);
    if (text->length && p->skips_prompt && p->mode != WEIR_POOL_LAST)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "this model leaves its prompts out of the pooling (include_prompt), which "
                         "weir does not implement");
    /* sentence-transformers gives every model these two. */
    if (!name || prompt || !strcmp(name, "query") || !strcmp(name, "document")) return WEIR_OK;
    char names[400] = "";
    for (uint32_t i = 0; weir_json_is(prompts, WEIR_JSON_OBJECT) && i < prompts->length; i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), " %s", prompts->items[i].key);
    return weir_fail(err, WEIR_E_ARGUMENT, "this model has no prompt named \"%.100s\"; it has%s",
                     name, *names ? names : " none");
}

void weir_pooling_add(const weir_pooling *p, float *vector, uint32_t n_dimensions, size_t position,
                      const float *state)
{
    if (!position || p->mode == WEIR_POOL_LAST)
        memcpy(vector, state, n_dimensions * sizeof *vector);
    else if (p->mode == WEIR_POOL_MEAN)
        for (uint32_t i = 0; i < n_dimensions; i++) vector[i] += state[i];
    else if (p->mode == WEIR_POOL_MAX)
        for (uint32_t i = 0; i < n_dimensions; i++) vector[i] = WEIR_MAX(vector[i], state[i]);
}

bool weir_pooling_finish(const weir_pooling *p, float *vector, uint32_t n_dimensions,
                         size_t n_positions)
{
    double squares = 0;
    for (uint32_t i = 0; i < n_dimensions; i++) squares += (double)vector[i] * vector[i];
    const double count = p->mode == WEIR_POOL_MEAN ? (double)n_positions : 1,
                 divisor = p->normalises ? sqrt(squares) : count;
    for (uint32_t i = 0; i < n_dimensions && divisor > 0; i++)
        vector[i] = (float)(vector[i] / divisor);
    return isfinite(squares);
}
