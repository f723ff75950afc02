/* Gated DeltaNet: the delta rule with one decay for each head, and heads that share keys. */
#ifndef WEIR_BLOCKS_GDN_H
#define WEIR_BLOCKS_GDN_H

#include "blocks/delta.h"

/* Takes the sizes from `config`; the kinds of decay and gate are its own. */
void weir_add_gdn(weir_blueprint *bp, weir_reading reading, const char *scope,
                  weir_delta_config config);

#endif
