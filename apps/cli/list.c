/* `weir list` and `weir rm`. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "common/folders.h"
#include "common/messages.h"
#include "common/terminal.h"
#include "hub/downloads.h"
#include "hub/names.h"
#include "results.h"
#include "shapes.h"
#include "values.h"

static const cli_flag list_flags[] = {
    {"--names", NULL, parse_switch, ARG(names), "list the short names, with their sizes"},
    {0},
};

static const cli_flag rm_flags[] = {
    {"--raw", NULL, parse_switch, ARG(raw), "the published files, where there is a container too"},
    {"--yes", NULL, parse_switch, ARG(yes), "do not ask first"},
    {"-y", NULL, parse_switch, ARG(yes), NULL},
    {0},
};

#define NAME_COLUMNS "%-20s%10s%11s%11s  %-8s%-6s%s\n"

static weir_status list_short_name(results *out, const short_name *name, weir_error *err)
{
    weir_plan plan;
    const weir_status status =
        shape_plan(name, (weir_options){.size = sizeof(weir_options)}, &plan, err);
    if (status) return status;
    const char *experts = precision_name(name->experts), *trunk = precision_name(name->trunk);
    if (!out->json) {
        printf(NAME_COLUMNS, name->name, format_size((double)plan.disk_bytes).text,
               format_size((double)plan.floor_bytes).text,
               format_size((double)plan.resident_bytes).text, experts, trunk, name->repo);
        return WEIR_OK;
    }
    results row = results_begin_row(out);
    result_text(&row, "name", NULL, name->name);
    result_text(&row, "repo", NULL, name->repo);
    result_text(&row, "experts", NULL, experts);
    result_text(&row, "trunk", NULL, trunk);
    result_bytes(&row, "disk_bytes", NULL, plan.disk_bytes);
    result_bytes(&row, "floor_bytes", NULL, plan.floor_bytes);
    result_bytes(&row, "resident_bytes", NULL, plan.resident_bytes);
    results_end_row(&row);
    return WEIR_OK;
}

static weir_status list_short_names(results *out, weir_error *err)
{
    if (!out->json)
        printf(NAME_COLUMNS, "NAME", "DISK", "LEAST RAM", "GOOD RAM", "EXPERTS", "TRUNK",
               "REPOSITORY");
    results_begin_list(out, "names");
    weir_status status = WEIR_OK;
    for (const short_name *each = short_names; !status && each->name; each++)
        status = list_short_name(out, each, err);
    results_end_list(out);
    if (out->json) results_end(out);
    return status;
}

static void list_entry(results *out, const download *entry, int width)
{
    weir_info info = {.size = sizeof info};
    weir_embedder_info embedder = {.size = sizeof embedder};
    const bool opens = !weir_describe(entry->path, &info, NULL) ||
                       !weir_embedder_describe(entry->path, NULL, &embedder, NULL);
    const char *state = !is_finished(entry->path) ? "unfinished" : opens ? "ready" : "unreadable";
    const char *short_form = short_name_of(entry->repo);
    const uint64_t bytes = folder_bytes(entry->path);
    if (out->json) {
        results row = results_begin_row(out);
        result_text(&row, "repo", NULL, entry->repo);
        result_text(&row, "name", NULL, short_form ? short_form : "");
        result_text(&row, "path", NULL, entry->path);
        result_text(&row, "state", NULL, state);
        result_truth(&row, "raw", NULL, entry->is_raw);
        result_count(&row, "disk_bytes", NULL, bytes);
        result_text(&row, "expert_format", NULL, info.expert_format);
        result_text(&row, "trunk_format", NULL, info.trunk_format);
        result_text(&row, "revision", NULL, info.revision);
        if (info.n_shares) {
            result_count(&row, "share", NULL, info.share_rank);
            result_count(&row, "shares", NULL, info.n_shares);
        }
        results_end_row(&row);
        return;
    }
    char format[48], share[40] = "", line[1024];
    if (info.n_shares)
        snprintf(share, sizeof share, ", share %u/%u", info.share_rank, info.n_shares);
    snprintf(format, sizeof format, "%s%s%s", info.expert_format, *info.expert_format ? "/" : "",
             info.trunk_format);
    snprintf(line, sizeof line, "%-*s  %-13s%10s  %-19s%s%s\n", width, entry->repo,
             short_form ? short_form : "-", format_size((double)bytes).text,
             entry->is_raw && !tag_of(entry->repo) ? "raw"
             : *format                             ? format
                                                   : "-",
             state, share);
    terminal_write_safely(stdout, line, strlen(line));
}

static void list_downloads(results *out, const download_list *all, const char *folder)
{
    int width = (int)strlen("MODEL");
    for (size_t i = 0; i < all->count; i++)
        if ((int)strlen(all->entries[i].repo) > width) width = (int)strlen(all->entries[i].repo);
    if (!out->json && all->count)
        printf("%-*s  %-13s%10s  %-19s%s\n", width, "MODEL", "NAME", "SIZE", "FORMAT", "STATE");
    result_text(out, "folder", NULL, folder);
    results_begin_list(out, "models");
    for (size_t i = 0; i < all->count; i++) list_entry(out, &all->entries[i], width);
    results_end_list(out);
}

static weir_status list(const cli_args *args, weir_error *err)
{
    results out = {.json = args->json};
    if (args->names) return list_short_names(&out, err);
    char *folder = models_folder();
    if (!folder) return fail_usage(err, "there is no models folder; set HOME or WEIR_MODELS");
    download_list all;
    const weir_status status = downloads_read(&all, err);
    if (!status) list_downloads(&out, &all, folder);
    if (!status && out.json) results_end(&out);
    if (!status && !out.json && !args->quiet && !all.count)
        notice("%s holds no models; 'weir list --names' shows some to pull", folder);
    downloads_free(&all);
    free(folder);
    return status;
}

static const download *find_by_path(const download_list *all, const char *path)
{
    struct stat wanted, about;
    if (stat(path, &wanted)) return NULL;
    for (size_t i = 0; i < all->count; i++)
        if (!stat(all->entries[i].path, &about) && about.st_dev == wanted.st_dev &&
            about.st_ino == wanted.st_ino)
            return &all->entries[i];
    return NULL;
}

static weir_status find_entry(const download_list *all, const char *typed, bool raw,
                              const download **found, weir_error *err)
{
    model_name name;
    const bool is_name = model_name_parse(typed, &name);
    /* The name of a folder here does not stand for a download that has another path. */
    const weir_status status =
        is_name && !is_folder(typed) ? downloads_add_owner(all, &name, err) : WEIR_OK;
    if (status) return status;
    const char *repo = is_name ? name.repo : typed;
    *found = downloads_find(all, repo, raw);
    if (!*found && !raw) *found = downloads_find(all, repo, true);
    if (*found || (*found = find_by_path(all, typed))) return WEIR_OK;
    return fail(err, WEIR_E_NOT_FOUND,
                "the models folder has no %s; rm removes only what 'weir list' shows", typed);
}

static weir_status remove_entry(const cli_args *args, const download *entry, weir_error *err)
{
    struct stat about;
    const bool linked = !lstat(entry->path, &about) && S_ISLNK(about.st_mode);
    const size_text size = format_size((double)folder_bytes(entry->path));
    const char *what = linked ? "only the link" : size.text;
    char question[1024];
    snprintf(question, sizeof question, "Remove %s (%s)?", entry->path, what);
    if (!args->yes && can_confirm() && !confirm(question))
        return fail(err, WEIR_E_CANCELLED, "%s was not removed", entry->repo);
    /* First, so that a model that is half removed is listed as unfinished. */
    if (!linked) unlink(path_in(entry->path, MANIFEST_NAME).text);
    const weir_status status = remove_tree(entry->path, err);
    if (status) return status;
    if (strchr(entry->repo, '/')) rmdir(nearest_folder(entry->path).text); /* if it is empty */
    if (!args->quiet) notice("removed %s (%s)", entry->path, what);
    return WEIR_OK;
}

static weir_status remove_unless_busy(const cli_args *args, const download *entry, weir_error *err)
{
    int locks[2] = {-1, -1};
    const bool idle = lock_folder(entry->path, &locks[0]) &&
                      lock_folder(path_in(entry->path, JOURNAL_NAME).text, &locks[1]);
    const weir_status status =
        idle ? remove_entry(args, entry, err)
             : fail(err, WEIR_E_IO, "another weir is writing to %s; stop it first", entry->path);
    for (int i = 0; i < 2; i++) unlock_folder(locks[i]);
    return status;
}

static weir_status rm(const cli_args *args, weir_error *err)
{
    download_list all;
    weir_status status = downloads_read(&all, err);
    /* Nothing is removed unless every name is found. */
    const download **chosen = calloc(args->operands.count, sizeof(download *));
    if (!chosen) status = fail_memory(err);
    for (uint32_t i = 0; !status && i < args->operands.count; i++)
        status = find_entry(&all, args_operand(args, i), args->raw, &chosen[i], err);
    for (uint32_t i = 0; !status && i < args->operands.count; i++)
        if (is_folder(chosen[i]->path)) status = remove_unless_busy(args, chosen[i], err);
    free(chosen);
    downloads_free(&all);
    return status;
}

const cli_command list_command = {
    .name = "list",
    .operands = "",
    .summary = "List the downloaded models",
    .example = "weir list --names",
    .flags = {list_flags, result_flags},
    .run = list,
};

const cli_command rm_command = {
    .name = "rm",
    .operands = "MODEL...",
    .min_operands = 1,
    .max_operands = UINT32_MAX,
    .summary = "Remove downloaded models",
    .example = "weir rm granite",
    .flags = {rm_flags},
    .run = rm,
};
