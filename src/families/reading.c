#include "families/reading.h"

#include "families/family.h"
#include "families/spelling.h"

weir_status weir_blueprint_read(weir_blueprint *bp, const weir_folder *folder, weir_error *err)
{
    weir_buffer config = {0}, generation = {0};
    *bp = (weir_blueprint){0};
    weir_status st = weir_folder_read(folder, "config.json", &config, err);
    if (!st) {
        st = weir_folder_read(folder, "generation_config.json", &generation, err);
        if (!st || st == WEIR_E_NOT_FOUND)
            st = weir_blueprint_build(bp, &config, st ? NULL : &generation, folder->path, err);
    }
    weir_buffer_free(&config);
    weir_buffer_free(&generation);
    return st;
}

weir_status weir_blueprint_open(weir_blueprint *bp, weir_folder *folder, bool *has_own_head,
                                weir_error *err)
{
    *has_own_head = false;
    weir_status st = weir_blueprint_read(bp, folder, err);
    if (st || (st = weir_folder_open_weights(folder, err))) return st;
    if (folder->methods->respell)
        return folder->methods->respell(&folder->catalogue, weir_blueprint_tensor(bp, 0),
                                        weir_blueprint_count(bp), err);
    weir_blueprint_respell(bp, &folder->catalogue);
    return bp->own_head.rows ? weir_folder_has(folder, &bp->own_head, has_own_head, err) : WEIR_OK;
}

weir_status weir_blueprint_untie(weir_blueprint *bp)
{
    weir_tensor_spec *table = weir_blueprint_tensor(bp, WEIR_EMBEDDING);
    table->role = WEIR_ROLE_EMBEDDING;
    bp->own_head.follows_trunk = table->follows_trunk; /* so a mere copy gives the same logits */
    bp->head = weir_blueprint_add(bp, &bp->own_head);
    return bp->status;
}

weir_status weir_blueprint_open_draft_head(weir_blueprint *head, const weir_blueprint *model,
                                           const weir_folder *folder, weir_error *err)
{
    *head = (weir_blueprint){0};
    if (!model->has_draft_head || folder->no_weights.status) return WEIR_OK;
    weir_buffer config = {0};
    weir_status st = weir_folder_read(folder, "config.json", &config, err);
    if (!st) st = weir_blueprint_build_draft_head(head, &config, folder->path, err);
    weir_buffer_free(&config);
    if (st) return st;
    weir_blueprint_respell(head, &folder->catalogue);
    bool is_there; /* by the last of its own tensors */
    const size_t last = head->head ? head->head - 1 : weir_blueprint_count(head) - 1;
    st = weir_folder_has(folder, weir_blueprint_tensor(head, last), &is_there, err);
    if (!st && is_there && model->head && !head->head) st = weir_blueprint_untie(head);
    if (!st && !is_there) weir_blueprint_free(head);
    return st;
}
