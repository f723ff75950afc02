/* The config keys of grouped-query attention and rotary positions, as transformers spells them. */
#include <math.h>

#include "families/family.h"

enum { ROPE_DEFAULT, ROPE_LINEAR, ROPE_LLAMA3 };

/* Llama 3 slows the channels that turn few times in the original context, and blends the middle. */
static double stretch_llama3(weir_config rope, double frequency, double factor)
{
    const double low = weir_config_positive(rope, "low_freq_factor", 1);
    const double high = weir_config_positive(rope, "high_freq_factor", 4);
    const double turns =
        frequency / (2 * M_PI) *
        weir_config_count(rope, "original_max_position_embeddings", WEIR_REQUIRED, INT32_MAX);
    const double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    return frequency * (kept + (1 - kept) / factor);
}

static void read_rope(weir_config config, weir_gqa_config *gqa)
{
    const weir_config rope = weir_config_child(
        config, weir_config_has(config, "rope_scaling") ? "rope_scaling" : "rope_parameters");
    const uint32_t kind = weir_config_choice(
        rope, weir_config_has(rope, "rope_type") ? "rope_type" : "type", "default linear llama3");
    const double theta =
        weir_config_positive(rope, "rope_theta", weir_config_positive(config, "rope_theta", 10000));
    const double factor = kind == ROPE_DEFAULT ? 1 : weir_config_positive(rope, "factor", 1);
    const weir_config holder = weir_config_has(rope, "partial_rotary_factor") ? rope : config;
    if (weir_config_real(holder, "partial_rotary_factor", 1) != 1)
        weir_config_refuse(holder, "partial_rotary_factor", "weir implements only 1");
    weir_config_forbid(config, "rope_interleaved");
    for (uint32_t i = 0; i < gqa->head_width / 2; i++) {
        const double frequency = pow(theta, -2.0 * i / gqa->head_width);
        gqa->frequencies[i] = (float)(kind == ROPE_LLAMA3 ? stretch_llama3(rope, frequency, factor)
                                                          : frequency / factor);
    }
}

weir_gqa_config weir_family_gqa(weir_config config)
{
    weir_gqa_config gqa = {
        .n_heads = weir_config_count(config, "num_attention_heads", WEIR_REQUIRED, WEIR_MAX_HEADS)};
    gqa.n_kv_heads = weir_config_count(config, "num_key_value_heads", gqa.n_heads, gqa.n_heads);
    if (gqa.n_heads % gqa.n_kv_heads)
        weir_config_refuse(config, "num_key_value_heads", "it must divide num_attention_heads");
    gqa.head_width = weir_config_count(config, "head_dim", config.blueprint->width / gqa.n_heads,
                                       WEIR_MAX_HEAD_WIDTH);
    if (!gqa.head_width || gqa.head_width % 2 || gqa.head_width > WEIR_MAX_HEAD_WIDTH) {
        weir_config_refuse(config, "head_dim", "a head's width must be even and at most 1024");
        return gqa;
    }
    gqa.scale = 1 / sqrtf((float)gqa.head_width);
    read_rope(config, &gqa);
    return gqa;
}
