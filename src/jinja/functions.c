/* Calling a builtin; the global functions, and the tests. */
#include "jinja/builtins.h"

const jinja_builtin *weir_jinja_builtin(const jinja_builtin *table, weir_span name)
{
    for (; name.length && table->name; table++)
        if (*table->name == *name.text && weir_span_is(name, table->name)) return table;
    return NULL;
}

static const jinja_value *find_keyword(jinja *j, const jinja_call *call, weir_span name)
{
    return call->keywords.length ? weir_jinja_find(j, call->keywords, jinja_string(name, 0)) : NULL;
}

jinja_value weir_jinja_keyword(jinja *j, const jinja_call *call, const char *name)
{
    const jinja_value *found = find_keyword(j, call, weir_span_of(name));
    return found ? *found : JINJA_NO_VALUE;
}

jinja_value weir_jinja_run(jinja *j, const jinja_builtin *builtin, const jinja_call *call)
{
    jinja_value args[JINJA_MAX_PARAMETERS] = {0};
    jinja_call bound = *call;
    bound.variant = builtin->variant;
    weir_span names = weir_span_of(builtin->parameters), name;
    if (!weir_span_take(&names, "*")) {
        uint32_t n_used = 0;
        bool is_optional = false;
        for (uint32_t i = 0; names.length; i++) {
            is_optional |= weir_span_take(&names, "?");
            weir_span_cut(&names, " ", &name);
            const jinja_value *given =
                i < call->n_args ? &call->args[i] : find_keyword(j, call, name);
            if (!given && !is_optional)
                weir_jinja_fail(j, "%s needs the argument '%.*s'", builtin->name,
                                WEIR_SPAN_QUOTED(name));
            if (given) args[i] = *given;
            n_used += given != NULL;
        }
        if (n_used != call->n_args + call->keywords.length)
            weir_jinja_fail(j, "%s is given an argument that it does not take", builtin->name);
        bound.args = args;
    }
    jinja_enter(j);
    const jinja_value result = builtin->run(j, &bound);
    jinja_leave(j);
    return result;
}

/* ---- Global functions ---- */

static jinja_value make_range(jinja *j, const jinja_call *call)
{
    enum { MOST_ITEMS = 100000 }; /* as in Jinja's sandbox */
    const bool has_start = call->args[1].type != JINJA_ABSENT;
    const int64_t start = has_start ? weir_jinja_whole(j, call->args[0]) : 0;
    const int64_t stop = weir_jinja_whole(j, call->args[has_start]);
    const int64_t step = call->args[2].type ? weir_jinja_whole(j, call->args[2]) : 1;
    if (!step) weir_jinja_fail(j, "a range's step is zero");
    const uint64_t distance = (uint64_t)stop - (uint64_t)start;
    uint64_t n = 0;
    if (step > 0 && stop > start) n = (distance - 1) / (uint64_t)step + 1;
    if (step < 0 && stop < start) n = (-distance - 1) / -(uint64_t)step + 1;
    if (n > MOST_ITEMS)
        weir_jinja_stop(j, WEIR_E_LIMIT, "a range has more than %d items", MOST_ITEMS);
    return (jinja_value){JINJA_RANGE, .length = (uint32_t)n, .integer = start, .step = step};
}

static jinja_value make_dict(jinja *j, const jinja_call *call)
{
    if (call->n_args > 1) weir_jinja_fail(j, "a dict is made from one argument, and keywords");
    jinja_value pairs = call->n_args ? call->args[0] : weir_jinja_list(j, 0);
    if (pairs.type == JINJA_UNDEFINED) weir_jinja_misuse(j, pairs, "fill a dict");
    if (pairs.type == JINJA_DICT) pairs.type = JINJA_ITEMS;
    pairs = weir_jinja_iterate(j, pairs);
    jinja_value dict = weir_jinja_dict(j, (uint64_t)pairs.length + call->keywords.length);
    for (uint32_t i = 0; i < pairs.length; i++) {
        const jinja_value pair = weir_jinja_iterate(j, weir_jinja_item(pairs, i));
        if (pair.length != 2) weir_jinja_fail(j, "a dict is made from pairs");
        weir_jinja_set(j, &dict, weir_jinja_item(pair, 0), weir_jinja_item(pair, 1));
    }
    for (size_t i = 0; i < call->keywords.length; i++)
        weir_jinja_set(j, &dict, call->keywords.items[2 * i], call->keywords.items[2 * i + 1]);
    return dict;
}

static jinja_value make_namespace(jinja *j, const jinja_call *call)
{
    const uint64_t position = j->top;
    jinja_namespace *fields = weir_jinja_allocate(j, 1, sizeof *fields);
    *fields = (jinja_namespace){make_dict(j, call), position};
    return (jinja_value){JINJA_NAMESPACE, .fields = fields};
}

/* Its `self` is a generator of the separator, which counts as read after the first call. */
static jinja_value next_separator(jinja *j, const jinja_call *call)
{
    return weir_jinja_iterate(j, call->self).length ? jinja_word("") : call->self.items[0];
}

static jinja_value make_joiner(jinja *j, const jinja_call *call)
{
    static const jinja_builtin joiner = {.name = "a joiner", next_separator};
    jinja_value separator = weir_jinja_list(j, 1);
    jinja_push(&separator, call->args[0].type ? call->args[0] : jinja_word(", "));
    return weir_jinja_bind(j, &joiner, weir_jinja_generator(j, separator));
}

static jinja_value raise_exception(jinja *j, const jinja_call *call)
{
    const jinja_value message = weir_jinja_to_string(j, call->args[0]);
    weir_jinja_stop(j, WEIR_E_UNSUPPORTED, "%.*s", (int)message.length, message.text);
}

const jinja_builtin weir_jinja_functions[] = {
    {"dict", make_dict, 0, "*"},
    {"joiner", make_joiner, 0, "?sep"},
    {"namespace", make_namespace, 0, "*"},
    {"raise_exception", raise_exception, 0, "message"},
    {"range", make_range, 0, "start ?stop step"},
    {"strftime_now", weir_jinja_format_now, 0, "format"},
    {0},
};

/* ---- Tests ---- */

#define TYPE(name) (1 << JINJA_##name)

/* The variant is a set of types. */
static jinja_value has_type(jinja *j, const jinja_call *call)
{
    (void)j;
    const bool is_large_integer = call->self.type == JINJA_FLOAT && call->self.digits;
    return jinja_bool(call->variant >> (is_large_integer ? JINJA_INT : call->self.type) & 1);
}

static jinja_value is_same(jinja *j, const jinja_call *call)
{
    const jinja_value a = call->self,
                      b = call->args[0].type ? call->args[0] : jinja_bool(call->variant);
    if (a.type != b.type || a.type == JINJA_UNDEFINED) return jinja_bool(false);
    return jinja_bool(a.type <= JINJA_STRING ? weir_jinja_equal(j, a, b)
                                             : a.items == b.items && a.length == b.length);
}

static jinja_value compares(jinja *j, const jinja_call *call)
{
    return weir_jinja_operate(j, (jinja_operator)call->variant, call->self, call->args[0]);
}

static jinja_value leaves_remainder(jinja *j, const jinja_call *call)
{
    const jinja_value divisor = call->args[0].type ? call->args[0] : jinja_int(2);
    const jinja_value rest = weir_jinja_operate(j, JINJA_MODULO, call->self, divisor);
    return jinja_bool(weir_jinja_equal(j, rest, jinja_int(call->variant)));
}

static jinja_value has_case(jinja *j, const jinja_call *call)
{
    const jinja_value s = weir_jinja_to_string(j, call->self);
    const jinja_value test =
        weir_jinja_method(j, s, weir_span_of(call->variant ? "isupper" : "islower"));
    return weir_jinja_run(j, test.builtin, &(jinja_call){.self = s});
}

static jinja_value is_markup(jinja *j, const jinja_call *call)
{
    (void)j;
    return jinja_bool(call->self.is_markup);
}

static jinja_value names_builtin(jinja *j, const jinja_call *call)
{
    (void)j;
    const jinja_builtin *table = call->variant ? weir_jinja_tests : weir_jinja_filters;
    return jinja_bool(call->self.type == JINJA_STRING &&
                      weir_jinja_builtin(table, jinja_span(call->self)));
}

#define SEQUENCES                                                                                  \
    (TYPE(UNDEFINED) | TYPE(STRING) | TYPE(LIST) | TYPE(TUPLE) | TYPE(RANGE) | TYPE(DICT))
#define ITERATORS (TYPE(KEYS) | TYPE(VALUES) | TYPE(ITEMS) | TYPE(GENERATOR) | TYPE(LOOP))

const jinja_builtin weir_jinja_tests[] = {
    {"defined", has_type, ~TYPE(UNDEFINED), NULL},
    {"undefined", has_type, TYPE(UNDEFINED), NULL},
    {"none", has_type, TYPE(NONE), NULL},
    {"boolean", has_type, TYPE(BOOL), NULL},
    {"integer", has_type, TYPE(INT), NULL},
    {"float", has_type, TYPE(FLOAT), NULL},
    {"number", has_type, TYPE(BOOL) | TYPE(INT) | TYPE(FLOAT), NULL},
    {"string", has_type, TYPE(STRING), NULL},
    {"mapping", has_type, TYPE(DICT), NULL},
    {"sequence", has_type, SEQUENCES, NULL},
    {"iterable", has_type, SEQUENCES | ITERATORS, NULL},
    {"callable", has_type, TYPE(UNDEFINED) | TYPE(LOOP) | TYPE(MACRO) | TYPE(FUNCTION), NULL},
    {"true", is_same, true, NULL},
    {"false", is_same, false, NULL},
    {"sameas", is_same, 0, "other"},
    {"even", leaves_remainder, 0, NULL},
    {"odd", leaves_remainder, 1, NULL},
    {"divisibleby", leaves_remainder, 0, "num"},
    {"lower", has_case, 0, NULL},
    {"upper", has_case, 1, NULL},
    {"escaped", is_markup, 0, NULL},
    {"filter", names_builtin, 0, NULL},
    {"test", names_builtin, 1, NULL},
    {"in", compares, JINJA_IN, "seq"},
    {"==", compares, JINJA_EQUAL, "b"},
    {"eq", compares, JINJA_EQUAL, "b"},
    {"equalto", compares, JINJA_EQUAL, "b"},
    {"!=", compares, JINJA_UNEQUAL, "b"},
    {"ne", compares, JINJA_UNEQUAL, "b"},
    {"<", compares, JINJA_LESS, "b"},
    {"lt", compares, JINJA_LESS, "b"},
    {"lessthan", compares, JINJA_LESS, "b"},
    {"<=", compares, JINJA_AT_MOST, "b"},
    {"le", compares, JINJA_AT_MOST, "b"},
    {">", compares, JINJA_GREATER, "b"},
    {"gt", compares, JINJA_GREATER, "b"},
    {"greaterthan", compares, JINJA_GREATER, "b"},
    {">=", compares, JINJA_AT_LEAST, "b"},
    {"ge", compares, JINJA_AT_LEAST, "b"},
    {0},
};
