#include "args.h"

#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "common/suggest.h"
#include "synonyms.h"
#include "values.h"

const cli_flag common_flags[] = {
    {"-q", NULL, parse_switch, ARG(quiet), "no progress or statistics"},
    {"--quiet", NULL, parse_switch, ARG(quiet), NULL},
    {"--help", NULL, parse_switch, ARG(help), "show this page"},
    {"-h", NULL, parse_switch, ARG(help), NULL},
    {0},
};

static const cli_flag download_flags[] = {
    {"--yes", NULL, parse_switch, ARG(yes), "download MODEL without asking, if need be"},
    {"-y", NULL, parse_switch, ARG(yes), NULL},
    {0},
};

const cli_flag *command_flag(const cli_command *command, size_t n)
{
    const cli_flag *const more[] = {command->model == MODEL_FETCHED ? download_flags : NULL,
                                    common_flags};
    for (size_t t = 0; t < MAX_FLAG_TABLES + 2; t++) {
        const cli_flag *flag = t < MAX_FLAG_TABLES ? command->flags[t] : more[t - MAX_FLAG_TABLES];
        for (; flag && flag->name; flag++)
            if (n-- == 0) return flag;
    }
    return NULL;
}

const cli_flag *flag_named(const cli_command *command, const char *word, size_t length)
{
    const cli_flag *flag;
    for (size_t n = 0; (flag = command_flag(command, n)); n++)
        if (strlen(flag->name) == length && !memcmp(flag->name, word, length)) break;
    return flag;
}

static weir_status refuse_flag(const cli_command *command, const char *word, size_t length,
                               weir_error *err)
{
    const synonym *known = find_synonym(flag_synonyms, word, length);
    suggestion nearest = {.typed = word, .length = length};
    const cli_flag *flag;
    for (size_t n = 0; (flag = command_flag(command, n)); n++)
        if (flag->help) suggestion_consider(&nearest, flag->name);
    /* A word that means something is no slip, even if this command has nothing for it. */
    const char *meant = known ? known->ours : nearest.best;
    error_set(err, WEIR_E_ARGUMENT, "%s has no flag %.*s", command->name, (int)length, word);
    if (known && known->advice) return fail_usage(err, "%s; %s", err->message, known->advice);
    if (meant && flag_named(command, meant, strlen(meant)))
        return fail_usage(err, "%s; did you mean %s?", err->message, meant);
    return fail_usage(err, "%s; 'weir %s --help' lists them%s", err->message, command->name,
                      known ? "" : ", and -- goes before text that starts with a dash");
}

/* Takes the flag at words[*at], and moves `at` to its last word. */
static weir_status take_flag(const cli_command *command, int n_words, char **words, int *at,
                             cli_args *args, weir_error *err)
{
    const char *word = words[*at];
    const size_t length = strcspn(word, "=");
    const cli_flag *flag = flag_named(command, word, length);
    if (!flag) return refuse_flag(command, word, length, err);

    const char *value = word[length] ? word + length + 1 : NULL;
    if (!flag->value && value) return fail_usage(err, "%s takes no value", flag->name);
    if (flag->value && !value) {
        if (*at + 1 == n_words) return fail_usage(err, "%s needs %s", flag->name, flag->value);
        value = words[++*at];
    }
    const char *problem = flag->parse(value, (char *)args + flag->offset);
    if (problem == value_out_of_memory) return fail_memory(err);
    if (problem) return fail_usage(err, "%s '%s': %s", flag->name, value ? value : "", problem);
    return WEIR_OK;
}

static weir_status check_operands(const cli_command *command, const cli_args *args, weir_error *err)
{
    if (args->operands.count < command->min_operands)
        return fail_usage(err, "usage: weir %s %s", command->name, command->operands);
    if (args->operands.count > command->max_operands)
        return fail_usage(err, "unexpected '%s' (quote text that has spaces); usage: weir %s %s",
                          args_operand(args, command->max_operands), command->name,
                          command->operands);
    return WEIR_OK;
}

weir_status args_parse(const cli_command *command, int n_words, char **words, cli_args *args,
                       weir_error *err)
{
    *args = (cli_args){0};
    bool flags_ended = false;
    for (int at = 0; at < n_words && !args->help; at++) {
        const char *word = words[at];
        if (!flags_ended && !strcmp(word, "--")) {
            flags_ended = true;
        } else if (!flags_ended && word[0] == '-' && word[1]) {
            const weir_status status = take_flag(command, n_words, words, &at, args, err);
            if (status) return status;
        } else if (!text_list_add(&args->operands, word)) {
            return fail_memory(err);
        }
    }
    return args->help ? WEIR_OK : check_operands(command, args, err);
}

void args_free(cli_args *args)
{
    free(args->operands.items);
    free(args->stops.items);
    free(args->cpus.items);
    free(args->mirrors.items);
    free(args->files.items);
    free(args->images.items);
    free(args->serve.model_ids.items);
    free(args->serve.hosts.items);
    free(args->serve.origins.items);
}

const char *args_operand(const cli_args *args, uint32_t n)
{
    return n < args->operands.count ? args->operands.items[n] : NULL;
}
