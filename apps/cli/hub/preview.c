#include "hub/preview.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "messages.h"
#include "results.h"

static bool holds_weights(const char *name)
{
    const char *extension = strrchr(name, '.');
    return extension && !strcmp(extension, ".safetensors") && !strchr(name, '/');
}

static weir_status add_up_download(const hub_repo *repo, bool raw, uint64_t *total, weir_error *err)
{
    for (size_t i = 0; i < repo->n_files; i++) {
        if (!raw && !holds_weights(repo->files[i].name)) continue;
        uint64_t size;
        const weir_status status = remote_size(repo->client, &repo->files[i], &size, err);
        if (status) return status;
        *total += size;
    }
    if (*total || raw) return WEIR_OK;
    return fail(err, WEIR_E_NOT_FOUND, "%s has no weights in safetensors files", repo->id);
}

/* The library plans from a path, so the config visits a private temporary folder. */
static weir_status plan_config(const owned_text *config, weir_plan *plan, weir_error *err)
{
    const char *parent = getenv("TMPDIR");
    char folder[1024], path[sizeof folder + 16];
    snprintf(folder, sizeof folder, "%s/weir-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(folder)) return fail_errno(err, "create", folder);
    snprintf(path, sizeof path, "%s/config.json", folder);
    FILE *file = fopen(path, "wb");
    bool written = file && (!config->length || fwrite(config->data, config->length, 1, file));
    if (file && fclose(file)) written = false;
    const weir_status status =
        written ? weir_make_plan(path, NULL, plan, err) : fail_errno(err, "write", path);
    remove(path);
    rmdir(folder);
    return status;
}

static weir_status plan_repo(const hub_repo *repo, weir_plan *plan, weir_error *err)
{
    remote_file *file;
    owned_text config = {0};
    weir_status status = repo_find(repo, "config.json", &file, err);
    if (!status) status = remote_get(repo->client, file->url, file->name, &config, err);
    if (!status) status = plan_config(&config, plan, err);
    free(config.data);
    return status;
}

weir_status preview_pull(const cli_args *args, const hub_repo *repo, const char *folder,
                         weir_error *err)
{
    uint64_t download_bytes = 0;
    weir_plan plan = {.size = sizeof plan};
    weir_status status = add_up_download(repo, args->raw, &download_bytes, err);
    if (!status && !args->raw) status = plan_repo(repo, &plan, err);
    if (status) return status;

    results out = {.json = args->json};
    result_text(&out, "revision", "Revision", repo->commit);
    result_text(&out, "path", "Folder", folder);
    result_bytes(&out, "download_bytes", "Download", download_bytes);
    if (!args->raw) {
        result_bytes(&out, "disk_bytes", "Disk, in the default formats", plan.disk_bytes);
        result_bytes(&out, "floor_bytes", "Least memory that runs", plan.floor_bytes);
        result_bytes(&out, "resident_bytes", "Least with the trunk in RAM", plan.resident_bytes);
    }
    results_end(&out);
    if (args->experts || args->trunk)
        notice("disk and memory are those of the default formats, not of --experts and --trunk");
    return WEIR_OK;
}
