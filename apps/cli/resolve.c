#include "resolve.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/messages.h"
#include "common/terminal.h"
#include "download.h"
#include "hub/downloads.h"

/* "models/k3.weir" has the form of an id, but with a folder named "models" here it is a slip. */
static bool means_the_hub(const model_name *name)
{
    if (name->is_certain) return true;
    model_name owner = *name;
    char *slash = strchr(owner.repo, '/');
    if (slash) *slash = '\0';
    return slash && !is_folder(owner.repo);
}

static weir_status keep(const char *text, char **path, weir_error *err)
{
    return (*path = format_new("%s", text)) ? WEIR_OK : fail_memory(err);
}

/* Other programs often fetch only a config or a tokenizer. */
weir_status model_locate_cached(const model_name *name, char **path, weir_error *err)
{
    *path = NULL;
    download_list all;
    model_name whole = *name;
    const char *tag = tag_of(name->repo);
    if (tag) whole.repo[tag - 1 - name->repo] = '\0';
    weir_status status = downloads_read_cache(&all, err);
    if (!status) status = downloads_add_owner(&all, &whole, err);
    const download *found = status ? NULL : downloads_find(&all, whole.repo, true);
    path_text model = {0};
    if (found && tag)
        status = snapshot_find_gguf(found->path, tag, &model, err);
    else if (found && is_finished(found->path))
        model = path_with(found->path, "");
    weir_info info = {.size = sizeof info};
    weir_error cause;
    weir_embedder_info embedder = {.size = sizeof embedder};
    const bool is_encoder = *model.text &&
                            !weir_embedder_describe(model.text, NULL, &embedder, NULL) &&
                            embedder.is_encoder;
    if (*model.text && !is_encoder && weir_describe(model.text, &info, &cause))
        notice("the copy in Hugging Face's cache does not open: %s", cause.message);
    else if (!status && *model.text && (is_encoder || info.kind != WEIR_KIND_CONFIG))
        status = keep(model.text, path, err);
    downloads_free(&all);
    return status;
}

weir_status model_locate(const char *typed, model_use use, model_name *name, char **path,
                         weir_error *err)
{
    *path = NULL;
    struct stat about;
    if (!model_name_parse(typed, name) || !lstat(typed, &about)) return keep(typed, path, err);
    download_list all;
    weir_status status = downloads_read(&all, err);
    if (!status) status = downloads_add_owner(&all, name, err);
    bool begun = false;
    for (int raw = use == MODEL_PUBLISHED; !status && !*path && raw < 2; raw++) {
        const download *found = downloads_find(&all, name->repo, raw);
        begun |= found != NULL;
        if (found && is_finished(found->path)) status = keep(found->path, path, err);
    }
    downloads_free(&all);
    if (!status && !*path) status = model_locate_cached(name, path, err);
    if (status || *path || begun || means_the_hub(name)) return status;
    const char *near = strchr(typed, '.') && !strchr("0123456789", typed[strlen(typed) - 1])
                           ? NULL
                           : short_name_near(typed);
    if (!near) return keep(typed, path, err);
    return fail(err, WEIR_E_NOT_FOUND, "there is no folder or model named %s; did you mean %s?",
                typed, near);
}

weir_status model_resolve(const cli_args *args, const char *typed, model_use use, char **path,
                          weir_error *err)
{
    model_name name;
    weir_status status = model_locate(typed, use, &name, path, err);
    if (status || *path) return status;
    const char *id = name.is_certain ? typed : name.repo;
    if (use == MODEL_PUBLISHED && !tag_of(name.repo))
        return fail(err, WEIR_E_NOT_FOUND,
                    "%s is neither a folder nor a downloaded checkpoint; 'weir pull %s' converts "
                    "as it downloads",
                    typed, id);
    if ((status = download_path(name.repo, true, path, err))) return status;
    if (is_folder(*path) && !tag_of(name.repo))
        return fail(err, WEIR_E_NOT_FOUND, "%s is only partly downloaded; run 'weir pull %s --raw'",
                    typed, id);
    free(*path);
    if ((status = download_path(name.repo, false, path, err))) return status;
    if (use != MODEL_FETCHED || !(args->yes || can_confirm()))
        return fail(err, WEIR_E_NOT_FOUND, "%s is %s; run 'weir pull %s'%s", typed,
                    is_folder(*path)  ? "only partly downloaded"
                    : name.is_certain ? "not downloaded"
                                      : "neither a folder nor a downloaded model",
                    id, use == MODEL_FETCHED ? ", or add --yes to download it now" : "");
    const pull_options options = {
        .name = name, .folder = *path, .quiet = args->quiet, .asks = !args->yes};
    return hub_pull(args, &options, NULL, err);
}
