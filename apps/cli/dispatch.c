#include "dispatch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/interrupt.h"
#include "common/messages.h"
#include "common/output.h"
#include "common/suggest.h"
#include "hub/names.h"
#include "resolve.h"
#include "synonyms.h"

enum { EXIT_FAILED = 1, EXIT_WRONG_CALL = 2, EXIT_INTERRUPTED = 130 };
enum { HELP_WIDTH = 80 };

/* The man page and the shells' completions (packaging/) are read off the help pages: a row starts
 * with two spaces, and at least two more stand before its description. */
static void help_overview(const cli_program *program, FILE *stream)
{
    fprintf(stream, "%s %s\n\nUsage: %s COMMAND [FLAGS]\n\n", program->name, program->summary,
            program->name);
    for (const cli_command *const *each = program->commands; *each; each++)
        fprintf(stream, "  %-10s  %s\n", (*each)->name, (*each)->summary);
    fputs("\nModels with short names:", stream);
    size_t column = HELP_WIDTH;
    for (const short_name *each = short_names; each->name; each++) {
        if (column + 1 + strlen(each->name) > HELP_WIDTH) fputs("\n ", stream), column = 1;
        fprintf(stream, " %s", each->name);
        column += 1 + strlen(each->name);
    }
    fprintf(stream, "\n\n'%s COMMAND --help' lists a command's flags, with an example.\n",
            program->name);
}

static void help_command(const cli_program *program, const cli_command *command)
{
    printf("%s.\n\nUsage: %s %s [FLAGS] %s\n\n", command->summary, program->name, command->name,
           command->operands);
    const cli_flag *flag;
    for (size_t n = 0; (flag = command_flag(command, n)); n++) {
        if (!flag->help) continue;
        char usage[128];
        snprintf(usage, sizeof usage, "%s %s", flag->name, flag->value ? flag->value : "");
        printf("  %-24s  %s\n", usage, flag->help);
    }
    printf("\nExample:\n  %s\n", command->example);
}

static weir_status find_command(const cli_program *program, const char *name,
                                const cli_command **command, weir_error *err)
{
    if (!strcmp(name, "--version")) name = "version";
    suggestion nearest = {.typed = name, .length = strlen(name)};
    for (const cli_command *const *each = program->commands; *each; each++) {
        if (!strcmp((*each)->name, name)) {
            *command = *each;
            return WEIR_OK;
        }
        suggestion_consider(&nearest, (*each)->name);
    }
    const synonym *known = find_synonym(command_synonyms, name, nearest.length);
    if (known) nearest.best = known->ours;
    if (nearest.best)
        return fail_usage(err, "there is no command '%s'; did you mean '%s'?", name, nearest.best);
    return fail_usage(err, "there is no command '%s'; '%s --help' lists them", name, program->name);
}

static weir_status run_command_line(const cli_command *command, cli_args *args, weir_error *err)
{
    if (command->model == MODEL_NONE) return command->run(args, err);
    char *path, *against = NULL, *draft = NULL;
    args->model_name = args_operand(args, 0);
    weir_status status = model_resolve(args, args->model_name, command->model, &path, err);
    args->operands.items[0] = path;
    if (!status && args->against)
        status = model_resolve(args, args->against, MODEL_LOCAL, &against, err);
    args->against = against;
    if (!status && args->draft && !args->no_speculation)
        status = model_resolve(args, args->draft,
                               command->model == MODEL_FETCHED ? MODEL_FETCHED : MODEL_LOCAL,
                               &draft, err);
    args->draft = draft;
    if (!status) status = command->run(args, err);
    free(draft);
    free(against);
    free(path);
    return status;
}

/* `*command` stays NULL for the first help page. */
static weir_status read_words(const cli_program *program, int argc, char **argv,
                              const cli_command **command, cli_args *args, weir_error *err)
{
    *command = NULL;
    *args = (cli_args){.help = argc < 2 || !strcmp(argv[1], "help") || !strcmp(argv[1], "--help") ||
                               !strcmp(argv[1], "-h")};
    if (args->help && argc <= 2) return WEIR_OK;
    const weir_status status = find_command(program, argv[1 + args->help], command, err);
    return status || args->help ? status : args_parse(*command, argc - 2, argv + 2, args, err);
}

weir_status cli_parse(const cli_program *program, int argc, char **argv,
                      const cli_command **command, cli_args *args, weir_error *err)
{
    const weir_status status = read_words(program, argc, argv, command, args, err);
    if (args->help) *command = NULL;
    return status;
}

static weir_status dispatch(const cli_program *program, int argc, char **argv, weir_error *err)
{
    const cli_command *command;
    cli_args args;
    weir_status status = read_words(program, argc, argv, &command, &args, err);
    if (!status && !command) {
        help_overview(program, stdout);
    } else if (!status && args.help) {
        help_command(program, command);
    } else if (!status) {
        if (program->adjust) program->adjust(&args);
        status = run_command_line(command, &args, err);
    }
    args_free(&args);
    return status;
}

int cli_main(const cli_program *program, int argc, char **argv)
{
    if (argc < 2) {
        help_overview(program, stderr);
        return EXIT_WRONG_CALL;
    }
    weir_error err = {0};
    weir_status status = dispatch(program, argc, argv, &err);
    if (!status) status = finish_stdout(&err);
    fflush(stdout);
    if (!status) return 0;
    if (status == WEIR_E_CANCELLED && interrupted()) {
        notice("interrupted");
        return EXIT_INTERRUPTED;
    }
    notice("%s", err.message);
    return status == WEIR_E_ARGUMENT ? EXIT_WRONG_CALL : EXIT_FAILED;
}
