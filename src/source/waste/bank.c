#include "source/waste/bank.h"

#include "base/crc32.h"
#include "base/numbers.h"
#include "quant/codebooks.h"

enum { FORMAT_PLAIN = 4, FORMAT_TWO_STAGES = 5, FORMAT_PACKED = 8 };

typedef struct {
    char magic[4];
    uint16_t layer, expert;
    uint8_t format, flags;
    uint16_t first_book;
    uint32_t zero;
    uint32_t n_blocks;                          /* of 4,096 bytes */
    uint32_t offsets[WEIR_EXPERT_MATRICES + 1]; /* of each matrix's codes, then of all the scales */
    uint32_t checksum; /* from the end of this header to that of the scales */
    uint32_t zeros[2];
} record_header;

_Static_assert(sizeof(record_header) == 48, "the header has no padding");

static weir_matrix shape_of(const weir_bank *bank, uint32_t m)
{
    return weir_matrix_at(bank->format, m == WEIR_DOWN ? bank->width : bank->hidden,
                          m == WEIR_DOWN ? bank->hidden : bank->width, NULL);
}

/* Where matrix m's codes start; past the last matrix, where the scales do. */
static uint64_t codes_offset(const weir_bank *bank, uint32_t m)
{
    uint64_t offset = sizeof(record_header);
    while (m--) {
        const weir_matrix shape = shape_of(bank, m);
        offset += weir_value_bytes(shape.format, shape.rows, shape.cols);
    }
    return offset;
}

uint64_t weir_bank_payload(const weir_bank *bank)
{
    return codes_offset(bank, WEIR_EXPERT_MATRICES) +
           (2ULL * bank->hidden + bank->width) * sizeof(uint16_t);
}

weir_status weir_bank_read(const weir_shard_reader *reader, const weir_bank *bank, uint32_t number,
                           uint8_t *room, weir_error *err)
{
    return reader->read(reader->user, bank->shard, (uint64_t)number * bank->record_bytes, room,
                        weir_bank_payload(bank), err);
}

weir_status weir_bank_check(const weir_bank *bank, uint32_t number, const char *path,
                            const uint8_t *record, weir_error *err)
{
    record_header found;
    memcpy(&found, record, sizeof found);
    record_header wanted = {.magic = {'W', 'E', 'X', 'P'},
                            .layer = (uint16_t)bank->layer,
                            .expert = (uint16_t)number,
                            .format = bank->format == WEIR_VQ4P ? FORMAT_PACKED : FORMAT_PLAIN,
                            .first_book = (uint16_t)bank->first_book,
                            .n_blocks = bank->record_bytes / WEIR_IO_ALIGNMENT,
                            .checksum = found.checksum};
    if (bank->format == WEIR_VQ2 && found.format == FORMAT_TWO_STAGES) wanted.format = found.format;
    for (uint32_t m = 0; m <= WEIR_EXPERT_MATRICES; m++)
        wanted.offsets[m] = (uint32_t)codes_offset(bank, m);
    const bool has_header = memcmp(&found, &wanted, sizeof found) == 0;
    if (has_header && found.checksum == weir_crc32(0, record + sizeof found,
                                                   weir_bank_payload(bank) - sizeof found))
        return WEIR_OK;
    return weir_fail(err, WEIR_E_CORRUPT,
                     "%s: layer %u, expert %u: bad %s; copy or download the file again", path,
                     bank->layer, number, has_header ? "checksum" : "header");
}

weir_expert weir_bank_expert(const weir_bank *bank, const uint8_t *record)
{
    weir_expert expert = {0};
    const uint8_t *scales = record + codes_offset(bank, WEIR_EXPERT_MATRICES);
    for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++) {
        weir_matrix *matrix = &expert.matrices[m];
        *matrix = shape_of(bank, m);
        matrix->data = record + codes_offset(bank, m);
        matrix->scales = scales;
        matrix->books = &bank->books[m];
        scales += matrix->rows * sizeof(uint16_t);
    }
    return expert;
}
