/* A blueprint from a model's folder. */
#ifndef WEIR_FAMILIES_READING_H
#define WEIR_FAMILIES_READING_H

#include "blocks/blueprint.h"
#include "source/folder.h"

/* Reads config.json, and generation_config.json if there is one. Free the blueprint in any case. */
weir_status weir_blueprint_read(weir_blueprint *bp, const weir_folder *folder, weir_error *err);

#endif
