/* The values of a template, and what Python does with them. They are passed by value and share
 * their contents. Every function that takes the machine may fail, and then does not return. */
#ifndef WEIR_JINJA_VALUE_H
#define WEIR_JINJA_VALUE_H

#include "jinja/machine.h"

typedef enum {
    JINJA_ABSENT, /* an argument that was not given; the end of a list's memory */
    JINJA_SPARE,  /* room after a list, into which a longer one may grow */
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOL,
    JINJA_INT,
    JINJA_FLOAT,
    JINJA_STRING,
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_RANGE,
    JINJA_DICT,
    JINJA_KEYS, /* these three are views of a dict */
    JINJA_VALUES,
    JINJA_ITEMS,
    JINJA_GENERATOR, /* what `map` and its like give: always true, and used up by reading */
    JINJA_NAMESPACE,
    JINJA_LOOP,
    JINJA_MACRO,
    JINJA_FUNCTION,
} jinja_type;

/* A caller's origins lie between the first two. The last two follow an array of origins, as
 * JINJA_ABSENT and JINJA_SPARE follow one of items. */
enum { JINJA_ORIGIN_CLOCK = 1, JINJA_ORIGIN_END = 0xfe, JINJA_ORIGIN_SPARE = 0xff };

typedef struct jinja_value jinja_value;
typedef struct jinja_namespace jinja_namespace;
typedef struct jinja_loop jinja_loop;
typedef struct jinja_node jinja_node;
typedef struct jinja_scope jinja_scope;
typedef struct jinja_builtin jinja_builtin;

struct jinja_value {
    uint8_t type;    /* a jinja_type */
    uint8_t origin;  /* of every byte of a string without `origins`, or of a scalar's text */
    bool is_markup;  /* a string marked `safe`: text that is added to it is escaped as HTML */
    uint32_t length; /* bytes, items or pairs */
    union {
        int64_t integer; /* also a bool, and a range's start */
        double real;
        const char *text;   /* also the name of what is undefined */
        jinja_value *items; /* a dict's are key, value, key, value */
        jinja_namespace *fields;
        jinja_loop *loop;
        const jinja_node *macro;
        const jinja_builtin *builtin;
    };
    union {
        uint8_t *origins;   /* [length], or NULL */
        const char *digits; /* [length] of a float that stands for an integer of over 64 bits */
        int64_t step;
        uint32_t *index;  /* a larger dict's hash table: the mask, then pairs counted from 1 */
        uint32_t *n_read; /* of a generator */
        jinja_scope *scope;
        const jinja_value *self; /* of a method */
    };
};

struct jinja_namespace {
    jinja_value dict;
    uint64_t position; /* on the heap */
};

#define JINJA_NO_VALUE ((jinja_value){.type = JINJA_ABSENT})
#define JINJA_NONE_VALUE ((jinja_value){.type = JINJA_NONE})

static inline jinja_value jinja_bool(bool truth)
{
    return (jinja_value){.type = JINJA_BOOL, .integer = truth};
}
static inline jinja_value jinja_int(int64_t integer)
{
    return (jinja_value){.type = JINJA_INT, .integer = integer};
}
static inline jinja_value jinja_float(double real)
{
    return (jinja_value){.type = JINJA_FLOAT, .real = real};
}
/* Borrows the text, of under 4 GiB. */
static inline jinja_value jinja_string(weir_span text, uint8_t origin)
{
    return (jinja_value){JINJA_STRING, origin, .length = (uint32_t)text.length, .text = text.text};
}
static inline jinja_value jinja_word(const char *text)
{
    return jinja_string(weir_span_of(text), 0);
}
static inline jinja_value jinja_undefined(weir_span name)
{
    return (jinja_value){JINJA_UNDEFINED, .length = (uint32_t)name.length, .text = name.text};
}

static inline weir_span jinja_span(jinja_value s) { return (weir_span){s.text, s.length}; }
static inline uint8_t jinja_origin_at(jinja_value s, size_t at)
{
    return s.origins ? s.origins[at] : s.origin;
}
/* By bytes. */
static inline jinja_value jinja_substring(jinja_value s, size_t from, size_t to)
{
    s.text += from;
    if (s.origins) s.origins += from;
    s.length = (uint32_t)(to - from);
    return s;
}

static inline bool jinja_is_whole(jinja_value v)
{
    return v.type == JINJA_BOOL || v.type == JINJA_INT;
}
static inline bool jinja_is_number(jinja_value v)
{
    return jinja_is_whole(v) || v.type == JINJA_FLOAT;
}
static inline bool jinja_is_array(jinja_value v)
{
    return v.type == JINJA_LIST || v.type == JINJA_TUPLE;
}
/* An optional argument that is neither left out nor none. */
static inline bool jinja_is_given(jinja_value v)
{
    return v.type != JINJA_ABSENT && v.type != JINJA_NONE;
}
static inline double jinja_real(jinja_value number)
{
    return number.type == JINJA_FLOAT ? number.real : (double)number.integer;
}

/* ---- value.c ---- */

/* Fails, saying that `v` is undefined or that its type cannot do `what`, such as "be added". */
_Noreturn void weir_jinja_misuse(jinja *j, jinja_value v, const char *what);
const char *weir_jinja_type_name(jinja_value v);
/* These two fail unless it is one. */
int64_t weir_jinja_whole(jinja *j, jinja_value v);
jinja_value weir_jinja_text(jinja *j, jinja_value v);

/* Both are empty, and have room for `capacity`. */
jinja_value weir_jinja_list(jinja *j, uint64_t capacity);
jinja_value weir_jinja_dict(jinja *j, uint64_t capacity);
static inline void jinja_push(jinja_value *list, jinja_value item)
{
    list->items[list->length++] = item;
}
void weir_jinja_set(jinja *j, jinja_value *dict, jinja_value key, jinja_value value);
/* NULL if the dict has no such key. */
jinja_value *weir_jinja_find(jinja *j, jinja_value dict, jinja_value key);
/* A copy with room for `more`. */
jinja_value weir_jinja_copy_dict(jinja *j, jinja_value dict, uint64_t more);
void weir_jinja_check_key(jinja *j, jinja_value key);

jinja_value weir_jinja_from_json(jinja *j, const weir_json *json, uint8_t origin);

bool weir_jinja_is_true(jinja_value v);
bool weir_jinja_equal(jinja *j, jinja_value a, jinja_value b);
/* Negative, 0 or positive; JINJA_UNORDERED with a NaN. */
enum { JINJA_UNORDERED = 2 };
int weir_jinja_compare(jinja *j, jinja_value a, jinja_value b);

bool weir_jinja_is_iterable(jinja_value v);
uint32_t weir_jinja_length(jinja *j, jinja_value v);
/* What a loop over `v` would visit: something with a `length` that weir_jinja_item can index. */
jinja_value weir_jinja_iterate(jinja *j, jinja_value v);
jinja_value weir_jinja_item(jinja_value sequence, uint32_t i);
/* The same as a new list. */
jinja_value weir_jinja_to_list(jinja *j, jinja_value v);
jinja_value weir_jinja_generator(jinja *j, jinja_value list);

/* ---- print.c: strings are built at the end of the output, and then taken off it ---- */

void weir_jinja_put(jinja *j, weir_span text, uint8_t origin);
void weir_jinja_put_word(jinja *j, const char *text);
void weir_jinja_put_repeated(jinja *j, jinja_value string, int64_t count);
/* As str() and repr(). */
void weir_jinja_print(jinja *j, jinja_value v);
void weir_jinja_print_repr(jinja *j, jinja_value v);

typedef struct {
    bool is_ascii, sorts_keys;
    jinja_value indent; /* a string; absent for one line */
    jinja_value comma, colon;
} jinja_json_style;
void weir_jinja_print_json(jinja *j, jinja_value v, const jinja_json_style *style);

/* All that was put since the output had the length `start`. */
jinja_value weir_jinja_take(jinja *j, size_t start);
jinja_value weir_jinja_to_string(jinja *j, jinja_value v);
/* Markup that shows `v` in HTML. */
jinja_value weir_jinja_escape(jinja *j, jinja_value v);
jinja_value weir_jinja_concatenate(jinja *j, jinja_value a, jinja_value b);

/* ---- operators.c ---- */

typedef enum {
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_MODULO,
    JINJA_POWER,
    JINJA_JOIN, /* ~ */
    JINJA_EQUAL,
    JINJA_UNEQUAL,
    JINJA_LESS,
    JINJA_AT_MOST,
    JINJA_GREATER,
    JINJA_AT_LEAST,
    JINJA_IN,
    JINJA_NOT_IN,
} jinja_operator;

jinja_value weir_jinja_operate(jinja *j, jinja_operator op, jinja_value a, jinja_value b);
/* v.name prefers a method to an item, and v[key] an item. */
jinja_value weir_jinja_attribute(jinja *j, jinja_value v, jinja_value name);
jinja_value weir_jinja_subscript(jinja *j, jinja_value v, jinja_value key);
/* `bounds` are start, stop and step. */
jinja_value weir_jinja_slice(jinja *j, jinja_value v, const jinja_value bounds[3]);
/* Orders a list of `items` stably by a list of their `keys`. */
jinja_value weir_jinja_sort(jinja *j, jinja_value items, jinja_value keys, bool descending);

/* ---- lexer.c ---- */

/* Takes a number without a sign, or gives absent. Base 0 is 10, unless a prefix says otherwise. */
jinja_value weir_jinja_read_number(jinja *j, weir_span *text, int base);

/* ---- characters.c: a character is a byte and the continuation bytes after it ---- */

/* The offset after the character at `at`. `code` may be NULL. */
size_t weir_jinja_next(jinja_value s, size_t at, uint32_t *code);
size_t weir_jinja_previous(jinja_value s, size_t at);
/* The offset of character `n`, or the length. */
size_t weir_jinja_offset(jinja *j, jinja_value s, uint64_t n);
/* The offset of the first `part` from `at` on, or SIZE_MAX. */
size_t weir_jinja_search(jinja *j, jinja_value s, size_t at, jinja_value part);

enum { JINJA_LEFT = 1, JINJA_RIGHT = 2, JINJA_BOTH = 3 };
/* Strips blanks, unless `characters` are given. */
jinja_value weir_jinja_strip(jinja *j, jinja_value s, jinja_value characters, int sides);

typedef enum {
    JINJA_LOWER,
    JINJA_UPPER,
    JINJA_CAPITALIZED,
    JINJA_TITLE,       /* the method: a word starts after anything but a letter */
    JINJA_TITLE_WORDS, /* the filter: after a blank, a hyphen or an opening bracket */
} jinja_case;
jinja_value weir_jinja_recase(jinja *j, jinja_value s, jinja_case to);

#endif
