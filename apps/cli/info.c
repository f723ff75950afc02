/* `weir info` and `weir version`. */
#include <stdio.h>

#include "commands.h"
#include "results.h"

static weir_status show_info(const cli_args *args, weir_error *err)
{
    weir_info info = {.size = sizeof info};
    const weir_status status = weir_describe(args_operand(args, 0), &info, err);
    if (status) return status;
    results out = {.json = args->json};
    static const char *const kinds[] = {"config",     "container", "linked",
                                        "checkpoint", "waste",     "gguf"};
    result_text(&out, "kind", "Kind",
                info.kind < sizeof kinds / sizeof *kinds ? kinds[info.kind] : "");
    result_text(&out, "family", "Family", info.family);
    result_text(&out, "source", "Source", info.source);
    result_text(&out, "revision", "Revision", info.revision);
    result_count(&out, "format_version", "Container version", info.format_version);
    if (info.n_shares) {
        result_count(&out, "share", "Share for rank", info.share_rank);
        result_count(&out, "shares", "Of ranks", info.n_shares);
    }
    result_count(&out, "layers", "Layers", info.n_layers);
    result_count(&out, "width", "Width", info.width);
    result_count(&out, "experts", "Experts in a layer", info.n_experts);
    result_count(&out, "active_experts", "Experts for each token", info.n_active_experts);
    result_count(&out, "vocab_size", "Vocabulary", info.vocab_size);
    result_count(&out, "max_positions", "Longest context", info.max_positions);
    result_count(&out, "weights", "Weights", info.n_weights);
    result_count(&out, "active_weights", "Weights for each token", info.n_active_weights);
    result_count(&out, "expert_weights", "Weights in experts", info.n_expert_weights);
    result_text(&out, "expert_format", "Format of experts", info.expert_format);
    result_bytes(&out, "expert_bytes", "Size of experts", info.expert_bytes);
    result_text(&out, "trunk_format", "Format of the trunk", info.trunk_format);
    result_bytes(&out, "trunk_bytes", "Size of the trunk", info.trunk_bytes);
    if (info.table_bytes) result_bytes(&out, "table_bytes", "Size of tables", info.table_bytes);
    if (info.format_version)
        result_text(&out, "calibration", "Calibration",
                    info.calibration_tokens ? info.calibration : "off");
    if (info.calibration_tokens) {
        result_count(&out, "calibration_tokens", "Tokens calibrated on", info.calibration_tokens);
        result_count(&out, "calibration_crc32c", NULL, info.calibration_checksum);
    }
    results_end(&out);
    return WEIR_OK;
}

static weir_status show_version(const cli_args *args, weir_error *err)
{
    (void)err;
    if (!args->json) {
        printf("weir %s (%s kernels)\n", weir_version(), weir_best_kernels());
        return WEIR_OK;
    }
    results out = {.json = true};
    result_text(&out, "version", NULL, weir_version());
    result_text(&out, "kernels", NULL, weir_best_kernels());
    results_end(&out);
    return WEIR_OK;
}

const cli_command info_command = {
    .name = "info",
    .operands = "MODEL",
    .min_operands = 1,
    .max_operands = 1,
    .model = MODEL_LOCAL,
    .summary = "Show a model's shape, formats and origin",
    .example = "weir info granite.weir --json",
    .flags = {result_flags},
    .run = show_info,
};

const cli_command version_command = {
    .name = "version",
    .operands = "",
    .summary = "Show the version, and the best kernels for this CPU",
    .example = "weir version",
    .flags = {result_flags},
    .run = show_version,
};
