/* The other names and layouts under which checkpoints hold a family's tensors. */
#ifndef WEIR_FAMILIES_SPELLING_H
#define WEIR_FAMILIES_SPELLING_H

#include "blocks/blueprint.h"
#include "source/catalogue.h"

/* Points each origin that the catalogue lacks at a spelling that it has, if there is one. Stored
 * names stay as they are, so every spelling converts to the same container. */
void weir_blueprint_respell(weir_blueprint *bp, const weir_catalogue *catalogue);

#endif
