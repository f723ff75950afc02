/* The items of a batch: the requests in a file, or the documents in a folder. */
#ifndef WEIR_CLI_BATCH_ITEMS_H
#define WEIR_CLI_BATCH_ITEMS_H

#include "args.h"
#include "server/fault.h"

typedef struct {
    json_t *id;           /* its custom_id; NULL if it has no usable one */
    char *problem;        /* why it cannot be asked, or NULL */
    uint64_t fingerprint; /* of what it asks; of a document, of the question alone */
    size_t line;          /* of a request */
    size_t start, length; /* a request's JSON, in the list's text */
    char *path;           /* of a document */
} batch_item;

/* Zero-initialise it, and free it whatever happens. */
typedef struct {
    batch_item *items;
    size_t count, capacity;
    json_t *indexes;  /* by id */
    json_t *defaults; /* fields for a request that lacks them */
    byte_buffer text; /* of the file of requests */
    /* For documents: */
    json_t *instructions;
    json_t *schema; /* may be NULL */
} item_list;

/* A zeroed item at the end, or NULL. */
batch_item *items_add(item_list *list);
/* Takes over `id`, unless an earlier item has it. That is then returned. */
const batch_item *items_name(item_list *list, batch_item *item, json_t *id);
/* `id` may be NULL, or of any type. */
const batch_item *items_find(const item_list *list, const json_t *id);
void items_free(item_list *list);

/* FNV-1a, continued from `hash`, which may be 0. It tells edits apart, not attacks. */
uint64_t fingerprint_bytes(uint64_t hash, const void *data, size_t length);
uint64_t fingerprint_json(const json_t *value);

/* What an item asks. */
typedef struct {
    json_t *url; /* a string */
    json_t *body;
    uint64_t content; /* a document's fingerprint; else 0 */
} batch_question;

/* ---- requests.c ---- */

/* Takes over `text`. A bad line becomes an item with a problem. */
weir_status requests_parse(item_list *list, byte_buffer *text, const char *name, weir_error *err);
void requests_question(const item_list *list, const batch_item *item, batch_question *out,
                       api_fault *fault);

/* ---- documents.c ---- */

/* `path` is a folder or one file. The command's own files, which end in NULL, are left out. */
weir_status documents_list(item_list *list, const cli_args *args, const char *path,
                           const char *const *own_files, weir_error *err);
void documents_question(const item_list *list, const batch_item *item, batch_question *out,
                        api_fault *fault);
/* As batch_question's `content`; 0 if the file cannot be read. */
uint64_t documents_fingerprint(const batch_item *item);
/* The answer in a reply: its text, or under a schema its JSON. NULL after a fault. */
json_t *documents_answer(const item_list *list, const json_t *reply, api_fault *fault);

#endif
