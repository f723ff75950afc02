#include "families/config.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/numbers.h"

void weir_config_refuse(weir_config c, const char *key, const char *reason)
{
    static const char *const kinds[] = {"absent", "false",  "true",     NULL,
                                        NULL,     "a list", "an object"};
    weir_blueprint *bp = c.blueprint;
    if (bp->status) return;
    const weir_json *value = weir_json_get(c.object, key);
    const char *kind = kinds[value ? value->type : WEIR_JSON_NULL];
    const char *quote = weir_json_string(value) ? "\"" : "",
               *parent = c.object ? c.object->key : NULL;
    bp->status =
        weir_fail(bp->err, WEIR_E_UNSUPPORTED, "%s%s%s is %s%.*s%s, but %s", parent ? parent : "",
                  parent ? "." : "", key, quote, kind ? 16 : (int)WEIR_MIN(value->length, 100),
                  kind ? kind : value->text, quote, reason);
}

bool weir_config_has(weir_config c, const char *key) { return weir_json_get(c.object, key); }

weir_config weir_config_child(weir_config c, const char *key)
{
    const weir_json *child = weir_json_get(c.object, key);
    if (child && child->type != WEIR_JSON_OBJECT)
        weir_config_refuse(c, key, "it must be an object");
    return (weir_config){child, c.blueprint};
}

uint32_t weir_config_count(weir_config c, const char *key, uint32_t fallback, uint32_t max)
{
    const weir_json *value = weir_json_get(c.object, key);
    uint64_t number;
    if (!value && fallback != WEIR_REQUIRED) return fallback;
    if (weir_json_uint(value, &number) && number <= max && (number || !fallback))
        return (uint32_t)number;
    char reason[80];
    snprintf(reason, sizeof reason, "it must be a whole number from %d to %u", fallback != 0, max);
    weir_config_refuse(c, key, reason);
    return 1;
}

float weir_config_real(weir_config c, const char *key, float fallback)
{
    const weir_json *value = weir_json_get(c.object, key);
    double number;
    if (!value) return fallback;
    if (weir_json_double(value, &number) && fabs(number) <= FLT_MAX) return (float)number;
    weir_config_refuse(c, key, "it must be a number");
    return 1;
}

float weir_config_positive(weir_config c, const char *key, float fallback)
{
    const float number = weir_config_real(c, key, fallback);
    if (number > 0 || !weir_config_has(c, key)) return number;
    weir_config_refuse(c, key, "it must be above 0");
    return 1;
}

bool weir_config_flag(weir_config c, const char *key, bool fallback)
{
    const weir_json *value = weir_json_get(c.object, key);
    if (!value) return fallback;
    if (value->type != WEIR_JSON_TRUE && value->type != WEIR_JSON_FALSE)
        weir_config_refuse(c, key, "it must be true or false");
    return value->type == WEIR_JSON_TRUE;
}

static uint32_t find_choice(weir_config c, const char *key, const weir_json *value,
                            const char *choices)
{
    uint32_t index = 0;
    for (const char *choice = choices; *choice && weir_json_string(value); index++) {
        const size_t length = strcspn(choice, " ");
        if (length == value->length && memcmp(choice, value->text, length) == 0) return index;
        choice += length + (choice[length] == ' ');
    }
    char reason[200];
    snprintf(reason, sizeof reason, "weir implements only: %s", choices);
    weir_config_refuse(c, key, reason);
    return 0;
}

uint32_t weir_config_choice(weir_config c, const char *key, const char *choices)
{
    const weir_json *value = weir_json_get(c.object, key);
    return value ? find_choice(c, key, value, choices) : 0;
}

uint32_t weir_config_layer_choice(weir_config c, const char *key, uint32_t layer,
                                  const char *choices)
{
    const weir_json *list = weir_json_get(c.object, key);
    if (weir_json_is(list, WEIR_JSON_ARRAY) && layer < list->length)
        return find_choice(c, key, &list->items[layer], choices);
    weir_config_refuse(c, key, "it must name the type of every layer");
    return 0;
}

uint32_t weir_config_layers(weir_config c, const char *key, bool *is_listed)
{
    const weir_json *layers = weir_json_get(c.object, key);
    bool valid = weir_json_is(layers, WEIR_JSON_ARRAY);
    for (uint32_t i = 0; valid && i < layers->length; i++) {
        uint64_t number;
        valid =
            weir_json_uint(&layers->items[i], &number) && number >= 1 && number <= WEIR_MAX_LAYERS;
        if (valid) is_listed[number - 1] = true;
    }
    if (!valid) weir_config_refuse(c, key, "it must list layers, counting from 1");
    return valid ? layers->length : 0;
}

bool weir_config_lists(weir_config c, const char *key, uint32_t layer)
{
    const weir_json *list = weir_json_get(c.object, key);
    if (!list) return false;
    bool valid = list->type == WEIR_JSON_ARRAY && list->length <= WEIR_MAX_LAYERS, found = false;
    for (uint32_t i = 0; valid && i < list->length; i++) {
        uint64_t number;
        valid = weir_json_uint(&list->items[i], &number);
        found |= valid && number == layer;
    }
    if (!valid) weir_config_refuse(c, key, "it must list layers, counting from 0");
    return found;
}

uint32_t weir_config_layer_count(weir_config c, const char *key, uint32_t layer, uint32_t max)
{
    const weir_json *list = weir_json_get(c.object, key);
    uint64_t number;
    if (weir_json_is(list, WEIR_JSON_ARRAY) && layer < list->length &&
        weir_json_uint(&list->items[layer], &number) && number <= max)
        return (uint32_t)number;
    char reason[80];
    snprintf(reason, sizeof reason, "it must have a whole number up to %u for every layer", max);
    weir_config_refuse(c, key, reason);
    return 0;
}

void weir_config_require(weir_config c, const char *key)
{
    if (!weir_config_flag(c, key, true))
        weir_config_refuse(c, key, "weir implements only true for this architecture");
}

void weir_config_forbid(weir_config c, const char *key)
{
    const weir_json *value = weir_json_get(c.object, key);
    double number;
    if (!value || value->type == WEIR_JSON_FALSE) return;
    if (weir_json_double(value, &number) ? number != 0
                                         : value->type == WEIR_JSON_TRUE || value->length)
        weir_config_refuse(c, key, "weir does not implement that");
}
