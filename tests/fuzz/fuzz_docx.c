/* A DOCX file's parts, which are zipped here so that the checksums hold: the document, its
 * numbering, styles and relationships. The whole input is tried as a file too. */
#include <zip.h>

#include "documents/docx.h"
#include "fuzz/harness.h"

static byte_buffer zip_parts(weir_span input)
{
    static const char *const names[] = {"word/document.xml", "word/numbering.xml",
                                        "word/styles.xml", "word/_rels/document.xml.rels"};
    zip_source_t *source = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_t *archive = zip_open_from_source(source, ZIP_TRUNCATE, NULL);
    zip_source_keep(source);
    for (size_t i = 0; i < COUNT_OF(names) && (input.length || !i); i++) {
        const weir_span part = next_part(&input);
        zip_file_add(archive, names[i], zip_source_buffer(archive, part.text, part.length, 0), 0);
        zip_set_file_compression(archive, i, ZIP_CM_STORE, 0);
    }
    REQUIRE(!zip_close(archive) && !zip_source_open(source));
    byte_buffer file = {0};
    char piece[4096];
    for (zip_int64_t n; (n = zip_source_read(source, piece, sizeof piece)) > 0;)
        bytes_add(&file, piece, (size_t)n);
    zip_source_free(source);
    return file;
}

static void check_file(const byte_buffer *file)
{
    byte_buffer text = {0};
    weir_error err;
    if (accepted(docx_read(file, &text, &err), &err)) REQUIRE(strlen(text.data) == text.length);
    bytes_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    byte_buffer file = zip_parts((weir_span){(const char *)data, size});
    check_file(&file);
    bytes_free(&file);
    check_file(&(byte_buffer){.data = (char *)data, .length = size});
    return 0;
}
