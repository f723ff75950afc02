/* weir-mpi, which mpirun starts on every machine. Rank 0 runs a command just as weir does. The
 * other ranks take from the same words only which model to open, and with what memory and threads.
 */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/dispatch.h"
#include "cli/load.h"
#include "cli/resolve.h"
#include "common/folders.h"
#include "common/messages.h"
#include "documents/parser.h"
#include "mpi/collectives.h"

enum { N_COMMANDS = 6 };

static weir_cluster cluster;
static uint32_t n_neighbours;   /* ranks on this machine, with this one */
static uint64_t default_budget; /* its part of the machine, from before any rank loaded a model */

static void join_cluster(cli_args *args)
{
    cluster.trunk_slicing = args->trunk_slicing;
    args->cluster = cluster.n_ranks > 1 ? &cluster : NULL;
    if (n_neighbours == 1) return;
    const uint32_t n_threads = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN) / n_neighbours;
    if (!args->budget) args->budget = default_budget;
    if (!args->threads && !args->cpus.count) args->threads = n_threads ? n_threads : 1;
}

static void survey_machine(char name[MPI_MAX_PROCESSOR_NAME])
{
    int length, n_ranks;
    MPI_Comm machine;
    MPI_Get_processor_name(name, &length);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &n_ranks);
    MPI_Comm_free(&machine);
    n_neighbours = (uint32_t)n_ranks;
    default_budget = weir_usable_bytes() / n_neighbours;
}

/* Open MPI gives each of up to two ranks a single core, unless it is told otherwise. */
static void warn_of_binding(void)
{
    if (n_neighbours == 1 && getenv("OMPI_MCA_orte_bound_at_launch") &&
        !getenv("OMPI_MCA_hwloc_base_binding_policy"))
        notice("mpirun has bound rank %u to part of %s; give it --bind-to none", cluster.rank,
               cluster.machine);
}

static void write_notice(void *user, const char *text)
{
    (void)user;
    notice("rank %u (%s): %s", cluster.rank, cluster.machine, text);
}

/* Nothing is downloaded here. A name that leads nowhere is left for rank 0 to report. */
static int follow(cli_args *args)
{
    weir_error err;
    model_name name;
    char *path, *counts = args->no_learn ? NULL : usage_folder();
    model_locate(args_operand(args, 0), MODEL_LOCAL, &name, &path, &err);
    join_cluster(args);
    weir_options options = model_options(args);
    options.usage_folder = counts;
    options.log = (weir_log){.write = write_notice};
    const weir_status status = weir_follow(path ? path : args_operand(args, 0), &options, &err);
    free(counts);
    free(path);
    if (status) write_notice(NULL, err.message);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* If any rank's words are wrong, or need no model, the first such rank alone says so. */
static int run(const cli_program *program, int argc, char **argv)
{
    const cli_command *command;
    cli_args args;
    weir_error err;
    const bool is_ready =
        !cli_parse(program, argc, argv, &command, &args, &err) && command && command->model;
    uint32_t speaker = is_ready ? cluster.n_ranks : cluster.rank;
    MPI_Allreduce(MPI_IN_PLACE, &speaker, 1, MPI_UINT32_T, MPI_MIN, MPI_COMM_WORLD);
    int exit_status = EXIT_SUCCESS;
    if (speaker < cluster.n_ranks) {
        if (speaker == cluster.rank) exit_status = cli_main(program, argc, argv);
    } else if (cluster.rank) {
        warn_of_binding();
        args.no_learn |= !flag_named(command, "--no-learn", sizeof "--no-learn" - 1);
        exit_status = follow(&args);
    } else {
        warn_of_binding();
        exit_status = cli_main(program, argc, argv);
        if (cluster.n_ranks > 1) weir_dismiss(&cluster, NULL);
    }
    args_free(&args);
    return exit_status;
}

int main(int argc, char **argv)
{
    parser_enter(argc, argv);
    cli_command commands[N_COMMANDS] = {run_command,  chat_command,  serve_command,
                                        eval_command, bench_command, version_command};
    const cli_command *list[N_COMMANDS + 1] = {0};
    for (size_t i = 0; i < N_COMMANDS; i++) {
        list[i] = &commands[i];
        if (commands[i].model == MODEL_NONE) continue;
        commands[i].model = MODEL_LOCAL; /* a download would reach only rank 0 */
        commands[i].flags[MAX_FLAG_TABLES - 1] = slicing_flags;
    }
    const cli_program program = {"weir-mpi", "runs one model on several machines, under mpirun.",
                                 list, join_cluster};

    /* Whichever of the server's threads is first in line runs a step. */
    int threading;
    char machine[MPI_MAX_PROCESSOR_NAME];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &threading);
    cluster = world_cluster();
    cluster.machine = machine;
    survey_machine(machine);
    int exit_status = EXIT_FAILURE;
    if (threading >= MPI_THREAD_SERIALIZED && cluster.n_ranks <= WEIR_MAX_RANKS)
        exit_status = run(&program, argc, argv);
    else if (!cluster.rank)
        notice("weir-mpi needs an MPI that allows threads, and at most %d ranks", WEIR_MAX_RANKS);
    MPI_Finalize();
    return exit_status;
}
