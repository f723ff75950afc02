/* `weir doctor`: runs the checks, and prints a report that holds nothing private. */
#include "doctor.h"

#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "common/clock.h"
#include "common/folders.h"
#include "common/interrupt.h"
#include "common/messages.h"
#include "common/output.h"
#include "results.h"
#include "values.h"

static const cli_flag doctor_flags[] = {
    {"--drive", "DIR", parse_path, ARG(drive), "the drive to check (default: that of the models)"},
    {"--threads", "N", parse_count, ARG(threads), "threads (default: physical cores)"},
    {"--kernels", "NAME", parse_text, ARG(kernels), "those to check (default: the CPU's best)"},
    {"--gpu", "auto|off|NAME", parse_text, ARG(gpu.name), "the GPU to check (default auto)"},
    {0},
};

/* Memory is first, while the process holds nothing else. */
static const struct {
    const char *name;
    doctor_check *run;
} checks[] = {
    {"memory", doctor_memory},   {"reads", doctor_reads}, {"kernels", doctor_kernels},
    {"threads", doctor_threads}, {"gpu", doctor_gpu},
};

/* A path may hold spaces, so only ours has a known end. Any other takes the rest with it. */
static void hide_paths(weir_error *e, const char *scratch)
{
    error_rename(e, scratch, "DIR");
    for (char *at = e->message; (at = strpbrk(at, "/\\")); at += strcspn(at, " ")) {
        while (at > e->message && at[-1] != ' ') at--;
        if (!strncmp(at, "DIR", 3)) continue;
        snprintf(at, sizeof e->message - (size_t)(at - e->message), "a file");
        return;
    }
}

static void show_finding(results *out, const char *name, const finding *found)
{
    static const char *const grades[] = {"ok", "skipped", "warning", "failed"};
    results row = results_begin_row(out);
    result_text(&row, "name", NULL, name);
    result_text(&row, "result", NULL, grades[found->grade]);
    result_text(&row, "detail", NULL, found->detail.message);
    results_end_row(&row);
    if (!out->json) printf("%-9s%-9s%s\n", name, grades[found->grade], found->detail.message);
    flush_stdout();
}

static weir_status run_checks(const cli_args *args, const char *scratch, weir_error *err)
{
    results out = {.json = args->json};
    const uint64_t usable = weir_usable_bytes();
    result_text(&out, "version", NULL, weir_version());
    result_text(&out, "target", NULL, WEIR_TARGET);
    result_bytes(&out, "usable_bytes", NULL, usable);
    if (!out.json)
        printf("weir %s for %s, with %s of usable memory\n", weir_version(), WEIR_TARGET,
               format_size((double)usable).text);

    unsigned n_failed = 0;
    results_begin_list(&out, "checks");
    for (size_t i = 0; i < COUNT_OF(checks) && !interrupted(); i++) {
        finding found = {0};
        if (checks[i].run(args, scratch, &found)) found.grade = FINDING_FAILED;
        if (interrupted()) break;
        if (found.grade != FINDING_OK) hide_paths(&found.detail, scratch);
        show_finding(&out, checks[i].name, &found);
        n_failed += found.grade == FINDING_FAILED;
    }
    results_end_list(&out);
    if (out.json) results_end(&out);
    if (interrupted()) return fail(err, WEIR_E_CANCELLED, "interrupted");
    if (!n_failed) return WEIR_OK;
    return fail(err, WEIR_E_CORRUPT,
                "%u of the checks failed; unless they name a remedy, please report these lines",
                n_failed);
}

static weir_status doctor(const cli_args *args, weir_error *err)
{
    if (args->drive && !is_folder(args->drive))
        return fail_usage(err, "--drive takes a folder that exists");
    char *models = models_folder(), name[48];
    const path_text drive = nearest_folder(args->drive ? args->drive : models ? models : ".");
    free(models);
    snprintf(name, sizeof name, "weir-doctor-%.0f", seconds_now() * 1e6);
    const path_text scratch = path_in(drive.text, name);
    if (make_parents(path_in(scratch.text, "model").text, err))
        return fail(err, WEIR_E_IO,
                    "the checks need a folder that can be written to; name one with --drive");
    interrupt_catch();
    interrupt_catch_termination();
    const weir_status status = run_checks(args, scratch.text, err);
    remove_scratch_folder(&scratch);
    interrupt_pass_on();
    return status;
}

const cli_command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "Check this machine's memory limits, drive, kernels and GPU",
    .example = "weir doctor --json",
    .flags = {doctor_flags, result_flags},
    .run = doctor,
};
