#include "documents/docx.h"

#include <string.h>

#include "common/files.h"
#include "common/messages.h"
#include "documents/docx_lists.h"

typedef struct {
    zip_t *archive;
    path_text folder;        /* of the main part, such as "word/" */
    xml_node *relationships; /* of the main part */
    docx_lists lists;
    byte_buffer *text;
    bool page_has_text;
    size_t n_open_cells;
} docx_reader;

/* ---- Writing a part's text ---- */

static void add(docx_reader *r, const char *text) { bytes_add(r->text, text, strlen(text)); }

static bool is_on(const xml_node *flag)
{
    const char *value = xml_attribute(flag, "val");
    return flag && !(value && (*value == '0' || !strcmp(value, "false") || !strcmp(value, "off")));
}

/* Word records where it last broke each page, and so also after a break that was asked for. */
static void break_page(docx_reader *r)
{
    if (r->page_has_text) add(r, "\f");
    r->page_has_text = false;
}

static void write_node(docx_reader *r, const xml_node *node);

static void write_children(docx_reader *r, const xml_node *node)
{
    for (const xml_node *child = node ? node->first : NULL; child; child = child->next)
        write_node(r, child);
}

/* A table's row stays on one line. */
static void end_line(docx_reader *r) { add(r, r->n_open_cells ? " " : "\n"); }

static void write_paragraph(docx_reader *r, const xml_node *node)
{
    const xml_node *properties = xml_child(node, "pPr"), *mark = xml_child(properties, "rPr"),
                   *run = xml_child(node, "r");
    const bool is_gone = xml_child(mark, "del") || xml_child(mark, "moveFrom");
    const xml_node *first = run && xml_is(run->first, "rPr") ? run->first->next
                            : run                            ? run->first
                                                             : NULL;
    if (is_on(xml_child(properties, "pageBreakBefore")) || xml_is(first, "lastRenderedPageBreak"))
        break_page(r);
    if (!is_gone) docx_lists_label(&r->lists, properties, r->text);
    write_children(r, node);
    if (!is_gone) end_line(r);
}

static void write_cell(docx_reader *r, const xml_node *node)
{
    r->n_open_cells++;
    add(r, "| ");
    write_children(r, node);
    r->n_open_cells--;
    /* A merged cell keeps those after it in their columns. */
    const char *span = xml_setting(xml_child(node, "tcPr"), "gridSpan");
    for (int n = span && span[0] && !span[1] ? span[0] - '0' : 1; n > 1 && n <= 9; n--)
        add(r, "| ");
}

static void write_note_mark(docx_reader *r, const xml_node *node)
{
    const char *id = xml_attribute(node, "id");
    if (id) bytes_printf(r->text, "[^%s%.12s]", node->name[0] == 'e' ? "e" : "", id);
}

static bool is_unseen(const xml_node *node)
{
    return xml_is(node, "pPr") || xml_is(node, "del") || xml_is(node, "moveFrom") ||
           (xml_is(node, "r") && is_on(xml_child(xml_child(node, "rPr"), "vanish"))) ||
           (xml_is(node, "tr") && xml_child(xml_child(node, "trPr"), "del")) ||
           ((xml_is(node, "footnote") || xml_is(node, "endnote")) && xml_attribute(node, "type") &&
            strcmp(xml_attribute(node, "type"), "normal"));
}

static void write_node(docx_reader *r, const xml_node *node)
{
    if (is_unseen(node)) return;
    const char *type = xml_attribute(node, "type");
    if (xml_is(node, "t")) {
        bytes_add(r->text, node->text.data, node->text.length);
        r->page_has_text |= node->text.length > 0;
    } else if (xml_is(node, "p")) {
        write_paragraph(r, node);
    } else if (xml_is(node, "tc")) {
        write_cell(r, node);
    } else if (xml_is(node, "tr")) {
        write_children(r, node);
        add(r, "|");
        end_line(r);
    } else if (xml_is(node, "lastRenderedPageBreak") ||
               (xml_is(node, "br") && type && !strcmp(type, "page"))) {
        break_page(r);
    } else if (xml_is(node, "br") || xml_is(node, "cr")) {
        end_line(r);
    } else if (xml_is(node, "tab") || xml_is(node, "ptab")) {
        add(r, "\t");
    } else if (xml_is(node, "noBreakHyphen")) {
        add(r, "-");
    } else if (xml_is(node, "footnoteReference") || xml_is(node, "endnoteReference")) {
        write_note_mark(r, node);
    } else if (xml_is(node, "footnote") || xml_is(node, "endnote")) {
        write_note_mark(r, node);
        add(r, ":");
        write_children(r, node);
    } else if (xml_is(node, "AlternateContent")) { /* each child draws the same thing */
        write_children(r, node->first);
    } else {
        write_children(r, node);
    }
}

/* ---- Finding the parts ---- */

/* The next relationship, from `link` on, whose type ends in `/kind`. */
static const xml_node *next_link(const xml_node *link, const char *kind)
{
    for (; link; link = link->next) {
        const char *type = xml_attribute(link, "Type"), *slash = type ? strrchr(type, '/') : NULL;
        if (slash && !strcmp(slash + 1, kind) && xml_attribute(link, "Target")) break;
    }
    return link;
}

static const xml_node *first_link(const xml_node *relationships, const char *kind)
{
    return next_link(relationships ? relationships->first : NULL, kind);
}

static path_text target_of(const docx_reader *r, const xml_node *link)
{
    const char *target = xml_attribute(link, "Target");
    if (*target == '/' || !*r->folder.text) return path_with(target + (*target == '/'), "");
    return path_with(r->folder.text, target);
}

static weir_status read_linked(docx_reader *r, const xml_node *link, xml_node **root,
                               weir_error *err)
{
    *root = NULL;
    return link ? xml_read(r->archive, target_of(r, link).text, root, err) : WEIR_OK;
}

/* A header that several sections repeat is written once. */
static weir_status write_linked(docx_reader *r, const char *kind, weir_error *err)
{
    byte_buffer *text = r->text;
    const size_t start = text->length;
    weir_status status = WEIR_OK;
    for (const xml_node *link = first_link(r->relationships, kind); link && !status;
         link = next_link(link->next, kind)) {
        xml_node *root;
        const size_t before = text->length;
        if (!(status = read_linked(r, link, &root, err))) write_children(r, root);
        if (text->length > before &&
            memmem(text->data + start, before - start, text->data + before, text->length - before))
            text->data[text->length = before] = '\0';
        xml_free(root);
    }
    add(r, "\n");
    return status;
}

static weir_status read_main_part(docx_reader *r, xml_node **document, weir_error *err)
{
    xml_node *package;
    weir_status status = xml_read(r->archive, "_rels/.rels", &package, err);
    const xml_node *link = status ? NULL : first_link(package, "officeDocument");
    const path_text part = link ? target_of(r, link) : path_with("word/document.xml", "");
    xml_free(package);
    if (status || (status = xml_read(r->archive, part.text, document, err))) return status;
    if (xml_is(*document, "workbook"))
        return fail(err, WEIR_E_UNSUPPORTED, "is a spreadsheet; save it as CSV");
    if (xml_is(*document, "presentation"))
        return fail(err, WEIR_E_UNSUPPORTED, "is a presentation; export it as PDF");
    if (!xml_is(*document, "document"))
        return fail(err, WEIR_E_UNSUPPORTED, "is a zip file, but no DOCX; unpack it");
    const char *slash = strrchr(part.text, '/'), *name = slash ? slash + 1 : part.text;
    memcpy(r->folder.text, part.text, (size_t)(name - part.text));
    byte_buffer path = {0};
    bytes_printf(&path, "%s_rels/%s.rels", r->folder.text, name);
    status =
        path.failed ? fail_memory(err) : xml_read(r->archive, path.data, &r->relationships, err);
    bytes_free(&path);
    return status;
}

static weir_status write_document(docx_reader *r, weir_error *err)
{
    static const char *const after_body[] = {"footnotes", "endnotes", "footer"};
    xml_node *document = NULL;
    weir_status status = read_main_part(r, &document, err);
    if (!status)
        status =
            read_linked(r, first_link(r->relationships, "numbering"), &r->lists.numbering, err);
    if (!status)
        status = read_linked(r, first_link(r->relationships, "styles"), &r->lists.styles, err);
    if (!status) status = write_linked(r, "header", err);
    r->page_has_text = false;
    if (!status) write_children(r, document);
    add(r, "\n");
    for (size_t i = 0; !status && i < COUNT_OF(after_body); i++)
        status = write_linked(r, after_body[i], err);
    xml_free(document);
    return !status && r->text->failed ? fail_memory(err) : status;
}

weir_status docx_read(const byte_buffer *file, byte_buffer *text, weir_error *err)
{
    zip_error_t problem;
    zip_error_init(&problem);
    zip_source_t *source = zip_source_buffer_create(file->data, file->length, 0, &problem);
    docx_reader r = {.archive = source ? zip_open_from_source(source, ZIP_RDONLY, &problem) : NULL,
                     .text = text};
    const weir_status status =
        r.archive ? write_document(&r, err)
                  : fail(err, WEIR_E_CORRUPT, "is a damaged DOCX or zip file (%s); save it again",
                         zip_error_strerror(&problem));
    if (r.archive)
        zip_discard(r.archive);
    else
        zip_source_free(source);
    zip_error_fini(&problem);
    xml_free(r.relationships);
    docx_lists_free(&r.lists);
    return status;
}
