/* Chooses a command, runs it, and turns its status into a message and an exit status. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "common/interrupt.h"
#include "common/messages.h"
#include "common/output.h"
#include "common/suggest.h"
#include "documents/parser.h"
#include "hub/names.h"
#include "resolve.h"
#include "synonyms.h"

enum { EXIT_FAILED = 1, EXIT_WRONG_CALL = 2, EXIT_INTERRUPTED = 130 };
enum { HELP_WIDTH = 80 };

static const cli_command *const commands[] = {
    &pull_command,       &list_command,
    &rm_command,         &convert_command,
    &synth_command,      &plan_command,
    &run_command,        &chat_command,
    &batch_command,      &serve_command,
    &embed_command,      &eval_command,
    &bench_command,      &tokenize_command,
    &detokenize_command, &extract_command,
    &render_command,     &info_command,
    &verify_command,     &doctor_command,
    &version_command,    NULL,
};

/* The man page and the shells' completions (packaging/) are read off the help pages: a row starts
 * with two spaces, and at least two more stand before its description. */
static void help_overview(FILE *stream)
{
    fputs("weir runs mixture-of-experts models that are larger than memory.\n\n"
          "Usage: weir COMMAND [FLAGS]\n\n",
          stream);
    for (const cli_command *const *each = commands; *each; each++)
        fprintf(stream, "  %-10s  %s\n", (*each)->name, (*each)->summary);
    fputs("\nModels with short names:", stream);
    size_t column = HELP_WIDTH;
    for (const short_name *each = short_names; each->name; each++) {
        if (column + 1 + strlen(each->name) > HELP_WIDTH) fputs("\n ", stream), column = 1;
        fprintf(stream, " %s", each->name);
        column += 1 + strlen(each->name);
    }
    fputs("\n\n'weir COMMAND --help' lists a command's flags, with an example.\n", stream);
}

static void help_command(const cli_command *command)
{
    printf("%s.\n\nUsage: weir %s [FLAGS] %s\n\n", command->summary, command->name,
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

static weir_status find_command(const char *name, const cli_command **command, weir_error *err)
{
    if (!strcmp(name, "--version")) name = "version";
    suggestion nearest = {.typed = name, .length = strlen(name)};
    for (const cli_command *const *each = commands; *each; each++) {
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
    return fail_usage(err, "there is no command '%s'; 'weir --help' lists them", name);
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

/* `words` starts with the command's name, or with a request for help. */
static weir_status dispatch(int n_words, char **words, weir_error *err)
{
    const bool help =
        !strcmp(words[0], "help") || !strcmp(words[0], "--help") || !strcmp(words[0], "-h");
    if (help && n_words == 1) {
        help_overview(stdout);
        return WEIR_OK;
    }
    const cli_command *command;
    weir_status status = find_command(words[help], &command, err);
    if (status) return status;

    cli_args args = {.help = help};
    if (!help) status = args_parse(command, n_words - 1, words + 1, &args, err);
    if (!status && args.help)
        help_command(command);
    else if (!status)
        status = run_command_line(command, &args, err);
    args_free(&args);
    return status;
}

int main(int argc, char **argv)
{
    parser_enter(argc, argv);
    if (argc < 2) {
        help_overview(stderr);
        return EXIT_WRONG_CALL;
    }
    weir_error err = {0};
    weir_status status = dispatch(argc - 1, argv + 1, &err);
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
