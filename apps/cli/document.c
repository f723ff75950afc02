#include "document.h"

#include <stdlib.h>
#include <string.h>

#include "common/files.h"
#include "common/messages.h"
#include "common/tree.h"
#include "documents/document_text.h"
#include "input.h"

enum { MOST_FOLDER_MIB = 64 }; /* of text, which is far more than any context holds */

static weir_status append_file(const char *path, const char *name, bool is_named, byte_buffer *all,
                               weir_error *err)
{
    byte_buffer text;
    document_facts facts;
    weir_status status = read_bytes(path, &text, err);
    if (!status) status = document_to_text(input_name(path), &text, &facts, err);
    if (!status && facts.n_blank_pages)
        notice("%s: no text on %zu of its pages, which may be scans", input_name(path),
               facts.n_blank_pages);
    if (!status && facts.is_plain && !is_named) {
        *all = text;
        return WEIR_OK;
    }
    if (!status && text.length) {
        bytes_add(all, "\n\n", all->length ? 2 : 0);
        document_enclose(all, name, &text);
    }
    bytes_free(&text);
    return all->failed ? fail_memory(err) : status;
}

/* A file that cannot be read is a notice. */
static weir_status read_folder(const char *folder, byte_buffer *text, weir_error *err)
{
    file_tree tree;
    weir_status status = file_tree_list(folder, &tree, err);
    for (size_t i = 0; !status && i < tree.count; i++) {
        status = append_file(path_in(folder, tree.names[i]).text, tree.names[i], true, text, err);
        if (status && status != WEIR_E_MEMORY && status != WEIR_E_CANCELLED) {
            notice("left out: %s", err->message);
            status = WEIR_OK;
        }
        if (text->length > (size_t)MOST_FOLDER_MIB << 20)
            status = fail(err, WEIR_E_LIMIT,
                          "%s holds more than %d MiB of text; 'weir batch' takes a file at a time",
                          folder, MOST_FOLDER_MIB);
    }
    file_tree_free(&tree);
    if (status || text->length) return status;
    return fail(err, WEIR_E_NOT_FOUND, "%s holds no document that can be read", folder);
}

weir_status read_document(const char *path, bool is_named, byte_buffer *text, weir_error *err)
{
    *text = (byte_buffer){0};
    if (!strcmp(path, "-")) return append_file(path, NULL, is_named, text, err);
    return is_folder(path) ? read_folder(path, text, err)
                           : append_file(path, path, is_named, text, err);
}

void trim_newlines(byte_buffer *text)
{
    while (text->length && text->data[text->length - 1] == '\n') text->data[--text->length] = '\0';
}

weir_status append_paragraph(byte_buffer *text, const char *more, size_t length, weir_error *err)
{
    const weir_status status = text_append(text, "\n\n", text->length ? 2 : 0, err);
    return status ? status : text_append(text, more, length, err);
}
