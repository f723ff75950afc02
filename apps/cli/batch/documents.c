/* One question, asked of each document. It comes first, as the system prompt, so that all items
 * share its computation. */
#include <stdlib.h>
#include <string.h>

#include "batch/items.h"
#include "common/files.h"
#include "common/messages.h"
#include "common/read.h"
#include "common/tree.h"
#include "documents/document_text.h"
#include "server/body.h"
#include "server/request.h"

static weir_status read_schema(item_list *list, const char *path, weir_error *err)
{
    byte_buffer text;
    api_fault fault = {0};
    weir_status status = read_short_text(path, &text, err);
    if (!status) body_survey(&text, &fault);
    if (!status && !(list->schema = body_parse(&text, &fault)))
        status = fail(err, WEIR_E_CORRUPT, "%s is no JSON Schema: %s", path, fault.message);
    bytes_free(&text);
    return status;
}

static weir_status write_instructions(item_list *list, const cli_args *args, weir_error *err)
{
    weir_status status = args->json_schema ? read_schema(list, args->json_schema, err) : WEIR_OK;
    if (status) return status;
    byte_buffer text = {0};
    if (args->system) bytes_printf(&text, "%s\n\n", args->system);
    bytes_printf(&text, "%s", args->prompt);
    if (list->schema) {
        bytes_printf(&text, "\n\nAnswer with JSON that fits this schema:\n");
        bytes_add_json(&text, json_incref(list->schema));
    }
    if (!(status = text.failed ? fail_memory(err) : normalise_text(&text, "--prompt", err)) &&
        !(list->instructions = bytes_string(&text)))
        status = fail_memory(err);
    bytes_free(&text);
    return status;
}

/* A name that is not UTF-8 has its other bytes written as in a URL, and so stays distinct. */
static json_t *id_of(const char *name)
{
    json_t *id = json_string(name);
    if (id) return id;
    byte_buffer text = {0};
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        bytes_printf(&text, *c < 0x80 && *c != '%' ? "%c" : "%%%02X", *c);
    id = bytes_string(&text);
    bytes_free(&text);
    return id;
}

static bool is_among(const char *path, const char *const *others)
{
    const path_text target = link_target(path);
    for (; *others; others++) {
        const path_text other = link_target(*others);
        if (!strcmp(target.text, other.text) || !strcmp(target.text, partial_path(other.text).text))
            return true;
    }
    return false;
}

static weir_status add_document(item_list *list, const char *path, const char *name,
                                weir_error *err)
{
    batch_item *item = items_add(list);
    json_t *id = item && (item->path = strdup(path)) ? id_of(name) : NULL;
    if (!id) return fail_memory(err);
    item->fingerprint = fingerprint_json(list->instructions);
    if (!items_name(list, item, id)) return list->text.failed ? fail_memory(err) : WEIR_OK;
    json_decref(id);
    return fail(err, WEIR_E_UNSUPPORTED, "%s has the name of another file; rename it", path);
}

weir_status documents_list(item_list *list, const cli_args *args, const char *path,
                           const char *const *own_files, weir_error *err)
{
    weir_status status = write_instructions(list, args, err);
    if (status) return status;
    if (size_on_disk(path) == UNKNOWN_SIZE)
        return fail(err, WEIR_E_NOT_FOUND, "there is no file or folder %s", path);
    if (!is_folder(path)) return add_document(list, path, path_name(path), err);
    file_tree tree;
    status = file_tree_list(path, &tree, err);
    for (size_t i = 0; !status && i < tree.count; i++) {
        const path_text file = path_in(path, tree.names[i]);
        if (!is_among(file.text, own_files))
            status = add_document(list, file.text, tree.names[i], err);
    }
    file_tree_free(&tree);
    return status || list->count ? status : fail(err, WEIR_E_NOT_FOUND, "%s holds no files", path);
}

uint64_t documents_fingerprint(const batch_item *item)
{
    byte_buffer file;
    weir_error err;
    const uint64_t hash =
        read_bytes(item->path, &file, &err) ? 0 : fingerprint_bytes(0, file.data, file.length);
    bytes_free(&file);
    return hash;
}

/* Gives a new string, or NULL. */
static json_t *read_text_of(const batch_item *item, uint64_t *content, weir_error *err)
{
    const char *name = json_string_value(item->id);
    byte_buffer text = {0}, enclosed = {0};
    document_facts facts;
    weir_status status = document_check_size(name, item->path, err);
    if (!status) status = read_bytes(item->path, &text, err);
    if (!status) {
        *content = fingerprint_bytes(0, text.data, text.length);
        status = document_to_text(name, &text, &facts, err);
    }
    if (!status && !text.data[strspn(text.data, " \t\n")])
        status = fail(err, WEIR_E_CORRUPT, "%s holds no text", name);
    if (!status && facts.n_blank_pages)
        notice("%s: no text on %zu of its pages, which may be scans", name, facts.n_blank_pages);
    if (!status) document_enclose(&enclosed, name, &text);
    json_t *string = status ? NULL : bytes_string(&enclosed);
    if (!status && !string) error_set(err, WEIR_E_MEMORY, "out of memory");
    bytes_free(&text);
    bytes_free(&enclosed);
    return string;
}

void documents_question(const item_list *list, const batch_item *item, batch_question *out,
                        api_fault *fault)
{
    weir_error err;
    json_t *text = read_text_of(item, &out->content, &err);
    if (!text && err.status != WEIR_E_MEMORY)
        fault_set(fault, 400, "invalid_file", "%s", err.message);
    json_t *format = list->schema
                         ? json_pack("{s:s, s:{s:s, s:o}}", "type", "json_schema", "json_schema",
                                     "name", "answer", "schema", json_deep_copy(list->schema))
                         : NULL;
    out->url = json_string("/v1/chat/completions");
    out->body = json_pack("{s:[{s:s, s:o}, {s:s, s:o}], s:o*}", "messages", "role", "system",
                          "content", json_copy(list->instructions), "role", "user", "content", text,
                          "response_format", format);
    if (!out->url || !out->body || (list->schema && !format)) fault_memory(fault);
}

json_t *documents_answer(const item_list *list, const json_t *reply, api_fault *fault)
{
    const json_t *choice = json_array_get(field_of(reply, "choices"), 0);
    json_t *text = field_of(field_of(choice, "message"), "content");
    if (!is_text(field_of(choice, "finish_reason"), "stop")) {
        fault_set(fault, 400, "reply_cut_short",
                  "the reply was cut short, and began \"%.200s\"; raise -n or --ctx",
                  text ? json_string_value(text) : "");
        return NULL;
    }
    /* A number beyond 64 bits does not parse, and keeps its digits in the text. */
    json_t *value = list->schema && text
                        ? json_loadb(json_string_value(text), json_string_length(text),
                                     JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL)
                        : NULL;
    if (!value && !(value = text ? json_incref(text) : json_string(""))) fault_memory(fault);
    return value;
}
