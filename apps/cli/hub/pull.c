#include "hub/pull.h"

#include <string.h>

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

static void print_folder(const hub_repo *repo, const char *folder, bool json)
{
    if (!json) {
        terminal_write(stdout, folder, strlen(folder));
        putchar('\n');
        return;
    }
    results out = {.json = true};
    result_text(&out, "revision", NULL, repo->commit);
    result_text(&out, "path", NULL, folder);
    results_end(&out);
}

weir_status hub_pull(const cli_args *args, const char *folder, weir_error *err)
{
    download d = {0};
    weir_status status =
        repo_open(args_operand(args, 0), args->revision ? args->revision : "main", &d.repo, err);
    if (!status)
        status = args->dry_run ? preview_pull(args, &d.repo, folder, err)
                               : transfer(args, &d, folder, err);
    if (!status && !args->dry_run) print_folder(&d.repo, folder, args->json);
    prefetcher_free(d.reader);
    repo_close(&d.repo);
    return status;
}
