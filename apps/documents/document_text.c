#include "documents/document_text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/encoding.h"
#include "common/files.h"
#include "common/messages.h"
#include "documents/parser.h"

#define TAG "document"
#define OPENING "<" TAG
#define CLOSING "\n</" TAG ">"

enum { PDF_HEADER_REACH = 1024 }; /* readers accept a header that far in */

typedef struct {
    const char *start;  /* its first bytes */
    const char *within; /* NULL, or bytes that it also holds */
    const char *name, *remedy;
} unread_format;

#define SAVE_AS "save it as DOCX or PDF, or use 'soffice --headless --convert-to docx FILE'"
#define AS_IMAGE "attach it as an image (--image, /image), or read its text with tesseract"
#define OLE "\xd0\xcf\x11\xe0"
#define ZIP "PK\3\4"

static const unread_format unread_formats[] = {
    {ZIP, "mimetypeapplication/vnd.oasis.opendocument", "an OpenDocument file",
     "export it as PDF, DOCX or CSV"},
    {OLE, NULL, "an old Office file, or one with a password", SAVE_AS},
    {"{\\rtf1", NULL, "an RTF file", SAVE_AS},
    {"\x89PNG", NULL, "an image", AS_IMAGE},
    {"\xff\xd8\xff", NULL, "an image", AS_IMAGE},
};

static bool starts_with(const byte_buffer *file, const char *start)
{
    return !strncmp(file->data, start, strlen(start));
}

static bool holds(const char *data, size_t length, const char *wanted)
{
    return memmem(data, length, wanted, strlen(wanted));
}

/* Downloads and mail gateways leave bytes before the header. A text may speak of one too. */
static bool is_pdf(const byte_buffer *file)
{
    const size_t reach = file->length < PDF_HEADER_REACH ? file->length : PDF_HEADER_REACH;
    return starts_with(file, "%PDF-") ||
           (holds(file->data, reach, "%PDF-") && holds(file->data, file->length, "startxref") &&
            holds(file->data + file->length - reach, reach, "%%EOF"));
}

/* Drops what only takes up tokens: blanks that end a line, and runs of empty lines. Parsers can
 * pass on control characters and bad UTF-8 from a file's fonts. False if no text is left. */
static bool add_tidily(byte_buffer *out, const char *text, size_t length)
{
    const size_t start = out->length;
    size_t n_newlines = 0, n_spaces = 0;
    for (size_t at = 0, width; at < length; at += width) {
        const uint32_t c = utf8_next(text + at, length - at, &width);
        if (c == '\n') n_newlines++, n_spaces = 0;
        n_spaces += c == ' ' || c == 0xa0;
        if ((c <= ' ' && c != '\t') || c == 0xa0 || c == 0xfeff || c == NOT_UTF8) continue;
        if (out->length > start) bytes_add(out, "\n\n", n_newlines < 2 ? n_newlines : 2);
        for (n_newlines = 0; n_spaces; n_spaces--) bytes_add(out, " ", 1);
        bytes_add(out, text + at, width);
    }
    return out->length > start;
}

/* A form feed ends each page of `parsed`. Returns how many had text. */
static size_t number_pages(const byte_buffer *parsed, byte_buffer *out, size_t *n_blank_pages)
{
    const char *at = parsed->data, *end = at + parsed->length;
    if (!memchr(at, '\f', parsed->length)) return add_tidily(out, at, parsed->length);
    size_t n_pages = 0;
    for (const char *feed; at < end; at = feed + 1) {
        if (!(feed = memchr(at, '\f', (size_t)(end - at)))) feed = end;
        n_pages++;
        bytes_printf(out, "%s[Page %zu]\n", n_pages > 1 ? "\n\n" : "", n_pages);
        if (add_tidily(out, at, (size_t)(feed - at))) continue;
        bytes_printf(out, "[no text: blank, or a scan]");
        ++*n_blank_pages;
    }
    return n_pages - *n_blank_pages;
}

static weir_status parse(parser_kind kind, const char *name, byte_buffer *file,
                         document_facts *facts, weir_error *err)
{
    byte_buffer parsed;
    weir_status status = parser_run(kind, name, file, &parsed, err);
    bytes_free(file);
    if (!status && !(parsed.length && number_pages(&parsed, file, &facts->n_blank_pages)))
        status = fail(err, WEIR_E_UNSUPPORTED,
                      "%s holds no text; if it is a scan, %sgive it text with OCR, such as "
                      "'ocrmypdf scan.pdf text.pdf'",
                      name, kind == PARSER_PDF ? "" : "export it as PDF and ");
    bytes_free(&parsed);
    return file->failed ? fail_memory(err) : status;
}

static weir_status refuse_unread(const char *name, const byte_buffer *file, weir_error *err)
{
    for (const unread_format *f = unread_formats; f < unread_formats + COUNT_OF(unread_formats);
         f++)
        if (starts_with(file, f->start) &&
            (!f->within || holds(file->data, file->length < 100 ? file->length : 100, f->within)))
            return fail(err, WEIR_E_UNSUPPORTED, "%s is %s; %s", name, f->name, f->remedy);
    return WEIR_OK;
}

weir_status document_check_size(const char *name, const char *path, weir_error *err)
{
    const uint64_t size = size_on_disk(path);
    if (size == UNKNOWN_SIZE || size <= (uint64_t)MOST_TEXT_MIB << 20) return WEIR_OK;
    FILE *file = fopen(path, "rb");
    if (!file) return fail_errno(err, "open", path);
    char start[PDF_HEADER_REACH + 1] = {0};
    const byte_buffer head = {.data = start, .length = fread(start, 1, PDF_HEADER_REACH, file)};
    fclose(file);
    const bool is_parsed = starts_with(&head, ZIP) || holds(start, head.length, "%PDF-");
    const int most_mib = is_parsed ? MOST_FILE_MIB : MOST_TEXT_MIB;
    const weir_status status = refuse_unread(name, &head, err);
    if (status || size <= (uint64_t)most_mib << 20) return status;
    return fail(err, WEIR_E_LIMIT, "%s is larger than %d MiB; split it", name, most_mib);
}

weir_status document_to_text(const char *name, byte_buffer *file, document_facts *facts,
                             weir_error *err)
{
    *facts = (document_facts){0};
    if (!bytes_reserve(file, 0)) return fail_memory(err);
    const weir_status status = refuse_unread(name, file, err);
    if (status) return status;
    if (starts_with(file, ZIP)) return parse(PARSER_DOCX, name, file, facts, err);
    if (is_pdf(file)) return parse(PARSER_PDF, name, file, facts, err);
    facts->is_plain = true;
    return normalise_text(file, name, err);
}

/* No name can end its own quotes or its line. */
static void add_name(byte_buffer *out, const char *name)
{
    const size_t length = strlen(name);
    for (size_t at = 0, width; at < length; at += width) {
        const uint32_t c = utf8_next(name + at, length - at, &width);
        if (c == '"' || c == '<' || c == '>' || c < ' ')
            bytes_printf(out, "&#%u;", c);
        else if (c == NOT_UTF8)
            bytes_printf(out, REPLACEMENT_CHARACTER);
        else
            bytes_add(out, name + at, width);
    }
}

/* Whether what follows a '<' makes it a document's opening or closing, in any case. */
static bool is_own_tag(const char *text, size_t length)
{
    const size_t start = length && *text == '/', end = start + strlen(TAG);
    return end <= length && !strncasecmp(text + start, TAG, strlen(TAG)) &&
           (end == length || !isalnum((unsigned char)text[end]));
}

/* No text can end its own document, or pose as another. */
static void add_body(byte_buffer *out, const char *text, size_t length)
{
    size_t n_added = 0;
    for (size_t at = 0; at < length; at++) {
        if (text[at] != '<' || !is_own_tag(text + at + 1, length - at - 1)) continue;
        bytes_add(out, text + n_added, at - n_added);
        bytes_printf(out, "&#%d;", '<');
        n_added = at + 1;
    }
    bytes_add(out, text + n_added, length - n_added);
}

void document_enclose(byte_buffer *out, const char *name, const byte_buffer *text)
{
    size_t start = 0, end = text->length;
    while (end && strchr(" \t\n", text->data[end - 1])) end--;
    while (start < end && text->data[start] == '\n') start++;
    bytes_printf(out, OPENING "%s", name ? " name=\"" : "");
    if (name) add_name(out, name);
    bytes_printf(out, "%s>\n", name ? "\"" : "");
    if (end) add_body(out, text->data + start, end - start);
    bytes_printf(out, CLOSING);
}

byte_buffer document_inside(const byte_buffer *text)
{
    char *start = starts_with(text, OPENING) ? strchr(text->data, '\n') : NULL;
    const size_t n_left = start ? text->length - (size_t)(++start - text->data) : 0;
    if (n_left <= strlen(CLOSING) || strcmp(start + n_left - strlen(CLOSING), CLOSING))
        return *text;
    return (byte_buffer){.data = start, .length = n_left - strlen(CLOSING)};
}
