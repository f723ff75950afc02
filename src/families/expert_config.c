/* The config keys of routers and experts. */
#include "base/numbers.h"
#include "families/parts.h"

weir_router weir_family_softmax_router(weir_config config, const char *all_key,
                                       const char *active_key)
{
    weir_router router = {.scoring = WEIR_SOFTMAX, .renormalise = true, .scale = 1};
    router.n_experts = weir_config_count(config, all_key, WEIR_REQUIRED, WEIR_MAX_EXPERTS);
    router.n_active = weir_config_count(config, active_key, WEIR_REQUIRED,
                                        WEIR_MIN(router.n_experts, WEIR_MAX_ACTIVE));
    return router;
}

static weir_router read_grouped_router(weir_config config, weir_grouped_keys keys)
{
    weir_router router = weir_family_softmax_router(config, keys.n_experts, keys.n_active);
    router.scale = weir_config_real(config, "routed_scaling_factor", 1);
    router.scoring =
        weir_config_choice(config, keys.scoring, "sigmoid softmax") ? WEIR_SOFTMAX : WEIR_SIGMOID;
    router.renormalise = weir_config_flag(config, keys.renormalise, true) && router.n_active > 1;
    weir_config_choice(config, "topk_method", "noaux_tc");
    router.n_groups = weir_config_count(config, keys.n_groups, 1, WEIR_MAX_ACTIVE);
    router.n_kept_groups = weir_config_count(config, "topk_group", 1, WEIR_MAX_ACTIVE);
    const uint32_t group_size = router.n_experts / router.n_groups;
    if (router.n_groups > router.n_kept_groups &&
        (router.n_experts % router.n_groups || group_size < 2 ||
         group_size * router.n_kept_groups < router.n_active))
        weir_config_refuse(
            config, keys.n_groups,
            "groups must be equal, have two experts or more, and leave enough to choose");
    return router;
}

weir_moe_config weir_family_grouped_moe(weir_config config, weir_grouped_keys keys)
{
    weir_moe_config moe = {.router = read_grouped_router(config, keys),
                           .names = {.router = "gate.weight",
                                     .router_bias = "gate.e_score_correction_bias",
                                     .shared_scope = "shared_experts."}};
    moe.hidden = weir_config_count(config, "moe_intermediate_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    moe.shared_hidden =
        (uint64_t)moe.hidden * weir_config_count(config, keys.n_shared, 0, WEIR_MAX_EXPERTS);
    return moe;
}

weir_moe_config weir_family_deepseek_moe(weir_config config)
{
    static const char *const experts[] = WEIR_SEPARATE_EXPERTS;
    weir_moe_config moe = weir_family_grouped_moe(
        config, (weir_grouped_keys){"n_routed_experts", "num_experts_per_tok", "n_group",
                                    "n_shared_experts", "scoring_func", "norm_topk_prob"});
    memcpy(moe.names.experts, experts, sizeof experts);
    return moe;
}

bool weir_family_is_moe_layer(weir_config config, uint32_t layer)
{
    const uint32_t first = weir_config_count(config, "first_k_dense_replace", 0, WEIR_MAX_LAYERS),
                   period = weir_config_count(config, "moe_layer_freq", 1, WEIR_MAX_LAYERS);
    return layer >= first && layer % period == 0;
}

uint32_t weir_family_dense_hidden(weir_config config)
{
    return weir_config_count(config, "intermediate_size", WEIR_REQUIRED, WEIR_MAX_COLS);
}
