/* The config keys of rotary positions, as transformers spells them. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/elementary.h"
#include "families/parts.h"

static const char *kind_key(weir_config settings)
{
    return weir_config_has(settings, "rope_type") ? "rope_type" : "type";
}

static bool is_kind(weir_config settings, const char *kind)
{
    return weir_json_equals(weir_json_get(settings.object, kind_key(settings)), kind);
}

static double original_positions(weir_config settings)
{
    return weir_config_count(settings, "original_max_position_embeddings", WEIR_REQUIRED,
                             INT32_MAX);
}

/* How many times the context has been stretched. */
static double read_factor(weir_config config, weir_config settings)
{
    if (!weir_config_has(settings, kind_key(settings)) || is_kind(settings, "default")) return 1;
    if (is_kind(settings, "yarn") && !weir_config_has(settings, "factor"))
        return config.blueprint->max_positions / original_positions(settings);
    return weir_config_positive(settings, "factor", 1);
}

static float clamp_share(double share) { return share > 0 ? (float)fmin(share, 1) : 0; }

/* These two slow the channels that turn few times in the original context, and blend the middle.
 * They give the share of a frequency that is kept. */

static float kept_by_llama3(weir_config settings, double frequency)
{
    const double low = weir_config_positive(settings, "low_freq_factor", 1);
    const double high = weir_config_positive(settings, "high_freq_factor", 4);
    const double turns = frequency / (2 * M_PI) * original_positions(settings);
    return turns <= low ? 0 : turns >= high ? 1 : (float)((turns - low) / (high - low));
}

static float kept_by_yarn(weir_config settings, double theta, uint32_t width, uint32_t pair)
{
    const double turns[2] = {weir_config_positive(settings, "beta_fast", 32),
                             weir_config_positive(settings, "beta_slow", 1)};
    double pairs[2]; /* that turn so often */
    for (int i = 0; i < 2; i++)
        pairs[i] = width * weir_ln(original_positions(settings) / (2 * M_PI * turns[i])) / 2 /
                   weir_ln(theta);
    const bool whole = weir_config_flag(settings, "truncate", true);
    const double low = fmax(whole ? floor(pairs[0]) : pairs[0], 0),
                 high = fmin(whole ? ceil(pairs[1]) : pairs[1], width - 1.0);
    return 1 - clamp_share((pair - low) / (high == low ? 0.001 : high - low));
}

float weir_family_yarn_gain(weir_config config, weir_config settings, float weight)
{
    if (!is_kind(settings, "yarn")) return 1;
    return (float)(1 + 0.1 * weight * weir_ln(fmax(read_factor(config, settings), 1)));
}

weir_config weir_family_rope_settings(weir_config config)
{
    return weir_config_child(config, weir_config_has(config, "rope_scaling") ? "rope_scaling"
                                                                             : "rope_parameters");
}

static float read_fraction(weir_config config, weir_config settings, weir_rope_rules rules)
{
    static const char key[] = "partial_rotary_factor";
    const weir_config holder = weir_config_has(settings, key) ? settings : config;
    const float fraction = weir_config_real(holder, key, rules.fraction ? rules.fraction : 1);
    if (fraction == 1 || (rules.fraction && fraction >= 0 && fraction < 1)) return fraction;
    weir_config_refuse(holder, key,
                       rules.fraction ? "it must be from 0 to 1" : "weir implements only 1");
    return 1;
}

static float read_magnitude(weir_config config, weir_config settings)
{
    if (!is_kind(settings, "yarn")) return 1;
    const float own = weir_config_real(settings, "mscale", 0),
                all = weir_config_real(settings, "mscale_all_dim", 0);
    return weir_config_positive(settings, "attention_factor",
                                own && all ? weir_family_yarn_gain(config, settings, own) /
                                                 weir_family_yarn_gain(config, settings, all)
                                           : weir_family_yarn_gain(config, settings, 1));
}

/* A GGUF file has Llama 3's scaling worked out, as a number for each pair. */
static void divide_frequencies(weir_config settings, weir_rope *rope)
{
    static const char key[] = "frequency_divisors";
    const weir_json *list = weir_json_get(settings.object, key);
    bool valid = weir_json_is(list, WEIR_JSON_ARRAY) && list->length == rope->n_pairs;
    for (uint32_t i = 0; valid && i < rope->n_pairs; i++) {
        double divisor;
        valid = weir_json_double(&list->items[i], &divisor) && fabs(divisor) <= FLT_MAX;
        if (valid) rope->frequencies[i] /= (float)divisor;
    }
    if (list && !valid) weir_config_refuse(settings, key, "it must have a number for each pair");
}

weir_rope weir_family_rope(weir_config config, weir_config settings, weir_rope_rules rules,
                           uint32_t head_width)
{
    weir_config_choice(settings, kind_key(settings), rules.kinds);
    weir_config_forbid(config, "rope_interleaved");
    weir_config_forbid(settings, "llama_4_scaling_beta");
    const double theta = weir_config_positive(
        settings, "rope_theta", weir_config_positive(config, "rope_theta", rules.theta));
    const float factor = (float)read_factor(config, settings);
    const uint32_t n_turned =
        (uint32_t)((float)head_width * read_fraction(config, settings, rules));
    /* The proportional kind pairs channels, and spaces frequencies, as if all of them turned. */
    const bool proportional = settings.object ? is_kind(settings, "proportional")
                                              : strcmp(rules.kinds, "proportional") == 0;
    const uint32_t width = proportional ? head_width : n_turned;
    if (width % 2)
        weir_config_refuse(weir_config_has(settings, "partial_rotary_factor") ? settings : config,
                           "partial_rotary_factor", "an even number of channels must turn");
    weir_rope rope = {n_turned / 2, width / 2, read_magnitude(config, settings), {0}};
    for (uint32_t i = 0; i < rope.n_pairs; i++) {
        /* Rounded to float32 at each step, as in training: far into a context, the last bit shows.
         */
        const float exponent = (float)(2 * i) / (float)width,
                    period = (float)weir_pow(theta, (double)exponent);
        const float kept = is_kind(settings, "llama3") ? kept_by_llama3(settings, 1 / period)
                           : is_kind(settings, "yarn") ? kept_by_yarn(settings, theta, width, i)
                                                       : 0;
        rope.frequencies[i] = 1 / (factor * period) * (1 - kept) + 1 / period * kept;
    }
    divide_frequencies(settings, &rope);
    return rope;
}
