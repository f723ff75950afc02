#include "documents/xml_tree.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"

enum { PIECE_BYTES = 64 << 10 };

typedef struct {
    XML_Parser parser;
    size_t depth;
    xml_node *open[XML_MAX_DEPTH + 1];  /* by depth, from 1 */
    xml_node **link[XML_MAX_DEPTH + 1]; /* where the next child at each depth goes */
    const char *objection;
    bool lacks_memory;
} tree_builder;

static void stop(tree_builder *b, const char *objection)
{
    b->objection = objection;
    b->lacks_memory = !objection;
    XML_StopParser(b->parser, XML_FALSE);
}

static bool has_stopped(const tree_builder *b) { return b->objection || b->lacks_memory; }

static const char *without_prefix(const char *name)
{
    const char *colon = strrchr(name, ':');
    return colon && colon[1] ? colon + 1 : name;
}

static void XMLCALL open_element(void *user, const char *name, const char **attributes)
{
    tree_builder *b = user;
    if (b->depth == XML_MAX_DEPTH) stop(b, "it nests deeper than 256 levels");
    if (has_stopped(b)) return;
    size_t bytes = sizeof(xml_node) + strlen(name) + 2;
    for (const char **each = attributes; *each; each++) bytes += strlen(*each) + 1;
    xml_node *node = calloc(1, bytes);
    if (!node) {
        stop(b, NULL);
        return;
    }
    char *end = stpcpy(node->name, without_prefix(name));
    for (; attributes[0] && attributes[1]; attributes += 2)
        end = stpcpy(stpcpy(end + 1, without_prefix(attributes[0])) + 1, attributes[1]);
    *b->link[b->depth] = node;
    b->link[b->depth++] = &node->next;
    b->open[b->depth] = node;
    b->link[b->depth] = &node->first;
}

static void XMLCALL close_element(void *user, const char *name)
{
    (void)name;
    tree_builder *b = user;
    if (!has_stopped(b)) b->depth--;
}

static void XMLCALL add_characters(void *user, const char *text, int length)
{
    tree_builder *b = user;
    if (has_stopped(b)) return;
    bytes_add(&b->open[b->depth]->text, text, (size_t)length);
    if (b->open[b->depth]->text.failed) stop(b, NULL);
}

static void XMLCALL refuse_doctype(void *user, const char *name, const char *system,
                                   const char *public, int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    stop(user, "it declares a DTD, which the format forbids");
}

/* Returns what is wrong, or NULL. */
static const char *build_tree(tree_builder *b, zip_file_t *file)
{
    XML_SetUserData(b->parser, b);
    XML_SetElementHandler(b->parser, open_element, close_element);
    XML_SetCharacterDataHandler(b->parser, add_characters);
    XML_SetStartDoctypeDeclHandler(b->parser, refuse_doctype);
    char piece[PIECE_BYTES];
    for (zip_int64_t n = 1; n;) {
        if ((n = zip_fread(file, piece, sizeof piece)) < 0) return zip_file_strerror(file);
        if (XML_Parse(b->parser, piece, (int)n, !n) == XML_STATUS_OK) continue;
        b->lacks_memory |= XML_GetErrorCode(b->parser) == XML_ERROR_NO_MEMORY;
        return b->objection ? b->objection : XML_ErrorString(XML_GetErrorCode(b->parser));
    }
    return NULL;
}

weir_status xml_read(zip_t *archive, const char *part, xml_node **root, weir_error *err)
{
    *root = NULL;
    const zip_int64_t index = zip_name_locate(archive, part, ZIP_FL_NOCASE);
    if (index < 0) return WEIR_OK;
    tree_builder b = {.parser = XML_ParserCreate(NULL), .link = {root}};
    if (!b.parser) return fail_memory(err);
    zip_file_t *file = zip_fopen_index(archive, (zip_uint64_t)index, 0);
    const char *problem = file ? build_tree(&b, file) : zip_strerror(archive);
    weir_status status = b.lacks_memory ? fail_memory(err) : WEIR_OK;
    if (problem && !status)
        status = fail(err, WEIR_E_CORRUPT, "is a damaged DOCX file (%.80s: %s); save it again",
                      part, problem);
    if (file) zip_fclose(file);
    XML_ParserFree(b.parser);
    return status;
}

void xml_free(xml_node *root)
{
    for (xml_node *next; root; root = next) {
        next = root->next;
        xml_free(root->first);
        bytes_free(&root->text);
        free(root);
    }
}

bool xml_is(const xml_node *node, const char *name) { return node && !strcmp(node->name, name); }

static const char *after(const char *text) { return text + strlen(text) + 1; }

const char *xml_attribute(const xml_node *node, const char *name)
{
    for (const char *key = node ? after(node->name) : ""; *key; key = after(after(key)))
        if (!strcmp(key, name)) return after(key);
    return NULL;
}

const xml_node *xml_child(const xml_node *node, const char *name)
{
    const xml_node *child = node ? node->first : NULL;
    while (child && !xml_is(child, name)) child = child->next;
    return child;
}

const xml_node *xml_find(const xml_node *node, const char *name, const char *key, const char *value)
{
    for (const xml_node *child = node && value ? node->first : NULL; child; child = child->next) {
        const char *own = xml_is(child, name) ? xml_attribute(child, key) : NULL;
        if (own && !strcmp(own, value)) return child;
    }
    return NULL;
}

const char *xml_setting(const xml_node *node, const char *name)
{
    return xml_attribute(xml_child(node, name), "val");
}
