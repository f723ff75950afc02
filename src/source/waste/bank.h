/* A .waste container's bank: the file of one layer's experts, a record of equal size for each. */
#ifndef WEIR_SOURCE_WASTE_BANK_H
#define WEIR_SOURCE_WASTE_BANK_H

#include "source/gather.h"

typedef struct {
    const char *file;
    uint32_t shard; /* in the catalogue */
    uint32_t layer, n_experts;
    uint32_t hidden, width; /* gate and up are [hidden][width] */
    weir_format format;
    uint32_t record_bytes; /* a multiple of the direct-I/O alignment */
    uint32_t first_book;
    const weir_codebooks *books; /* [WEIR_EXPERT_MATRICES] */
} weir_bank;

/* Bytes of a record without its padding. */
uint64_t weir_bank_payload(const weir_bank *bank);

/* Reads an expert into aligned `room` of `record_bytes`. */
weir_status weir_bank_read(const weir_shard_reader *reader, const weir_bank *bank, uint32_t number,
                           uint8_t *room, weir_error *err);

/* Checks the header and the checksum of what was read from `path`. */
weir_status weir_bank_check(const weir_bank *bank, uint32_t number, const char *path,
                            const uint8_t *record, weir_error *err);

weir_expert weir_bank_expert(const weir_bank *bank, const uint8_t *record);

#endif
