#include "cluster.h"

#include <string.h>

#include "common/messages.h"
#include "values.h"

#define USUAL_GIGABITS 10
#define USUAL_MICROSECONDS 100

static const char *parse_share(const char *text, void *field)
{
    uint64_t rank, n_ranks;
    if (!take_decimal(&text, WEIR_MAX_RANKS, &rank) || *text++ != '/' ||
        !take_decimal(&text, WEIR_MAX_RANKS, &n_ranks) || *text || n_ranks < 2 || rank >= n_ranks)
        return "expected I/N, with N from 2 to 64 and I from 0 to N - 1, such as 0/4";
    *(share_choice *)field = (share_choice){(uint32_t)rank, (uint32_t)n_ranks};
    return NULL;
}

static const char *parse_slicing(const char *text, void *field)
{
    static const char *const names[] = {
        [WEIR_SLICE_AUTO] = "auto", [WEIR_SLICE_NONE] = "off", [WEIR_SLICE_ALL] = "all"};
    for (uint32_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(text, names[i]) != 0) continue;
        *(uint32_t *)field = i;
        return NULL;
    }
    return "expected auto, off or all";
}

static const char *parse_gigabits(const char *text, void *field)
{
    const optional_real *rate = field;
    return parse_temperature(text, field) || rate->value <= 0
               ? "expected gigabits a second, such as 2.5"
               : NULL;
}

const cli_flag share_flags[] = {
    {"--share", "I/N", parse_share, ARG(share), "keep only what rank I of N needs, from 0"},
    {0},
};

const cli_flag slicing_flags[] = {
    {"--slice-trunk", "auto|off|all", parse_slicing, ARG(trunk_slicing),
     "slice the trunk over the ranks too (auto: where it pays)"},
    {0},
};

const cli_flag link_flags[] = {
    {"--ranks", "N", parse_count, ARG(link.n_ranks), "plan for N machines like this one"},
    {"--link-rate", "GBIT", parse_gigabits, ARG(link.gigabits),
     "their link's gigabits a second (10)"},
    {"--link-delay", "US", parse_optional_count, ARG(link.microseconds),
     "its round trip in microseconds (100)"},
    {0},
};

weir_status planned_cluster(const cli_args *args, weir_cluster *cluster, weir_error *err)
{
    const optional_real rate = args->link.gigabits;
    const optional_count delay = args->link.microseconds;
    *cluster = (weir_cluster){
        .size = sizeof *cluster,
        .n_ranks = args->link.n_ranks > 1 ? args->link.n_ranks : 0,
        .trunk_slicing = args->trunk_slicing,
        .link_bytes_per_second = (rate.given ? rate.value : USUAL_GIGABITS) * 1e9 / 8,
        .round_trip_seconds = (double)(delay.given ? delay.value : USUAL_MICROSECONDS) / 1e6};
    if (!args->link.n_ranks && (rate.given || delay.given || args->trunk_slicing))
        return fail_usage(err, "--link-rate, --link-delay and --slice-trunk go with --ranks");
    return WEIR_OK;
}

void show_cluster_plan(results *out, const weir_plan *plan)
{
    if (!plan->n_ranks) return;
    result_count(out, "ranks", "Ranks", plan->n_ranks);
    result_count(out, "rank", "  the figures are those of rank", plan->rank);
    result_bytes(out, "sliced_trunk_bytes", "  trunk sliced over them", plan->sliced_trunk_bytes);
}
