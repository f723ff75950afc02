/* The models folder, where `pull` puts what it is given no place for: a container in
 * OWNER/NAME.weir, published files in OWNER/NAME, and a GGUF model in OWNER/NAME@TAG, since not
 * every file system takes a colon. */
#ifndef WEIR_HUB_DOWNLOADS_H
#define WEIR_HUB_DOWNLOADS_H

#include "common/files.h"
#include "hub/names.h"

#define CONTAINER_SUFFIX ".weir"
#define FOLDER_TAG_MARK '@'
/* In a model's folder. The library opens none that holds the first. */
#define UNFINISHED_NAME "unfinished"
#define MANIFEST_NAME "manifest.json"
#define JOURNAL_NAME ".weir-pull"

typedef struct {
    char *repo, *path;
    bool is_raw;
} download;

typedef struct {
    download *entries; /* by repository, a container first */
    size_t count;
} download_list;

/* Call downloads_free whatever the result. */
weir_status downloads_read(download_list *all, weir_error *err);
/* The same for the cache of Hugging Face's own client, in no order. Its models may lack weights. */
weir_status downloads_read_cache(download_list *all, weir_error *err);
void downloads_free(download_list *all);

/* The GGUF file that a tag names in a folder of that cache; empty if there is none. */
weir_status snapshot_find_gguf(const char *snapshot, const char *tag, path_text *path,
                               weir_error *err);

/* Ids and tags ignore case, as on the hub, and a GGUF model is raw. NULL if it is not there. */
const download *downloads_find(const download_list *all, const char *repo, bool raw);

/* Makes NAME into OWNER/NAME if it is there. Several such owners are a failure. */
weir_status downloads_add_owner(const download_list *all, model_name *name, weir_error *err);

/* Where a repository is or would go. Free `*path`. */
weir_status download_path(const char *repo, bool raw, char **path, weir_error *err);

/* Whether the download or conversion that wrote a folder has ended. */
bool is_finished(const char *folder);

#endif
