/* An XML part of a zip file, as a tree. Names have no prefixes, which is enough for Word's. */
#ifndef WEIR_DOCUMENTS_XML_TREE_H
#define WEIR_DOCUMENTS_XML_TREE_H

#include <zip.h>

#include "common/bytes.h"

enum { XML_MAX_DEPTH = 256 };

typedef struct xml_node xml_node;
struct xml_node {
    xml_node *first, *next; /* its first child, and its next sibling */
    byte_buffer text;       /* directly inside it */
    char name[];            /* then each attribute's name and value, and then an empty name */
};

/* `*root` is NULL if there is no such part. A message is to follow the zip file's name. */
weir_status xml_read(zip_t *archive, const char *part, xml_node **root, weir_error *err);
void xml_free(xml_node *root);

/* These take NULL for a node, and give NULL for what is not there. */
bool xml_is(const xml_node *node, const char *name);
const char *xml_attribute(const xml_node *node, const char *name);
const xml_node *xml_child(const xml_node *node, const char *name);
/* The first such child whose attribute `key` has this value. */
const xml_node *xml_find(const xml_node *node, const char *name, const char *key,
                         const char *value);
/* The attribute `val` of that child, which is how Word gives a setting. */
const char *xml_setting(const xml_node *node, const char *name);

#endif
