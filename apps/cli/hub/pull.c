#include "hub/pull.h"

#include <string.h>

#include "confirm.h"
#include "convert.h"
#include "hub/preview.h"
#include "hub/save.h"
#include "messages.h"
#include "results.h"
#include "terminal.h"

typedef struct {
    hub_repo repo;
    prefetcher *reader;
} download;

static weir_status source_file_size(void *user, const char *name, uint64_t *bytes, weir_error *err)
{
    const download *d = user;
    weir_error unwanted;
    if (!err) err = &unwanted;
    remote_file *file;
    const weir_status status = repo_find(&d->repo, name, &file, err);
    return status ? status : remote_size(d->repo.client, file, bytes, err);
}

static weir_status source_read(void *user, const char *name, uint64_t offset, void *into,
                               size_t bytes, weir_error *err)
{
    const download *d = user;
    weir_error unwanted;
    if (!err) err = &unwanted;
    remote_file *file;
    const weir_status status = repo_find(&d->repo, name, &file, err);
    return status ? status : prefetcher_read(d->reader, file, offset, into, bytes, err);
}

static weir_status transfer(const cli_args *args, download *d, const char *folder, weir_error *err)
{
    weir_status status = prefetcher_new(d->repo.client, &d->reader, err);
    if (status) return status;
    if (!args->quiet) notice("pulling %s at %s", d->repo.id, d->repo.commit);
    const weir_source source = {.size = sizeof source,
                                .user = d,
                                .name = d->repo.id,
                                .revision = d->repo.commit,
                                .file_size = source_file_size,
                                .read = source_read};
    progress_bar bar;
    const weir_convert_options options = convert_begin(args, "pulling", &bar);
    status = args->raw ? save_repo(&d->repo, d->reader, folder, options.progress, err)
                       : weir_convert_source(&source, folder, &options, err);
    return convert_end(args, folder, &bar, status);
}

weir_status hub_pull(const cli_args *args, const pull_order *order, pull_result *result,
                     weir_error *err)
{
    download d = {0};
    cli_args own = *args;
    own.raw = order->raw;
    own.experts = order->experts ? order->experts : order->name.experts;
    own.trunk = order->trunk ? order->trunk : order->name.trunk;
    weir_status status =
        repo_open(order->name.repo, order->revision ? order->revision : "main", &d.repo, err);
    if (!status && order->asks && !confirm("Download it?"))
        status = fail(err, WEIR_E_CANCELLED, "nothing was downloaded");
    if (!status) status = transfer(&own, &d, order->folder, err);
    if (!status && result) {
        snprintf(result->commit, sizeof result->commit, "%s", d.repo.commit);
        result->smoke = "skipped";
    }
    prefetcher_free(d.reader);
    repo_close(&d.repo);
    return status;
}

weir_status hub_preview(const cli_args *args, const pull_order *order, weir_error *err)
{
    hub_repo repo;
    weir_status status =
        repo_open(order->name.repo, order->revision ? order->revision : "main", &repo, err);
    if (!status) status = preview_pull(args, &repo, order->folder, err);
    repo_close(&repo);
    return status;
}
