/* A container's manifest or note (even modes) or a weight file's index (odd ones). The harness
 * writes the right checksums, so that the input gets past them. */
#include "base/crc32c.h"
#include "fuzz/harness.h"
#include "source/container/weight_file.h"
#include "source/table.h"
#include "support/memory_io.h"

enum { TABLE_BYTES = 64, DATA_BYTES = 1 << 16 };

/* What is read of a note, and printed, reads the same again. */
static void check_note(weir_span rest)
{
    weir_manifest first = {0}, second = {0};
    weir_buffer note = {0};
    weir_error err;
    weir_note_print(&first, &note);
    weir_buffer_append(&note, rest.text, rest.length);
    if (accepted(weir_note_parse(&first, note.data, &err), &err) && first.calibration.n_tokens) {
        weir_buffer_truncate(&note, 0);
        weir_note_print(&first, &note);
        REQUIRE(!weir_note_parse(&second, note.data, &err));
        REQUIRE(!strcmp(first.revision, second.revision));
        REQUIRE(first.calibration.checksum == second.calibration.checksum);
    }
    weir_buffer_free(&note);
}

static void check_manifest(weir_span rest)
{
    check_note(rest);
    weir_buffer text = {0};
    weir_buffer_printf(&text, "{\n \"crc32c\": %10u", weir_crc32c(0, rest.text, rest.length));
    weir_buffer_append(&text, rest.text, rest.length);
    weir_manifest manifest;
    weir_error err;
    if (accepted(weir_manifest_parse(&manifest, text.data, text.length, &err), &err)) {
        for (size_t i = 0; i < weir_manifest_count(&manifest); i++) {
            const weir_manifest_file *file = weir_manifest_at(&manifest, i);
            REQUIRE(weir_path_is_inside(file->stored_as));
            REQUIRE(weir_manifest_find(&manifest, file->name));
        }
        for (size_t i = 0; i < weir_shard_count(&manifest.linked); i++)
            REQUIRE(weir_path_is_inside(weir_shard_at(&manifest.linked, i)->name));
        REQUIRE(!weir_manifest_print(&manifest, &text, &err));
    }
    weir_manifest_free(&manifest);
    weir_buffer_free(&text);
}

/* Every record must lie in the file, hold its matrices, and have a checksum in the table. */
static void check_tensor(const weir_index *index, const weir_placed *placed)
{
    const weir_tensor_spec *spec = placed->spec;
    const weir_storage *storage = &placed->storage;
    for (uint32_t r = 0; r < storage->n_records; r++) {
        weir_index_checksum(index, placed->first_checksum + r);
        if (storage->kind != WEIR_RECORD_STORED) continue;
        const uint64_t bytes = weir_record_bytes(storage, r);
        REQUIRE(bytes && bytes <= storage->stride && bytes % WEIR_IO_ALIGNMENT == 0);
        REQUIRE(placed->offset + r * storage->stride + bytes <= index->file_bytes);
        REQUIRE(weir_record_payload(spec, storage, r) <= bytes);
        const uint32_t n_rows = spec->role == WEIR_ROLE_EXPERTS
                                    ? weir_stored_rows(spec, storage, WEIR_GATE).count
                                    : weir_record_rows(spec, storage, r);
        REQUIRE((spec->role == WEIR_ROLE_TABLE
                     ? weir_table_bytes(storage->format, n_rows, spec->cols)
                     : weir_matrix_bytes(storage->format, n_rows, spec->cols)) <= bytes);
    }
}

static void check_index(weir_span header)
{
    weir_buffer bytes = {0};
    append_header(&bytes, header, WEIR_IO_ALIGNMENT, TABLE_BYTES);
    const size_t covered = bytes.length + TABLE_BYTES - sizeof(uint32_t);
    memset(weir_buffer_extend(&bytes, TABLE_BYTES + DATA_BYTES), 0, TABLE_BYTES + DATA_BYTES);
    memcpy(bytes.data + covered, &(uint32_t){weir_crc32c(0, bytes.data, covered)}, 4);
    memory_io disk;
    memory_io_init(&disk);
    memory_io_put(&disk, "weights", bytes.data, bytes.length);

    weir_file file;
    weir_index index;
    weir_error err;
    REQUIRE(!weir_file_open(&file, &disk.io, NULL, "weights", WEIR_OPEN_READ, &err));
    if (accepted(weir_index_read(&index, &file, &err), &err)) {
        for (size_t t = 0; t < weir_index_count(&index); t++) {
            weir_tensor_spec spec;
            weir_placed placed;
            if (!accepted(weir_index_at(&index, t, &spec, &placed, &err), &err)) continue;
            check_tensor(&index, &placed);
            if (accepted(weir_index_find(&index, &placed, &err), &err))
                check_tensor(&index, &placed);
        }
    }
    weir_index_free(&index);
    weir_file_close(&file);
    memory_io_free(&disk);
    weir_buffer_free(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span input = {(const char *)data, size};
    if (next_mode(&input) % 2)
        check_index(input);
    else
        check_manifest(input);
    return 0;
}
