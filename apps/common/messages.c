#include "common/messages.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/terminal.h"

void error_set(weir_error *err, weir_status status, const char *format, ...)
{
    weir_error fresh = {.status = status};
    va_list values;
    va_start(values, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, values);
    va_end(values);
    *err = fresh;
}

void error_rename(weir_error *err, const char *folder, const char *name)
{
    const char *at = *folder ? strstr(err->message, folder) : NULL;
    if (at)
        error_set(err, err->status, "%.*s%s%s", (int)(at - err->message), err->message, name,
                  at + strlen(folder));
}

void notice(const char *format, ...)
{
    char line[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);

    flockfile(stderr);
    terminal_clear_status();
    fputs("weir: ", stderr);
    terminal_write_safely(stderr, line, strlen(line));
    fputc('\n', stderr);
    funlockfile(stderr);
}

static void write_notice(void *user, const char *text)
{
    (void)user;
    notice("%s", text);
}

const weir_log notice_log = {.write = write_notice};

size_text format_size(double bytes)
{
    const char *prefix = " KMGTP";
    for (; bytes >= 1024 && prefix[1]; prefix++) bytes /= 1024;
    size_text size;
    if (*prefix == ' ')
        snprintf(size.text, sizeof size.text, "%.0f B", ceil(bytes));
    else
        snprintf(size.text, sizeof size.text, "%.1f %ciB", ceil(bytes * 10) / 10, *prefix);
    return size;
}

char *format_new(const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    const int length = vasprintf(&text, format, values);
    va_end(values);
    return length < 0 ? NULL : text;
}

size_text format_duration(double seconds)
{
    const long whole = lround(fmin(ceil(seconds), 1e9));
    size_text duration;
    if (whole >= 3600)
        snprintf(duration.text, sizeof duration.text, "%dh%02dm", (int)(whole / 3600),
                 (int)(whole / 60 % 60));
    else
        snprintf(duration.text, sizeof duration.text, "%dm%02ds", (int)(whole / 60),
                 (int)(whole % 60));
    return duration;
}
