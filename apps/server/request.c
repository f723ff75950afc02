#include "request.h"

#include <math.h>
#include <string.h>

void request_free(api_request *r)
{
    json_decref(r->body);
    json_decref(r->chat);
    json_decref(r->tools);
    json_decref(r->stops);
    bytes_free(&r->raw_schema);
    *r = (api_request){0};
}

json_t *field_of(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && json_string_length(value) == strlen(text) &&
           !strcmp(json_string_value(value), text);
}

bool has_type(const json_t *object, const char *type)
{
    return is_text(field_of(object, "type"), type);
}

const char *type_of(const json_t *object)
{
    const char *type = json_string_value(field_of(object, "type"));
    return type ? type : "";
}

static const char *name_of(json_type type)
{
    return type == JSON_STRING ? "a string" : type == JSON_ARRAY ? "an array" : "an object";
}

json_t *read_field(api_request *r, const json_t *object, const char *key, json_type type)
{
    return field_of(object, key) ? need_field(r, object, key, type) : NULL;
}

json_t *need_field(api_request *r, const json_t *object, const char *key, json_type type)
{
    json_t *value = field_of(object, key);
    if (value && json_typeof(value) == type) return value;
    const char *holder = type_of(object);
    if (*holder)
        fault_field(&r->fault, key, "must be %s, where the type is \"%.40s\"", name_of(type),
                    holder);
    fault_field(&r->fault, key, "must be %s", name_of(type));
    return NULL;
}

bool read_flag(api_request *r, const json_t *object, const char *key)
{
    const json_t *value = field_of(object, key);
    if (value && !json_is_boolean(value)) fault_field(&r->fault, key, "must be true or false");
    return json_is_true(value);
}

static api_number read_number(api_request *r, const json_t *object, const char *key, double least,
                              double most)
{
    const json_t *value = field_of(object, key);
    const double number = json_number_value(value);
    if (json_is_number(value) && number >= least && number <= most)
        return (api_number){true, number};
    if (value) fault_field(&r->fault, key, "must be a number from %g to %g", least, most);
    return (api_number){0};
}

/* A whole number. One beyond 32 bits is clamped. */
static api_number read_count(api_request *r, const json_t *object, const char *key)
{
    const json_t *value = field_of(object, key);
    const double number = json_number_value(value);
    if (json_is_number(value) && number >= 0 && number == floor(number))
        return (api_number){true, fmin(number, UINT32_MAX)};
    if (value) fault_field(&r->fault, key, "must be a whole number, 0 or more");
    return (api_number){0};
}

/* To other servers' clients -1 means that there is no limit, and to llama.cpp's so does -2. */
static api_number read_limit(api_request *r, const json_t *object, const char *key)
{
    const double number = json_number_value(field_of(object, key));
    return number == -1 || number == -2 ? (api_number){0} : read_count(r, object, key);
}

void refuse_field(api_request *r, const char *key, const char *why)
{
    const json_t *value = field_of(r->body, key);
    if (value && !json_is_false(value) && !is_text(value, "") &&
        !(json_is_array(value) && !json_array_size(value)))
        fault_field(&r->fault, key, "is not supported: %s", why);
}

static void read_stops(api_request *r, const char *key)
{
    json_t *stop = field_of(r->body, key);
    if (!stop) return;
    if (!(r->stops = json_is_array(stop) ? json_incref(stop) : json_pack("[O]", stop)))
        fault_memory(&r->fault);
    size_t i;
    json_array_foreach (r->stops, i, stop)
        if (!json_is_string(stop) || strlen(json_string_value(stop)) != json_string_length(stop))
            fault_field(&r->fault, key, "must be a string or an array of strings, without U+0000");
}

static void read_seed(api_request *r)
{
    const json_t *seed = field_of(r->body, "seed");
    const double real = json_number_value(seed);
    r->has_seed = seed && real != -1; /* llama.cpp's "choose one" */
    if (json_is_integer(seed))
        r->seed = (uint64_t)json_integer_value(seed);
    else if (json_is_real(seed) && real == floor(real))
        r->seed = (uint64_t)fmod(fabs(real), 0x1p64);
    else if (seed)
        fault_field(&r->fault, "seed", "must be a whole number");
}

static void read_logit_bias(api_request *r)
{
    const char *id;
    json_t *bias;
    r->logit_bias = read_field(r, r->body, "logit_bias", JSON_OBJECT);
    json_object_foreach (r->logit_bias, id, bias)
        if (!json_is_number(bias) || fabs(json_number_value(bias)) > 100)
            fault_field(&r->fault, "logit_bias", "must map token ids to numbers from -100 to 100");
}

void read_settings(api_request *r, const char *max_tokens_key, const char *stops_key)
{
    const json_t *body = r->body;
    r->streams = read_flag(r, body, "stream");
    r->streams_usage = read_flag(r, field_of(body, "stream_options"), "include_usage");
    r->max_tokens =
        read_limit(r, body, field_of(body, max_tokens_key) ? max_tokens_key : "n_predict");
    r->think_budget = read_limit(r, field_of(body, "thinking"), "budget_tokens");
    r->temperature = read_number(r, body, "temperature", 0, 100);
    r->top_p = read_number(r, body, "top_p", 0, 1);
    r->min_p = read_number(r, body, "min_p", 0, 1);
    r->top_k = json_number_value(field_of(body, "top_k")) == -1 ? (api_number){true, 0}
                                                                : read_count(r, body, "top_k");
    r->presence_penalty = read_number(r, body, "presence_penalty", -2, 2);
    r->frequency_penalty = read_number(r, body, "frequency_penalty", -2, 2);
    r->repetition_penalty = read_number(r, body, "repetition_penalty", 0.01, 100);
    read_stops(r, stops_key);
    read_seed(r);
    read_logit_bias(r);
    static const char *const choices[] = {"n", "best_of"};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        const api_number n = read_count(r, body, choices[i]);
        if (n.given && n.value != 1)
            fault_field(&r->fault, choices[i], "must be 1; send a request for each reply");
    }
}

void read_top_logprobs(api_request *r, const char *key)
{
    const api_number n = read_count(r, r->body, key);
    if (n.value > WEIR_MAX_TOP_LOGPROBS)
        fault_field(&r->fault, key, "must be at most %d", WEIR_MAX_TOP_LOGPROBS);
    else
        r->n_top_logprobs = (uint32_t)n.value;
}

/* The library knows OpenAI's and Anthropic's levels. These are other vendors'. */
void read_effort(api_request *r, json_t *effort)
{
    const char *nearest = is_text(effort, "off") || is_text(effort, "disabled") ? "none"
                          : is_text(effort, "ultra")                            ? "max"
                                                                                : NULL;
    if (is_text(effort, "auto") || is_text(effort, "default"))
        json_object_del(r->chat, "reasoning_effort");
    else if (effort)
        chat_set(r, r->chat, "reasoning_effort",
                 nearest ? json_string(nearest) : json_incref(effort));
}
