#include "gpu.h"

#include <string.h>

#include "common/module.h"

const char *parse_gpu(const char *text, void *field)
{
    gpu_choice *choice = field;
    *choice = (gpu_choice){0};
    if (!*text) return "expected auto, off or part of a GPU's name";
    if (!strcmp(text, "off")) return NULL;
    const char *cause = load_gpu_module(&choice->driver);
    if (!strcmp(text, "auto")) return NULL;
    choice->name = text;
    return cause;
}

void show_gpu_plan(results *out, const weir_plan *plan)
{
    if (!*plan->gpu) return;
    result_text(out, "gpu", "GPU", plan->gpu);
    result_count(out, "gpu_blocks", "  blocks that it runs whole", plan->gpu_blocks);
    result_count(out, "blocks", "  of the model's", plan->n_blocks);
    result_truth(out, "gpu_shares_ram", "  uses weights in RAM in place", !plan->gpu_bytes);
    const bool holds = plan->gpu_bytes;
    result_bytes(out, "gpu_bytes", holds ? "  memory" : NULL, plan->gpu_bytes);
    result_bytes(out, "gpu_trunk_bytes", holds ? "  for the trunk" : NULL, plan->gpu_trunk_bytes);
    result_bytes(out, "gpu_state_bytes", holds ? "  for the context" : NULL, plan->gpu_state_bytes);
    result_bytes(out, "gpu_expert_bytes", holds ? "  for experts" : NULL, plan->gpu_expert_bytes);
}
