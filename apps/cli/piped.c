#include "piped.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/console.h"
#include "common/files.h"
#include "common/messages.h"

enum { PATIENCE_SECONDS = 5 };

#define HOW_TO_WAIT "--file - waits for it"

static bool names_input(const char *path)
{
    return path && (!strcmp(path, "-") || is_open_file(STDIN_FILENO, path));
}

static bool is_named(const cli_args *args)
{
    const char *operand = args_operand(args, 1);
    bool named = (operand && !strcmp(operand, "-")) || names_input(args->json_schema);
    for (uint32_t i = 0; i < args->files.count; i++) named |= names_input(args->files.items[i]);
    for (uint32_t i = 0; i < args->images.count; i++) named |= names_input(args->images.items[i]);
    return named;
}

piped_input piped_await(const cli_args *args)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) || is_named(args)) return PIPED_NOTHING;
    /* A file that is partly read is somebody else's, such as that of a `while read` loop. */
    if (S_ISREG(input.st_mode))
        return lseek(STDIN_FILENO, 0, SEEK_CUR) ? PIPED_NOTHING : PIPED_TEXT;
    if (!S_ISFIFO(input.st_mode) && !S_ISSOCK(input.st_mode)) return PIPED_NOTHING;
    if (stdin_is_typed_pipeline() || stdin_is_ready_within(PATIENCE_SECONDS)) return PIPED_TEXT;
    notice("warning: standard input sent nothing in %d s, and is left out; " HOW_TO_WAIT
           ", and < %s skips it",
           PATIENCE_SECONDS, null_device);
    return PIPED_SILENT;
}

weir_status piped_check_late(piped_input piped, weir_error *err)
{
    if (piped != PIPED_SILENT || !stdin_has_bytes()) return WEIR_OK;
    return fail(err, WEIR_E_IO,
                "standard input came too late, and the reply was made without it; " HOW_TO_WAIT);
}
