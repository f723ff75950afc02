/* DeepSeek's Engram tables: their config keys, and the constants of their hash. */
#ifndef WEIR_FAMILIES_ENGRAM_CONFIG_H
#define WEIR_FAMILIES_ENGRAM_CONFIG_H

#include "blocks/ngram.h"
#include "families/config.h"

/* Also tells the blueprint how many classes of tokens there must be. */
weir_ngram_config weir_family_engram(weir_config config);

/* Adds the layer's block, if it has one. */
void weir_family_add_engram(weir_config config, weir_ngram_config *ngram, uint32_t layer);

/* The odd numbers that multiply a layer's last `n` classes. */
void weir_engram_factors(uint32_t layer, uint32_t n_classes, uint64_t *factors, uint32_t n);

#endif
