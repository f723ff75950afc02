/* A blueprint from a model's folder. */
#ifndef WEIR_FAMILIES_READING_H
#define WEIR_FAMILIES_READING_H

#include "blocks/blueprint.h"
#include "source/folder.h"

/* Reads config.json, and generation_config.json if there is one. Free the blueprint in any case. */
weir_status weir_blueprint_read(weir_blueprint *bp, const weir_folder *folder, weir_error *err);

/* Also opens the folder's weights, and spells the tensors as they do. `has_own_head` tells whether
 * they hold a head although the config ties it to the embedding. */
weir_status weir_blueprint_open(weir_blueprint *bp, weir_folder *folder, bool *has_own_head,
                                weir_error *err);
/* Makes the blueprint use that head, as transformers does. */
weir_status weir_blueprint_untie(weir_blueprint *bp);

/* The draft head of an open blueprint, once that has been untied if it is to be. Copies often keep
 * the config's keys and leave out the tensors, and so do older containers: then `head` is left
 * without blocks. Free it in any case. */
weir_status weir_blueprint_open_draft_head(weir_blueprint *head, const weir_blueprint *model,
                                           const weir_folder *folder, weir_error *err);

#endif
