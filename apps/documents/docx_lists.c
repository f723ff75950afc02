/* A paragraph, or its style, names a `num` and a level. The `num` is an instance of an
 * `abstractNum`, whose count all its instances share, unless one starts a level again. */
#include "documents/docx_lists.h"

#include <string.h>

#include "common/decimal.h"

enum { N_LEVELS = 9, MOST_BASE_STYLES = 16, MOST_START = 1 << 30, MOST_SPELLED = 4000 };

typedef struct {
    const xml_node *node;      /* an abstractNum, or a num that has started levels again */
    uint32_t values[N_LEVELS]; /* the latest at each level */
    bool has_begun[N_LEVELS];
} list_counter;

static uint32_t number_in(const char *text, uint32_t most, uint32_t otherwise)
{
    uint64_t value;
    return text && take_decimal(&text, most, &value) ? (uint32_t)value : otherwise;
}

/* Valid until the next call. NULL without memory. */
static list_counter *counter_of(docx_lists *lists, const xml_node *node)
{
    for (size_t at = lists->counters.length; at; at -= sizeof(list_counter)) {
        list_counter *counter = (void *)(lists->counters.data + at - sizeof *counter);
        if (counter->node == node) return counter;
    }
    bytes_add(&lists->counters, &(list_counter){.node = node}, sizeof(list_counter));
    return lists->counters.failed ? NULL : counter_of(lists, node);
}

static const xml_node *at_level(const xml_node *parent, const char *name, uint32_t level)
{
    return xml_find(parent, name, "ilvl", (char[]){(char)('0' + level), '\0'});
}

static const xml_node *level_of(const xml_node *num, const xml_node *abstract, uint32_t level)
{
    const xml_node *own = xml_child(at_level(num, "lvlOverride", level), "lvl");
    return own ? own : at_level(abstract, "lvl", level);
}

static void add_roman(byte_buffer *text, uint32_t n, bool is_upper)
{
    static const uint32_t values[] = {1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1};
    static const char *const signs[] = {"m",  "cm", "d",  "cd", "c",  "xc", "l",
                                        "xl", "x",  "ix", "v",  "iv", "i"};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        for (; n >= values[i]; n -= values[i])
            for (const char *c = signs[i]; *c; c++)
                bytes_printf(text, "%c", is_upper ? *c - 'a' + 'A' : *c);
}

static void add_number(byte_buffer *text, uint32_t n, const char *format)
{
    const bool can_spell = n && n < MOST_SPELLED, is_upper = *format == 'u';
    if (can_spell && strstr(format, "Roman"))
        add_roman(text, n, is_upper);
    else if (can_spell && strstr(format, "Letter")) /* z, aa, bb */
        for (uint32_t i = 0; i <= (n - 1) / 26; i++)
            bytes_printf(text, "%c", (is_upper ? 'A' : 'a') + (n - 1) % 26);
    else if (strcmp(format, "none"))
        bytes_printf(text, strcmp(format, "decimalZero") ? "%u" : "%02u", n);
}

static const char *format_of(const xml_node *level)
{
    const char *format = xml_setting(level, "numFmt");
    return format ? format : "decimal";
}

/* The nearest setting of `numPr` among the paragraph's properties and those of its styles. */
static const char *inherited(const docx_lists *lists, const xml_node *properties, const char *name)
{
    const char *value = xml_setting(xml_child(properties, "numPr"), name),
               *id = xml_setting(properties, "pStyle");
    for (int i = 0; !value && id && i < MOST_BASE_STYLES; i++) {
        const xml_node *style = xml_find(lists->styles, "style", "styleId", id);
        value = xml_setting(xml_child(xml_child(style, "pPr"), "numPr"), name);
        id = xml_setting(style, "basedOn");
    }
    return value;
}

static const xml_node *abstract_of(const docx_lists *lists, const xml_node *num)
{
    return xml_find(lists->numbering, "abstractNum", "abstractNumId",
                    xml_setting(num, "abstractNumId"));
}

/* NULL without memory. */
static const list_counter *count(docx_lists *lists, const xml_node *num, const xml_node *abstract,
                                 uint32_t level)
{
    const char *restart = xml_setting(at_level(num, "lvlOverride", level), "startOverride");
    list_counter *counter = restart ? counter_of(lists, num) : NULL;
    const bool restarts = counter && !counter->has_begun[level];
    if (restarts) counter->has_begun[level] = true;
    if (!(counter = counter_of(lists, abstract))) return NULL;
    counter->values[level]++;
    for (uint32_t i = 0; i < N_LEVELS; i++) {
        if (i <= level && !counter->has_begun[i])
            counter->values[i] =
                number_in(xml_setting(level_of(num, abstract, i), "start"), MOST_START, 0);
        counter->has_begun[i] = i <= level;
    }
    if (restarts) counter->values[level] = number_in(restart, MOST_START, 0);
    return counter;
}

void docx_lists_label(docx_lists *lists, const xml_node *properties, byte_buffer *text)
{
    const xml_node *num =
        xml_find(lists->numbering, "num", "numId", inherited(lists, properties, "numId"));
    const xml_node *abstract = abstract_of(lists, num);
    const xml_node *style =
        xml_find(lists->styles, "style", "styleId", xml_setting(abstract, "numStyleLink"));
    if (style) { /* which says where the rules are */
        const char *id = inherited(lists, xml_child(style, "pPr"), "numId");
        abstract = abstract_of(lists, xml_find(lists->numbering, "num", "numId", id));
    }
    const uint32_t level = number_in(inherited(lists, properties, "ilvl"), N_LEVELS - 1, 0);
    const xml_node *rule = level_of(num, abstract, level);
    const list_counter *counter = rule ? count(lists, num, abstract, level) : NULL;
    text->failed |= lists->counters.failed;
    const char *pattern = strcmp(format_of(rule), "bullet") ? xml_setting(rule, "lvlText") : "-";
    if (!counter || !pattern || !*pattern) return;
    bytes_printf(text, "%*s", 2 * (int)level, "");
    for (const char *c = pattern; *c; c++) {
        if (*c != '%' || c[1] < '1' || c[1] > '9') {
            bytes_add(text, c, 1);
            continue;
        }
        const uint32_t shown = (uint32_t)(*++c - '1');
        add_number(text, counter->values[shown],
                   xml_child(rule, "isLgl") ? "decimal"
                                            : format_of(level_of(num, abstract, shown)));
    }
    bytes_add(text, " ", 1);
}

void docx_lists_free(docx_lists *lists)
{
    xml_free(lists->numbering);
    xml_free(lists->styles);
    bytes_free(&lists->counters);
}
