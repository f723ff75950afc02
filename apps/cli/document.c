#include "document.h"

#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "input.h"

typedef struct {
    const char *start;  /* its first bytes */
    const char *within; /* NULL, or bytes that it also holds */
    const char *name;
    const char *before, *after; /* the command, around the path */
} binary_format;

static const binary_format formats[] = {
    {"%PDF-", NULL, "a PDF", "pdftotext -layout", "document.txt"},
    {"PK\3\4", "opendocument.text", "an ODT file", "pandoc -f odt -t plain", "-o document.txt"},
    {"PK\3\4", "xl/workbook", "a spreadsheet", "soffice --headless --convert-to csv", ""},
    {"PK\3\4", NULL, "a DOCX or other zipped file", "pandoc -f docx -t plain", "-o document.txt"},
    {"{\\rtf1", NULL, "an RTF file", "pandoc -f rtf -t plain", "-o document.txt"},
    {"\xd0\xcf\x11\xe0", NULL, "an old Office file", "soffice --headless --convert-to txt", ""},
};

static bool starts_with(const byte_buffer *bytes, const char *start)
{
    return !strncmp(bytes->data, start, strlen(start));
}

static weir_status refuse(const char *path, const binary_format *format, weir_error *err)
{
    byte_buffer quoted = {0};
    weir_status status = WEIR_OK;
    for (const char *c = strcmp(path, "-") ? path : "FILE"; !status && *c; c++)
        status =
            *c == '\'' ? text_append(&quoted, "'\\''", 4, err) : text_append(&quoted, c, 1, err);
    if (!status)
        status = fail(err, WEIR_E_UNSUPPORTED, "%s is %s, not text; convert it with: %s '%s' %s",
                      input_name(path), format->name, format->before, quoted.data, format->after);
    free(quoted.data);
    return status;
}

weir_status read_document(const char *path, byte_buffer *text, weir_error *err)
{
    const weir_status status = read_bytes(path, text, err);
    if (status) return status;
    for (const binary_format *f = formats; f < formats + sizeof formats / sizeof *f; f++)
        if (starts_with(text, f->start) &&
            (!f->within || memmem(text->data, text->length, f->within, strlen(f->within))))
            return refuse(path, f, err);
    if (starts_with(text, "\x89PNG") || starts_with(text, "\xff\xd8\xff"))
        return fail(err, WEIR_E_UNSUPPORTED, "%s is an image, not text; use --image or /image",
                    input_name(path));
    return normalise_text(text, input_name(path), err);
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
