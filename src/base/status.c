#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void mask_control_characters(char *text)
{
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) c[0] = c[1] = '?'; /* U+0080..U+009F */
        if (*c < 0x20 || *c == 0x7f) *c = '?';
    }
}

void weir_error_set(weir_error *err, weir_status status, const char *format, ...)
{
    if (!err) return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    mask_control_characters(err->message);
    err->status = status;
}

void weir_error_prefix(weir_error *err, const char *format, ...)
{
    if (!err) return;
    const weir_error cause = *err;
    char prefix[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(prefix, sizeof prefix, format, args);
    va_end(args);
    weir_error_set(err, cause.status, "%s: %s", prefix, cause.message);
}

void weir_error_reword(weir_error *err, const char *const pairs[][2], size_t n_pairs)
{
    for (size_t i = 0; i < n_pairs; i++) {
        const weir_error old = *err;
        const char *at = strstr(old.message, pairs[i][0]);
        if (at)
            weir_error_set(err, old.status, "%.*s%s%s", (int)(at - old.message), old.message,
                           pairs[i][1], at + strlen(pairs[i][0]));
    }
}

void weir_notice(const weir_log *log, const char *format, ...)
{
    if (!log || !log->write) return;
    char notice[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(notice, sizeof notice, format, args);
    va_end(args);
    mask_control_characters(notice);
    log->write(log->user, notice);
}

weir_status weir_report(const weir_progress *progress, uint64_t done, uint64_t total,
                        weir_error *err)
{
    if (progress && progress->report && progress->report(progress->user, done, total))
        return weir_fail(err, WEIR_E_CANCELLED, "cancelled");
    return WEIR_OK;
}

weir_size_text weir_size(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    while (unit < 3 && bytes >> (10 * unit + 20)) unit++;
    const int shift = 10 * unit + 10;
    const uint64_t mask = (UINT64_C(1) << shift) - 1;
    const unsigned long long tenths =
        (bytes >> shift) * 10 + (((bytes & mask) * 10 + mask) >> shift);
    weir_size_text size;
    snprintf(size.text, sizeof size.text, "%llu.%llu %s", tenths / 10, tenths % 10, units[unit]);
    return size;
}
