#include "help.h"

#include "hub/names.h"

void help_overview(FILE *stream, const cli_command *const *commands)
{
    fputs("weir runs mixture-of-experts models that are larger than memory.\n\n"
          "Usage: weir COMMAND [FLAGS]\n\n",
          stream);
    for (; *commands; commands++)
        fprintf(stream, "  %-10s  %s\n", (*commands)->name, (*commands)->summary);
    fputs("\nModels with short names:", stream);
    for (const short_name *each = short_names; each->name; each++)
        fprintf(stream, " %s", each->name);
    fputs("\n\n'weir COMMAND --help' lists a command's flags, with an example.\n", stream);
}

void help_command(const cli_command *command)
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
