/* Reads values from a config.json. A bad one fails the blueprint, by name, and reads as a harmless
 * one, so that a family goes on without checks. Null counts as absent. */
#ifndef WEIR_FAMILIES_CONFIG_H
#define WEIR_FAMILIES_CONFIG_H

#include "base/json.h"
#include "blocks/blueprint.h"

typedef struct {
    const weir_json *object; /* may be NULL */
    weir_blueprint *blueprint;
} weir_config;

#define WEIR_REQUIRED UINT32_MAX

weir_config weir_config_child(weir_config config, const char *key);
bool weir_config_has(weir_config config, const char *key);

/* A whole number up to `max`. It may be 0 only if `fallback` is. */
uint32_t weir_config_count(weir_config config, const char *key, uint32_t fallback, uint32_t max);
/* A finite number. */
float weir_config_real(weir_config config, const char *key, float fallback);
float weir_config_positive(weir_config config, const char *key, float fallback);
bool weir_config_flag(weir_config config, const char *key, bool fallback);

/* The index of a string among `choices`, which are separated by spaces; the first if absent. */
uint32_t weir_config_choice(weir_config config, const char *key, const char *choices);

/* The same for a layer's string in a list that must have one for every layer. */
uint32_t weir_config_layer_choice(weir_config config, const char *key, uint32_t layer,
                                  const char *choices);

/* Marks, in [WEIR_MAX_LAYERS], the layers of a list that counts them from 1. Returns its length. */
uint32_t weir_config_layers(weir_config config, const char *key, bool *is_listed);

/* Whether a list of layers that counts them from 0, and may be absent, has that one. */
bool weir_config_lists(weir_config config, const char *key, uint32_t layer);

/* A layer's whole number, up to `max`, in a list that must have one for every layer. */
uint32_t weir_config_layer_count(weir_config config, const char *key, uint32_t layer, uint32_t max);

/* Refuses a flag that is false. */
void weir_config_require(weir_config config, const char *key);

/* Refuses a setting that changes the maths and is not implemented, unless it is false, 0 or empty.
 */
void weir_config_forbid(weir_config config, const char *key);

/* Fails with "KEY is VALUE, but REASON". */
void weir_config_refuse(weir_config config, const char *key, const char *reason);

#endif
