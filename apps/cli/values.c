#include "values.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_CPUS 4096

const char value_out_of_memory[] = "out of memory";

bool text_list_add(text_list *list, const char *text)
{
    const bool full = (list->count & (list->count - 1)) == 0; /* capacities are powers of two */
    if (full) {
        const size_t capacity = list->count ? 2 * (size_t)list->count : 1;
        const char **items = realloc(list->items, capacity * sizeof *items);
        if (!items) return false;
        list->items = items;
    }
    list->items[list->count++] = text;
    return true;
}

const char *parse_switch(const char *text, void *field)
{
    (void)text;
    *(bool *)field = true;
    return NULL;
}

const char *parse_ignored(const char *text, void *field)
{
    (void)text;
    (void)field;
    return NULL;
}

const char *parse_text(const char *text, void *field)
{
    *(const char **)field = text;
    return NULL;
}

const char *parse_stop(const char *text, void *field)
{
    if (!*text) return "a stop string cannot be empty";
    return text_list_add(field, text) ? NULL : value_out_of_memory;
}

static const char empty_path[] = "a path cannot be empty";

const char *parse_path(const char *text, void *field)
{
    return *text ? parse_text(text, field) : empty_path;
}

const char *parse_paths(const char *text, void *field)
{
    if (!*text) return empty_path;
    return text_list_add(field, text) ? NULL : value_out_of_memory;
}

const char *parse_optional_count(const char *text, void *field)
{
    optional_count *count = field;
    count->given = take_decimal(&text, UINT32_MAX, &count->value) && !*text;
    return count->given ? NULL : "expected a whole number from 0 to 4294967295";
}

const char *parse_count(const char *text, void *field)
{
    optional_count count = {0};
    const char *problem = parse_optional_count(text, &count);
    *(uint32_t *)field = (uint32_t)count.value;
    return problem;
}

const char *parse_seed(const char *text, void *field)
{
    optional_count *seed = field;
    seed->given = take_decimal(&text, UINT64_MAX, &seed->value) && !*text;
    return seed->given ? NULL : "expected a whole number below 2^64";
}

static bool take_real(const char *text, double most, optional_real *real)
{
    char *end;
    const double value = strtod(text, &end);
    real->given = end != text && !*end && value >= 0 && value <= most;
    if (real->given) real->value = (float)value;
    return real->given;
}

const char *parse_temperature(const char *text, void *field)
{
    return take_real(text, FLT_MAX, field) ? NULL : "expected a number from 0 up, such as 0.7";
}

const char *parse_probability(const char *text, void *field)
{
    return take_real(text, 1, field) ? NULL : "expected a number from 0 to 1, such as 0.9";
}

const char *parse_size(const char *text, void *field)
{
    static const char expected[] = "expected a size such as 800M, 8G or 1.5GiB";
    static const char prefixes[] = "kmgt";
    char *unit;
    double bytes = strtod(text, &unit);
    if (unit == text || unit != text + strspn(text, "0123456789.")) return expected;
    if (*unit == ' ') unit++;
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (prefix) {
        bytes = ldexp(bytes, 10 * (int)(prefix - prefixes + 1));
        unit += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
    }
    if (*unit && strcasecmp(unit, "b")) return expected;
    if (bytes >= 0x1p60) return "that is more than any machine has";
    *(uint64_t *)field = bytes < 1 ? 1 : (uint64_t)bytes;
    return NULL;
}

const char *parse_cpus(const char *text, void *field)
{
    static const char expected[] = "expected CPU numbers below 4096, such as 0-3,8";
    bool chosen[MAX_CPUS] = {0};
    do {
        uint64_t first, last;
        if (!take_decimal(&text, MAX_CPUS - 1, &first)) return expected;
        last = first;
        if (*text == '-') {
            text++;
            if (!take_decimal(&text, MAX_CPUS - 1, &last) || last < first) return expected;
        }
        for (uint64_t cpu = first; cpu <= last; cpu++) chosen[cpu] = true;
        if (*text && *text != ',') return expected;
    } while (*text++);

    cpu_list *cpus = field;
    if (!cpus->items && !(cpus->items = malloc(MAX_CPUS * sizeof *cpus->items)))
        return value_out_of_memory;
    cpus->count = 0;
    for (uint32_t cpu = 0; cpu < MAX_CPUS; cpu++)
        if (chosen[cpu]) cpus->items[cpus->count++] = cpu;
    return NULL;
}

typedef struct {
    const char *name; /* NULL ends a table */
    uint32_t value;
} choice;

static bool choose(const choice *choices, const char *text, uint32_t *value)
{
    for (; choices->name; choices++) {
        if (strcmp(choices->name, text)) continue;
        *value = choices->value;
        return true;
    }
    return false;
}

const char *precision_name(uint32_t precision)
{
    switch (precision) {
    case WEIR_PRECISION_2: return "2";
    case WEIR_PRECISION_3: return "3";
    case WEIR_PRECISION_4: return "4";
    case WEIR_PRECISION_8: return "8";
    case WEIR_PRECISION_EXACT: return "exact";
    default: return "default";
    }
}

const char *parse_experts(const char *text, void *field)
{
    static const choice choices[] = {{"2", WEIR_PRECISION_2},       {"3", WEIR_PRECISION_3},
                                     {"4", WEIR_PRECISION_4},       {"exact", WEIR_PRECISION_EXACT},
                                     {"link", WEIR_PRECISION_LINK}, {0}};
    return choose(choices, text, field) ? NULL : "expected 2, 3, 4, exact or link";
}

const char *parse_trunk(const char *text, void *field)
{
    static const choice choices[] = {
        {"4", WEIR_PRECISION_4}, {"8", WEIR_PRECISION_8}, {"exact", WEIR_PRECISION_EXACT}, {0}};
    return choose(choices, text, field) ? NULL : "expected 4, 8 or exact";
}

const char *parse_kv_bits(const char *text, void *field)
{
    static const choice choices[] = {{"8", 8}, {"16", 16}, {"32", 32}, {0}};
    return choose(choices, text, field) ? NULL : "expected 8, 16 or 32";
}

static const choice efforts[] = {{"off", WEIR_EFFORT_OFF},       {"low", WEIR_EFFORT_LOW},
                                 {"medium", WEIR_EFFORT_MEDIUM}, {"high", WEIR_EFFORT_HIGH},
                                 {"max", WEIR_EFFORT_MAX},       {0}};

const char *parse_effort(const char *text, void *field)
{
    return choose(efforts, text, field) ? NULL : "expected off, low, medium, high or max";
}

const char *effort_name(uint32_t effort)
{
    const choice *each = efforts;
    while (each[1].name && each->value != effort) each++;
    return each->name;
}
