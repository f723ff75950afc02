/* `weir pull`: its flags, and where its result goes. hub/ does the work, if it was built. */
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "convert.h"
#include "folders.h"
#include "hub/pull.h"
#include "messages.h"
#include "results.h"
#include "values.h"

static const cli_flag pull_flags[] = {
    {"--revision", "R", parse_text, ARG(revision), "a branch, tag or commit (default main)"},
    {"--dry-run", NULL, parse_switch, ARG(dry_run), "show what it would take, and stop"},
    {"--raw", NULL, parse_switch, ARG(raw), "keep the published files instead of converting"},
    {0},
};

/* NAME or OWNER/NAME. It becomes part of a URL and of a folder's name. */
static bool is_repo_id(const char *text)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    for (int part = 0; part < 2; part++) {
        const size_t length = strspn(text, allowed);
        if (!length || length > 96 || text[0] == '.') return false;
        if (text[length] != '/') return !text[length];
        text += length + 1;
    }
    return false;
}

static weir_status choose_folder(const cli_args *args, char **folder, weir_error *err)
{
    const char *repo = args_operand(args, 0), *given = args_operand(args, 1);
    if (given && !*given) return fail_usage(err, "OUT is empty");
    char *models = given ? NULL : models_folder();
    if (!given && !models)
        return fail_usage(err, "HOME is not set, so name a folder: weir pull %s OUT", repo);
    *folder = given ? format_new("%s", given)
                    : format_new("%s/%s%s", models, repo, args->raw ? "" : ".weir");
    free(models);
    return *folder ? WEIR_OK : fail_memory(err);
}

static weir_status pull(const cli_args *args, weir_error *err)
{
    const char *repo = args_operand(args, 0);
    if (!is_repo_id(repo))
        return fail_usage(err, "'%s' is not a repository's id, such as OWNER/NAME", repo);
    if (args->revision && !*args->revision) return fail_usage(err, "--revision is empty");
    if (args->raw && (args->experts || args->trunk))
        return fail_usage(err, "--raw converts nothing, so it takes no --experts or --trunk");
    char *folder;
    weir_status status = choose_folder(args, &folder, err);
    if (status) return status;
#ifdef WEIR_HAVE_HUB
    status = hub_pull(args, folder, err);
#else
    status = fail(err, WEIR_E_UNSUPPORTED,
                  "this weir was built without libcurl and Jansson, which pull needs. Run "
                  "'make deps', or install libcurl4-openssl-dev and libjansson-dev (Fedora: "
                  "libcurl-devel, jansson-devel; Arch and Homebrew: curl, jansson), then 'make'");
#endif
    free(folder);
    return status;
}

const cli_command pull_command = {
    .name = "pull",
    .operands = "REPO [OUT]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "Download a model from Hugging Face, converting as it goes",
    .example = "weir pull ibm-granite/granite-3.1-1b-a400m-instruct granite.weir --experts 4",
    .flags = {pull_flags, convert_flags, result_flags},
    .run = pull,
};
