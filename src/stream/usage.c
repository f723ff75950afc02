/* The file is 32-bit words: its version, the model's id, a count for each record, and a CRC-32C. */
#include "stream/usage.h"

#include <stdio.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "os/file.h"

enum { VERSION = 1, WORD = sizeof(uint32_t), HEADER_BYTES = 2 * WORD };

typedef struct {
    char text[32];
} file_name;

static file_name name_of(uint32_t model_id)
{
    file_name name;
    snprintf(name.text, sizeof name.text, "%08x.usage", model_id);
    return name;
}

void weir_usage_load(weir_lfru *lfru, const weir_io *io, const char *folder, uint32_t model_id)
{
    const size_t checked = HEADER_BYTES + (size_t)lfru->n_records * WORD;
    weir_buffer file = {0};
    if (!weir_file_load(io, folder, name_of(model_id).text, checked + WORD, &file, NULL) &&
        file.length == checked + WORD) {
        const uint32_t *words = (const void *)file.data;
        if (words[0] == VERSION && words[1] == model_id &&
            words[checked / WORD] == weir_crc32c(0, words, checked))
            for (uint32_t r = 0; r < lfru->n_records; r++)
                lfru->counts[r] = WEIR_MIN(words[2 + r], WEIR_LFRU_MAX_COUNT);
    }
    weir_buffer_free(&file);
}

weir_status weir_usage_save(const weir_lfru *lfru, const weir_io *io, const char *folder,
                            uint32_t model_id, weir_error *err)
{
    weir_buffer file = {0};
    weir_buffer_append(&file, (uint32_t[]){VERSION, model_id}, HEADER_BYTES);
    /* Halved, or many short runs would never forget anything. */
    for (uint32_t r = 0; r < lfru->n_records; r++)
        weir_buffer_append(&file, &(uint32_t){lfru->counts[r] / 2}, WORD);
    weir_buffer_append(&file, &(uint32_t){weir_crc32c(0, file.data, file.length)}, WORD);
    weir_status st = weir_buffer_status(&file, err);
    if (!st) st = weir_make_folders(io, folder, false, err);
    if (!st) st = weir_file_save(io, folder, name_of(model_id).text, file.data, file.length, err);
    weir_buffer_free(&file);
    return st;
}
