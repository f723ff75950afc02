/* `weir pull --dry-run`, and the config that `weir plan` needs of a model that is not downloaded.
 */
#include <stdio.h>
#include <unistd.h>

#include "common/messages.h"
#include "download.h"
#include "hub/job.h"
#include "load.h"
#include "progress.h"
#include "results.h"
#include "values.h"

#define MAX_FORMATS 6

typedef struct {
    uint32_t experts, trunk;
    uint64_t disk_bytes;
    weir_plan plan;
    bool fits_memory;
    weir_forecast forecast; /* zeros if there is none */
} format_row;

typedef struct {
    format_row rows[MAX_FORMATS]; /* the chosen one first */
    size_t count;
    weir_conversion_plan conversion; /* to the chosen one */
} format_table;

/* Relative RMS error on Gaussian weights, as in docs/quality.md. */
static double error_of(uint32_t precision)
{
    switch (precision) {
    case WEIR_PRECISION_2: return 0.296;
    case WEIR_PRECISION_3: return 0.154;
    case WEIR_PRECISION_4: return 0.079;
    case WEIR_PRECISION_8: return 0.008;
    default: return 0;
    }
}

/* The library plans from a path, so the config visits a scratch folder. */
static weir_status copy_config(const hub_repo *repo, path_text *folder, weir_error *err)
{
    static const char images[] = "preprocessor_config.json";
    weir_status status = make_scratch_folder(folder, err);
    if (!status) status = repo_copy(repo, "config.json", folder->text, "config.json", err);
    if (!status && listing_find(&repo->list, images))
        status = repo_copy(repo, images, folder->text, images, err);
    return status;
}

weir_status hub_fetch_config(const char *id, path_text *folder, weir_error *err)
{
    http_client *client = NULL;
    hub_repo repo = {0};
    weir_status status = http_open(&client, err);
    if (!status) status = repo_open(client, id, "main", &repo, err);
    if (!status) status = copy_config(&repo, folder, err);
    repo_close(&repo);
    http_close(client);
    return status;
}

/* The chosen format, and each that differs from it in the experts alone or in the trunk alone. */
static format_table list_formats(const pull_job *job)
{
    static const uint32_t experts[] = {WEIR_PRECISION_2, WEIR_PRECISION_3, WEIR_PRECISION_4,
                                       WEIR_PRECISION_EXACT},
                          trunks[] = {WEIR_PRECISION_4, WEIR_PRECISION_8, WEIR_PRECISION_EXACT};
    const format_row chosen = {.experts =
                                   job->wanted.experts ? job->wanted.experts : WEIR_PRECISION_3,
                               .trunk = job->wanted.trunk ? job->wanted.trunk : WEIR_PRECISION_4,
                               .disk_bytes = job->disk_bytes};
    format_table table = {.rows = {chosen}, .count = 1};
    for (size_t i = 0; job->info.n_experts && i < sizeof experts / sizeof *experts; i++)
        if (experts[i] != chosen.experts)
            table.rows[table.count++] = (format_row){.experts = experts[i], .trunk = chosen.trunk};
    for (size_t i = 0; i < sizeof trunks / sizeof *trunks; i++)
        if (trunks[i] != chosen.trunk)
            table.rows[table.count++] = (format_row){.experts = chosen.experts, .trunk = trunks[i]};
    return table;
}

static weir_status measure(const cli_args *args, pull_job *job, const char *config, format_row *row,
                           weir_error *err)
{
    const weir_source source = checkpoint_source(&job->checkpoint);
    const weir_convert_options recipe = {.size = sizeof recipe,
                                         .experts = row->experts,
                                         .trunk = row->trunk,
                                         .share_rank = args->share.rank,
                                         .n_shares = args->share.n_ranks};
    const weir_cluster cluster = {.size = sizeof cluster,
                                  .rank = args->share.rank,
                                  .n_ranks = args->share.n_ranks,
                                  .trunk_slicing =
                                      args->share.rank ? WEIR_SLICE_ALL : WEIR_SLICE_NONE};
    weir_options options = model_options(args);
    options.cluster = cluster.n_ranks ? &cluster : NULL;
    options.log = (weir_log){0};
    options.experts = row->experts;
    options.trunk = row->trunk;
    row->plan.size = sizeof row->plan;
    weir_status status = row->disk_bytes
                             ? WEIR_OK
                             : weir_check_source(&source, &recipe, NULL, &row->disk_bytes, err);
    if (!status) status = weir_make_plan(config, &options, &row->plan, err);
    row->fits_memory = plan_fits_memory(args, &row->plan);
    if (status || !row->plan.fits || args->no_forecast || cluster.n_ranks) return status;
    const path_text drive = nearest_folder(job->folder);
    weir_forecast forecast = {.size = sizeof forecast};
    weir_error cause;
    if (weir_make_forecast(config, &options, drive.text, 0, &forecast, &cause))
        notice("there is no forecast: %s", cause.message);
    else if (forecast.disk_bytes_per_second > 0) /* else it would flatter the larger formats */
        row->forecast = forecast;
    return WEIR_OK;
}

static weir_status measure_formats(const cli_args *args, pull_job *job, format_table *table,
                                   weir_error *err)
{
    *table = list_formats(job);
    path_text config = {0};
    weir_status status = copy_config(&job->repo, &config, err);
    for (size_t i = 0; !status && i < table->count; i++)
        status = measure(args, job, config.text, &table->rows[i], err);
    remove_scratch_folder(&config);
    if (status) return status;
    const weir_source source = checkpoint_source(&job->checkpoint);
    weir_convert_options options = job_convert_options(job);
    options.log = notice_log;
    table->conversion.size = sizeof table->conversion;
    return weir_plan_conversion(&source, &options, &table->conversion, err);
}

static bool fits_disk(const pull_job *job, uint64_t bytes)
{
    return job_bytes_lacking(job, bytes) <= free_bytes(job->folder);
}

static void print_json_row(results *out, const pull_job *job, const format_row *f)
{
    results row = results_begin_row(out);
    result_text(&row, "experts", NULL, precision_name(f->experts));
    result_text(&row, "trunk", NULL, precision_name(f->trunk));
    result_count(&row, "disk_bytes", NULL, f->disk_bytes);
    result_count(&row, "floor_bytes", NULL, f->plan.floor_bytes);
    result_count(&row, "resident_bytes", NULL, f->plan.resident_bytes);
    result_real(&row, "expert_error", NULL, job->info.n_experts ? error_of(f->experts) : 0);
    result_real(&row, "trunk_error", NULL, error_of(f->trunk));
    result_truth(&row, "fits_disk", NULL, fits_disk(job, f->disk_bytes));
    result_truth(&row, "fits", NULL, f->plan.fits);
    result_truth(&row, "fits_memory", NULL, f->fits_memory);
    if (f->forecast.size) {
        result_real(&row, "forecast_decode_tok_s", NULL, f->forecast.decode_tokens_per_second);
        result_real(&row, "forecast_prefill_tok_s", NULL, f->forecast.prefill_tokens_per_second);
    }
    results_end_row(&row);
}

#define COLUMNS "%-8s%-6s%11s%11s%11s%15s%17s  %s\n"

static void print_row(const pull_job *job, const format_row *f, bool is_chosen)
{
    const bool has_experts = job->info.n_experts;
    char error[32], speed[48] = "-", remark[64];
    snprintf(error, sizeof error, "%.1f%% / %.1f%%", has_experts ? 100 * error_of(f->experts) : 0,
             100 * error_of(f->trunk));
    if (f->forecast.size)
        snprintf(speed, sizeof speed, "%.2f / %.1f", f->forecast.decode_tokens_per_second,
                 f->forecast.prefill_tokens_per_second);
    snprintf(remark, sizeof remark, "%s%s%s", is_chosen ? ", chosen" : "",
             fits_disk(job, f->disk_bytes) ? "" : ", no room",
             f->fits_memory ? "" : ", too little memory");
    printf(COLUMNS, has_experts ? precision_name(f->experts) : "-", precision_name(f->trunk),
           format_size((double)f->disk_bytes).text, format_size((double)f->plan.floor_bytes).text,
           format_size((double)f->plan.resident_bytes).text, error, speed,
           *remark ? remark + 2 : "");
}

static void print_conversion(results *out, const cli_args *args, const weir_conversion_plan *plan)
{
    result_count(out, "calibration_tokens", "Tokens to calibrate on", plan->calibration_tokens);
    result_count(out, "convert_jobs", "Threads to convert", plan->n_jobs);
    result_bytes(out, "convert_memory_bytes", "Memory to convert", plan->memory_bytes);
    if (args->no_forecast) return;
    result_real(out, "forecast_convert_seconds", NULL, plan->seconds);
    if (!out->json)
        result_text(out, NULL, "Predicted time to convert", format_duration(plan->seconds).text);
}

static void print_preview(const cli_args *args, const pull_job *job, const format_table *table)
{
    results out = {.json = args->json};
    const uint64_t available = free_bytes(job->folder);
    result_text(&out, "repo", "Repository", job->repo.id);
    result_text(&out, "revision", "Revision", job->wanted.commit);
    result_text(&out, "path", "Folder", job->folder);
    result_truth(&out, "converts", "Converted as it arrives", job->kind == PULL_CONVERT);
    result_bytes(&out, "download_bytes", "Download", job->download_bytes);
    result_bytes(&out, "disk_bytes", "Disk", job->disk_bytes);
    if (available != UNKNOWN_SIZE) result_bytes(&out, "free_bytes", "Free there", available);
    result_truth(&out, "fits_disk", "Fits there", fits_disk(job, job->disk_bytes));
    if (table->count) {
        result_bytes(&out, "floor_bytes", NULL, table->rows->plan.floor_bytes);
        result_bytes(&out, "resident_bytes", NULL, table->rows->plan.resident_bytes);
        result_bytes(&out, "budget_bytes", "Memory budget here", table->rows->plan.budget_bytes);
        print_conversion(&out, args, &table->conversion);
    }
    results_begin_list(&out, "formats");
    for (size_t i = 0; out.json && i < table->count; i++)
        print_json_row(&out, job, &table->rows[i]);
    results_end_list(&out);
    results_end(&out);
    if (out.json || !table->count) return;
    printf("\n" COLUMNS, "", "", "", "Least", "With trunk", "RMS error", "Predicted tok/s", "");
    printf(COLUMNS, "Experts", "Trunk", "Disk", "memory", "in memory", "experts/trunk",
           "decode/prefill", "");
    for (size_t i = 0; i < table->count; i++) print_row(job, &table->rows[i], i == 0);
}

weir_status hub_preview(const cli_args *args, const pull_options *options, weir_error *err)
{
    pull_job job;
    format_table table = {0};
    weir_status status = job_open(&job, options, err);
    if (!status && job.kind == PULL_CONVERT) status = measure_formats(args, &job, &table, err);
    if (!status) print_preview(args, &job, &table);
    job_close(&job);
    return status;
}
