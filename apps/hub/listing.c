#include "hub/listing.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"

static bool is_commit(const char *text)
{
    size_t length = 0;
    while (text && isalnum((unsigned char)text[length])) length++;
    return length && length < 64 && !text[length];
}

static bool stays_inside(const char *name)
{
    for (const char *c = name; *c; c++)
        if (iscntrl((unsigned char)*c) || *c == '\\') return false;
    for (;; name++) {
        const size_t length = strcspn(name, "/");
        if (length <= 2 && strspn(name, ".") == length) return false; /* "", "." or ".." */
        name += length;
        if (!*name) return true;
    }
}

/* A large file's blobId is that of its pointer. A gated repository may mask its hashes. */
static file_hash listed_hash(const json_t *entry)
{
    const json_t *large = json_object_get(entry, "lfs");
    const bool is_large = json_is_object(large);
    const file_hash hash = hash_parse(json_string_value(
        is_large ? json_object_get(large, "sha256") : json_object_get(entry, "blobId")));
    return hash.kind == (is_large ? HASH_SHA256 : HASH_GIT_BLOB) ? hash : (file_hash){0};
}

static weir_status add_file(listing *list, const char *id, const json_t *entry, weir_error *err)
{
    const char *name = json_string_value(json_object_get(entry, "rfilename"));
    if (!name || !stays_inside(name))
        return fail(err, WEIR_E_CORRUPT,
                    "%s lists the file '%s', a name that could leave its folder; refusing it", id,
                    name ? name : "");
    const json_t *size = json_object_get(entry, "size");
    const bool sized = json_is_integer(size) && json_integer_value(size) >= 0;
    remote_file *file = &list->files[list->n_files++];
    *file = (remote_file){
        .name = format_new("%s", name),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .size = sized ? (uint64_t)json_integer_value(size) : UNKNOWN_SIZE,
        .hash = listed_hash(entry),
    };
    return file->name ? WEIR_OK : fail_memory(err);
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const remote_file *)a)->name, ((const remote_file *)b)->name);
}

static weir_status read_root(listing *list, const char *id, const json_t *root, weir_error *err)
{
    const char *commit = json_string_value(json_object_get(root, "sha"));
    const json_t *entries = json_object_get(root, "siblings");
    if (!is_commit(commit) || !json_is_array(entries))
        return fail(
            err, WEIR_E_CORRUPT,
            "the answer about %s is not a listing of files; check HF_ENDPOINT and any proxy", id);
    snprintf(list->commit, sizeof list->commit, "%s", commit);
    list->files = calloc(json_array_size(entries) + 1, sizeof *list->files);
    if (!list->files) return fail_memory(err);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const weir_status status = add_file(list, id, json_array_get(entries, i), err);
        if (status) return status;
    }
    qsort(list->files, list->n_files, sizeof *list->files, compare_files);
    for (size_t i = 1; i < list->n_files; i++)
        if (!compare_files(&list->files[i - 1], &list->files[i]))
            return fail(err, WEIR_E_CORRUPT, "%s lists %s twice", id, list->files[i].name);
    return WEIR_OK;
}

weir_status listing_parse(listing *list, const char *id, const char *text, size_t length,
                          weir_error *err)
{
    *list = (listing){0};
    json_t *root = json_loadb(text, length, 0, NULL);
    const weir_status status = read_root(list, id, root, err);
    json_decref(root);
    return status;
}

void listing_free(listing *list)
{
    for (size_t i = 0; i < list->n_files; i++) {
        remote_file *file = &list->files[i];
        pthread_mutex_destroy(&file->lock);
        free(file->name);
        free(file->url);
        free(file->location);
    }
    free(list->files);
}

static int compare_name(const void *name, const void *file)
{
    return strcmp(name, ((const remote_file *)file)->name);
}

remote_file *listing_find(const listing *list, const char *name)
{
    return bsearch(name, list->files, list->n_files, sizeof *list->files, compare_name);
}
