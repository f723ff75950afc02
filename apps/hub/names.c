#include "hub/names.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/suggest.h"

/* The largest models are bound by the disk, so they get 3 bits. Small experts lose more to it. */
const short_name short_names[] = {
    {"k3", "moonshotai/Kimi-K3", WEIR_PRECISION_3, WEIR_PRECISION_4},
    {"k3.1", "moonshotai/Kimi-K3.1-Pro", WEIR_PRECISION_3, WEIR_PRECISION_4},
    {"kimi-linear", "moonshotai/Kimi-Linear-48B-A3B-Instruct", WEIR_PRECISION_4, WEIR_PRECISION_8},
    {"k2", "moonshotai/Kimi-K2-Instruct-0905", WEIR_PRECISION_3, WEIR_PRECISION_4},
    {"k2-thinking", "moonshotai/Kimi-K2-Thinking", WEIR_PRECISION_3, WEIR_PRECISION_4},
    {"k2.5", "moonshotai/Kimi-K2.5", WEIR_PRECISION_3, WEIR_PRECISION_4},
    {"deepseek-v3", "deepseek-ai/DeepSeek-V3-0324", WEIR_PRECISION_3, WEIR_PRECISION_4},
    {"deepseek-v3.2", "deepseek-ai/DeepSeek-V3.2", WEIR_PRECISION_3, WEIR_PRECISION_4},
    {"deepseek-v4-flash", "deepseek-ai/DeepSeek-V4-Flash-0731", WEIR_PRECISION_3, WEIR_PRECISION_4},
    {"deepseek-v4.1-flash", "deepseek-ai/DeepSeek-V4.1-Flash", WEIR_PRECISION_3, WEIR_PRECISION_4},
    {"glm-5.3", "zai-org/GLM-5.3", WEIR_PRECISION_3, WEIR_PRECISION_4},
    {"glm-5.3-flash", "zai-org/GLM-5.3-Flash", WEIR_PRECISION_3, WEIR_PRECISION_4},
    {"flash-next", "Qwen/Qwen3.8-Flash-Next", WEIR_PRECISION_4, WEIR_PRECISION_4},
    {"qwen3", "Qwen/Qwen3-30B-A3B", WEIR_PRECISION_4, WEIR_PRECISION_4},
    {"qwen3-0.6b", "Qwen/Qwen3-0.6B", WEIR_PRECISION_4, WEIR_PRECISION_8},
    {"qwen3.5", "Qwen/Qwen3.5-35B-A3B", WEIR_PRECISION_4, WEIR_PRECISION_4},
    {"qwen3.6", "Qwen/Qwen3.6-35B-A3B", WEIR_PRECISION_4, WEIR_PRECISION_4},
    {"gpt-oss-20b", "openai/gpt-oss-20b", WEIR_PRECISION_4, WEIR_PRECISION_8},
    {"gpt-oss-120b", "openai/gpt-oss-120b", WEIR_PRECISION_4, WEIR_PRECISION_8},
    {"gemma4", "google/gemma-4-26B-A4B-it", WEIR_PRECISION_4, WEIR_PRECISION_4},
    {"granite", "ibm-granite/granite-3.1-1b-a400m-instruct", WEIR_PRECISION_4, WEIR_PRECISION_8},
    {0},
};

/* The length of the OWNER, NAME or TAG that starts `text`; 0 if there is none. */
static size_t part_length(const char *text)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    const size_t length = strspn(text, allowed);
    return length > MAX_REPO_PART || text[0] == '.' ? 0 : length;
}

static bool skip(const char **text, const char *start)
{
    if (strncasecmp(*text, start, strlen(start))) return false;
    *text += strlen(start);
    return true;
}

static bool skip_site(const char **text)
{
    const char *rest = *text;
    if (!skip(&rest, "https://")) skip(&rest, "http://");
    if (!skip(&rest, "huggingface.co/") && !skip(&rest, "hf.co/") && !skip(&rest, "hf://"))
        return false;
    *text = rest;
    return true;
}

/* What a browser's address may hold after the id, without naming another revision or a file. */
static bool ends_address(const char *rest)
{
    skip(&rest, "/tree/main");
    skip(&rest, "/");
    return !*rest || *rest == '?' || *rest == '#';
}

bool model_name_parse(const char *text, model_name *name)
{
    *name = (model_name){0};
    for (const short_name *each = short_names; each->name; each++) {
        if (strcasecmp(each->name, text)) continue;
        *name = (model_name){.experts = each->experts, .trunk = each->trunk, .is_certain = true};
        snprintf(name->repo, sizeof name->repo, "%s", each->repo);
        return true;
    }
    name->is_certain = skip_site(&text);
    size_t length = part_length(text);
    if (length && text[length] == '/' && part_length(text + length + 1))
        length += 1 + part_length(text + length + 1);
    if (length && text[length] == TAG_MARK && part_length(text + length + 1))
        length += 1 + part_length(text + length + 1);
    if (!length || (name->is_certain ? !ends_address(text + length) : text[length])) return false;
    memcpy(name->repo, text, length);
    return true;
}

const char *tag_of(const char *repo)
{
    const char *mark = strchr(repo, TAG_MARK);
    return mark ? mark + 1 : NULL;
}

const char *short_name_of(const char *repo)
{
    const short_name *each = short_names;
    while (each->name && strcasecmp(each->repo, repo)) each++;
    return each->name;
}

const char *short_name_near(const char *text)
{
    suggestion nearest = {.typed = text, .length = strlen(text)};
    for (const short_name *each = short_names; each->name; each++) {
        const char *published = strchr(each->repo, '/') + 1;
        if (nearest.length >= 4 && (!strncasecmp(published, text, nearest.length) ||
                                    !strncasecmp(each->name, text, nearest.length)))
            return each->name;
        suggestion_consider(&nearest, each->name);
    }
    return nearest.best;
}
