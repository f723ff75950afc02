#include "blocks/follow.h"

#include <assert.h>

#include "base/numbers.h"
#include "blocks/moe.h"
#include "blocks/sliced_experts.h"
#include "blocks/sliced_products.h"

uint64_t weir_follower_scratch_bytes(const weir_blueprint *bp, const weir_ops *ops, uint32_t n_rows)
{
    uint64_t most = WEIR_MAX(sizeof(weir_command), weir_sliced_products_bytes(ops->peers, n_rows));
    for (const weir_block *block = bp->blocks; block; block = block->next) {
        const weir_moe_block *b = weir_as_moe(block);
        weir_arena arena = {0};
        if (b) weir_sliced_experts_layout(&arena, &b->experts, &b->router, ops, WEIR_F32, n_rows);
        most = WEIR_MAX(most, arena.used);
    }
    return most;
}

weir_status weir_answer_leader(const weir_blueprint *bp, weir_step *step, weir_error *err)
{
    const weir_command *command = (const void *)step->scratch.base;
    step->n_rows = command->n_rows;
    if (command->kind == WEIR_COMMAND_PRODUCTS) return weir_follow_products(step, err);
    const weir_block *block = bp->blocks;
    const weir_moe_block *b = NULL;
    while (block && !((b = weir_as_moe(block)) && b->experts.tensor == command->tensor))
        block = block->next;
    assert(block); /* the ranks have the same config */
    return weir_follow_experts(&b->experts, &b->router, step, err);
}
