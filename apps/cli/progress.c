#include "progress.h"

#include <math.h>

#include "common/clock.h"
#include "common/interrupt.h"
#include "common/messages.h"
#include "common/terminal.h"

#define BAR_WIDTH 16
#define REDRAW_SECONDS 0.25
#define FIRST_LINE_SECONDS 2.0
#define MAX_LINE_SECONDS 60.0

static size_text format_amount(const progress_bar *bar, double amount, int decimals)
{
    if (bar->unit == PROGRESS_BYTES) return format_size(amount);
    size_text tokens;
    snprintf(tokens.text, sizeof tokens.text, "%.*f %s", decimals, amount,
             bar->unit == PROGRESS_TEXTS ? "texts" : "tok");
    return tokens;
}

static void draw(const progress_bar *bar, uint64_t done, uint64_t total, double elapsed)
{
    const double share = done < total ? (double)done / (double)total : 1;
    char pace[80] = "", line[200];
    if (done > bar->first_done && done <= total) {
        const double rate = (double)(done - bar->first_done) / elapsed;
        snprintf(pace, sizeof pace, ", %s/s, %s left", format_amount(bar, rate, 1).text,
                 format_duration((double)(total - done) / rate).text);
    }
    const size_text amount = format_amount(bar, (double)total, 0);
    const int percent = (int)(100 * share), filled = (int)(BAR_WIDTH * share);
    if (!bar->on_terminal) {
        notice("%s: %d%% of %s%s", bar->label, percent, amount.text, pace);
        return;
    }
    snprintf(line, sizeof line, "%s [%.*s%*s] %d%% of %s%s", bar->label, filled, "################",
             BAR_WIDTH - filled, "", percent, amount.text, pace);
    terminal_show_status(line);
}

static int report(void *user, uint64_t done, uint64_t total)
{
    progress_bar *bar = user;
    if (bar->silent) return interrupted();
    const double now = seconds_now();
    done += bar->base;
    if (!bar->started) {
        bar->started = true;
        bar->first_done = done;
        bar->first_time = now;
        bar->next_time = now + (bar->on_terminal ? REDRAW_SECONDS : FIRST_LINE_SECONDS);
    } else if (now >= bar->next_time) {
        const double elapsed = now - bar->first_time;
        draw(bar, done, bar->whole ? bar->whole : total, elapsed);
        bar->next_time =
            now + (bar->on_terminal ? REDRAW_SECONDS : fmin(elapsed, MAX_LINE_SECONDS));
    }
    return interrupted();
}

weir_progress progress_start(progress_bar *bar, const char *label, progress_unit unit,
                             const cli_args *args)
{
    *bar = (progress_bar){
        .label = label, .unit = unit, .silent = args->quiet, .on_terminal = terminal_has_status()};
    interrupt_catch();
    return (weir_progress){.report = report, .user = bar};
}

void progress_end(progress_bar *bar)
{
    bar->silent = true;
    terminal_clear_status();
}
