/* Constraints on raw text: what they take, what they refuse, and their masks. test_schemas.py holds
 * their replies against a validator. */
#include <stdlib.h>

#include "constraint/walks.h"
#include "support/fault_alloc.h"
#include "support/unit.h"

#define J(...) #__VA_ARGS__

static weir_tokenizer toy;

static weir_status make(const char *schema, bool strict, weir_constraint **c, weir_error *err)
{
    const weir_constraint_options options = {
        .size = sizeof options, .strict = strict, .schema = schema};
    return weir_constraint_new(&toy, NULL, &options, c, err);
}

static weir_constraint *constraint_of(const char *schema)
{
    weir_constraint *c;
    assert_succeeds(make(schema, true, &c, &err));
    return c;
}

static bool takes_start(weir_constraint *c, const char *text)
{
    for (; *text; text++)
        if (weir_constraint_push(c, (unsigned char)*text, NULL)) return false;
    return true;
}

static bool takes(const char *schema, const char *text)
{
    weir_constraint *c = constraint_of(schema);
    const bool taken = takes_start(c, text) && !weir_constraint_push(c, toy.stop_ids[0], NULL);
    weir_constraint_free(c);
    return taken;
}

/* clang-format off */
static const struct {
    const char *schema, *good, *bad; /* texts end in ~ */
} cases[] = {
    {"true", "null~-1.5e-07~\"\"~[1, {\"a\":[]}]~{\n  \"a\": 1\n}~12345678901234567~",
     "~nul~01~1.~+1~-0~[1,]~{\"a\":1,\"a\":2}~{\"a\":1,\"\\u0061\":2}~[  1]~1e999~ 1~1 ~"},
    {J({"type": "string", "minLength": 2, "maxLength": 2}),
     "\"ab\"~\"水😀\"~\"\\ud83d\\uDE00\\n\"~\"\\u0000\\/\"~",
     "\"a\"~\"abc\"~\"😀\"~\"\\ud83d\\ude00\"~\"a\\ud83d\"~\"a\\ude00\"~\"a\n\"~\"a\\x\"~"
     "\"a\xed\xa0\x80\"~\"a\xc0\x80\"~\"a\xe6\xb0\"~\"a\xf4\x90\x80\x80\"~"},
    {J({"type": "integer", "exclusiveMinimum": -3, "maximum": 120.5}), "-2~0~13~120~",
     "-3~121~1.0~1e1~-0~00~"},
    {J({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.1}),
     "0.05~0.0999999999999999~0.01e-5~0.00000001~", "0~0.0~0.1~0.10~0.099999999999999999~0.01e1~"},
    {J({"type": "number", "minimum": 5, "exclusiveMinimum": true, "maximum": 1e3}),
     "5.01~6~1e3~1000.0~5E+02~", "5~5.0~1e4~1000.1~"},
    {J({"type": "integer", "minimum": 9007199254740993, "maximum": 9007199254740993}),
     "9007199254740993~", "9007199254740992~"},
    {J({"enum": [1, 10, "a\"b", null, [1, {"k": true}], "long"], "maxLength": 3}),
     "1~10~\"a\\\"b\"~null~[1, {\"k\": true}]~", "100~\"long\"~[1]~[1,{}]~[1,{\"k\":false}]~"},
    {J({"const": null}), "null~", "0~"},
    {J({"properties": {"a": {"const": 1}, "o": {}, "b": {"const": 2}}, "required": ["b", "a"]}),
     "{\"a\":1,\"b\":2}~{\"o\":0,\"a\":1,\"b\":2}~{\"a\":1,\"b\":2,\"o\":0}~",
     "{\"b\":2,\"a\":1}~{\"a\":1}~{\"o\":0,\"a\":1,\"o\":0,\"b\":2}~{\"a\":1,\"b\":2,\"x\":0}~"},
    {J({"properties": {"a": {"type": "null"}, "no": false}, "maxProperties": 2,
        "additionalProperties": {"type": "integer"}}),
     "{}~{\"ab\":1,\"a\":null}~{\"n\":1,\"not\":2}~", "{\"a\":1}~{\"no\":1}~{\"x\":1,\"y\":1,\"z\":1}~"},
    {J({"prefixItems": [{"type": "string"}], "items": {"type": "null"}, "minItems": 1,
        "maxItems": 2}), "[\"\"]~[\"\",null]~", "[]~[null]~[\"\",null,null]~"},
    {J({"type": "array", "items": [{"const": 1}], "additionalItems": false}), "[]~[1]~", "[1,1]~"},
    {J({"$defs": {"a/b": {"anyOf": [{"type": "null"},
        {"type": "array", "items": {"$ref": "#/$defs/a~1b"}}]}}, "$ref": "#/%24defs/a~1b"}),
     "null~[[],[null,[]]]~", "[1]~[[~"},
    {J({"type": "integer", "allOf": [{"minimum": 3}], "anyOf": [{"maximum": 4}, {"minimum": 9}]}),
     "3~4~9~", "2~5~3.5~"},
    {J({"anyOf": [{"type": "string", "maxLength": 1}, {"const": "hello world"},
        {"type": "string", "minLength": 4, "maxLength": 5}]}),
     "\"a\"~\"hello\"~\"hello world\"~", "\"ab\"~\"hello w\"~"},
    {J({"oneOf": [{"type": "object", "properties": {"k": {"const": 1}}, "required": ["k"]},
        {"type": "object", "properties": {"k": {"enum": [2, 3]}}}, {"type": "null"}]}),
     "{\"k\":1}~{}~null~", "{\"k\":4}~"},
    {J({"pattern": "^[a-eé水\"\n]{2,6}$", "maxLength": 3}), "\"ab\"~\"é水\\n\"~\"\\u00e9\\\"\"~",
     "\"a\"~\"abcd\"~\"ax\"~\"a\n\"~"},
    {J({"pattern": "^(a|b-)(?!b).{0,8}\\1$"}), "\"ahelloa\"~\"b-ab-\"~", "\"ab-\"~"},
    {J({"type": "integer", "multipleOf": 12, "minimum": -24, "exclusiveMaximum": 120}),
     "-24~0~108~", "-36~1~10~120~-0~"},
    {J({"multipleOf": 0.25, "maximum": 1, "minimum": 0}), "0~0.5~0.75~1.0~", "0.3~0.125~1.25~"},
    {J({"uniqueItems": true, "items": {"enum": ["a", "ab", 1, {"a": 1, "b": 2}]}}),
     "[]~[\"ab\", \"a\", 1]~", "[\"a\",\"a\"]~[1,1]~[{\"a\":1,\"b\":2},{\"b\":2,\"a\":1}]~"},
    {J({"uniqueItems": true, "maxItems": 2}), "[1,1.5]~[\"a\",\"ab\"]~[[],{}]~",
     "[1,1.0]~[\"a\",\"\\u0061\"]~[{\"a\":1,\"b\":2},{\"b\":2,\"a\":1}]~[[1],[ 1]]~"},
    {J({"properties": {"a": {"maximum": 1}}, "additionalProperties": false,
        "patternProperties": {"^ab?$": {"type": "integer"}, "^x$": {"const": null}}}),
     "{\"x\":null,\"ab\":2,\"a\":1}~", "{\"a\":2}~{\"a\":0.5}~{\"b\":1}~{\"x\":null,\"x\":null}~"},
    {J({"id": "urn:top", "items": {"$ref": "#n"}, "definitions": {"n": {"id": "#n", "enum": [1]}}}),
     "[1]~", "[2]~"},
    {J({"type": "object", "allOf": [{"properties": {"a": {"type": "boolean"}}}],
        "if": {"required": ["a"]}, "then": {"properties": {"b": {"const": 1}}, "required": ["b"]},
        "unevaluatedProperties": false}),
     "{}~{\"a\":true,\"b\":1}~", "{\"a\":true}~{\"b\":1}~{\"c\":1}~"},
};
/* clang-format on */

static void assert_texts(const char *schema, const char *texts, bool wanted)
{
    for (weir_span rest = weir_span_of(texts), one; weir_span_cut(&rest, "~", &one);) {
        char text[200];
        snprintf(text, sizeof text, "%.*s", (int)one.length, one.text);
        if (takes(schema, text) != wanted)
            fail_msg("%s %s %s", schema, wanted ? "refuses" : "takes", text);
    }
}

static void texts_fit_or_not(void **state)
{
    (void)state;
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        assert_texts(cases[i].schema, cases[i].good, true);
        assert_texts(cases[i].schema, cases[i].bad, false);
    }
}

/* Returns whether it ended. */
static bool walk(weir_constraint *c, uint64_t *random, int n_steps, weir_buffer *text)
{
    for (int step = 0; step < n_steps; step++) {
        int32_t ids[TOY_VOCAB];
        const size_t n = allowed_tokens(c, ids);
        const int32_t id = ids[n - 1 - random_below(random, step % 2 ? n : WEIR_MIN(n, 60))];
        if (weir_constraint_is_end(c, id)) return true;
        assert_succeeds(weir_constraint_push(c, id, &err));
        const weir_span bytes = weir_vocab_bytes(&toy.encoding.vocab, id);
        weir_buffer_append(text, bytes.text, bytes.length);
    }
    return false;
}

static void masks_are_exact_and_never_empty(void **state)
{
    (void)state;
    uint64_t random = 1;
    int n_ended = 0;
    for (size_t i = 0; i < 20 * WEIR_COUNT(cases); i++) {
        weir_constraint *c = constraint_of(cases[i % WEIR_COUNT(cases)].schema);
        weir_buffer text = {0};
        if (walk(c, &random, 60, &text)) {
            weir_json_free(parse_or_fail(weir_span_of_buffer(&text)));
            n_ended++;
        }
        weir_buffer_free(&text);
        weir_constraint_free(c);
    }
    assert_true(n_ended > 200);
}

static double random_bound(uint64_t *random)
{
    static const int spreads[] = {2, 6, 40, 600};
    const int spread = spreads[random_below(random, 4)];
    char text[64];
    snprintf(text, sizeof text, "%.*fe%d", (int)random_below(random, random_below(random, 18) + 1),
             20 * weir_random_unit(random) - 10, (int)random_below(random, spread) - spread / 2);
    return strtod(text, NULL);
}

static bool is_within(double x, const double bounds[2], uint32_t open)
{
    return (open & 1 ? x > bounds[0] : x >= bounds[0]) &&
           (open & 2 ? x < bounds[1] : x <= bounds[1]);
}

/* Each character is drawn from those that the constraint takes, so a dead end would show. */
static void write_number(weir_constraint *c, uint64_t *random, char text[400])
{
    static const char characters[] = "0123456789-+.e";
    for (size_t length = 0;; text[++length] = 0) {
        int32_t ids[sizeof characters];
        size_t n = 0;
        for (size_t i = 0; i < sizeof characters; i++) {
            ids[n] = characters[i] ? characters[i] : toy.stop_ids[0];
            n += !weir_constraint_try(c, ids[n], NULL);
            weir_constraint_rewind(c);
        }
        if (!n || length > 350) fail_msg("no way on from %s", text);
        const uint32_t lean = random_below(random, 4); /* towards the edges of the range */
        const int32_t id = ids[lean == 0 ? 0 : lean == 1 ? n - 1 : random_below(random, n)];
        if (id == toy.stop_ids[0]) return;
        assert_succeeds(weir_constraint_push(c, text[length] = (char)id, &err));
    }
}

static void numbers_stay_in_range_and_none_is_lost(void **state)
{
    (void)state;
    uint64_t random = 2;
    int n_written = 0, n_taken = 0;
    for (int round = 0; round < 4000; round++) {
        double bounds[2] = {random_bound(&random), random_bound(&random)};
        if (round % 3 == 0) bounds[1] = bounds[0] + fabs(bounds[0]) * pow(0.1, round % 17);
        if (bounds[0] > bounds[1]) continue;
        const uint32_t open = random_below(&random, 4), whole = random_below(&random, 3) == 0;
        char schema[200], text[400] = "";
        snprintf(schema, sizeof schema, "{\"type\":\"%s\",\"%sinimum\":%.16e,\"%saximum\":%.16e}",
                 whole ? "integer" : "number", open & 1 ? "exclusiveM" : "m", bounds[0],
                 open & 2 ? "exclusiveM" : "m", bounds[1]);
        weir_constraint *c;
        const bool satisfiable = !make(schema, true, &c, NULL);
        if (satisfiable) write_number(c, &random, text);
        weir_constraint_free(c);
        const double x = strtod(text, NULL); /* exact, unless it is a large integer */
        if (satisfiable &&
            !is_within(x, bounds, fabs(x) < 0x1p53 || strpbrk(text, ".e") ? open : 0))
            fail_msg("%s gave %s", schema, text);
        n_written += satisfiable;

        const double near = bounds[round & 1];
        if (fabs(near) < 1e-4 || fabs(near) > 1e9) continue;
        snprintf(text, sizeof text, "%.*f", whole ? 0 : round % 6, near);
        if (text[0] == '-' && strtod(text, NULL) == 0) continue;
        const bool valid = is_within(strtod(text, NULL), bounds, open);
        if (valid != (satisfiable && takes(schema, text))) fail_msg("%s and %s", schema, text);
        n_taken += valid;
    }
    assert_true(n_written > 1500 && n_taken > 300);
}

static void assert_refused(const char *schema, bool strict, weir_status status, const char *words)
{
    weir_constraint *c;
    weir_error err = {0};
    assert_error(make(schema, strict, &c, &err), &err, status, words);
    assert_null(c);
}

static void keywords_that_are_not_enforced_are_refused_only_if_strict(void **state)
{
    (void)state;
    /* clang-format off */
    static const char *const schemas[][2] = {
        {J({"items": {"pattern": "(a"}}), "\"pattern\" has a ( that is not closed"},
        {J({"patternProperties": {"*": {}}}), "\"patternProperties\" repeats nothing"},
        {J({"$ref": "#/$defs/a", "$defs": {"a": {"$dynamicRef": "#b"}}}), "\"$dynamicRef\""},
        {J({"$ref": "other.json"}), "\"$ref\""},
    };
    weir_constraint_free(constraint_of(J({"title": "t", "description": "d", "default": {"not": 1},
        "x-mine": 1, "id": "a", "javaType": 1, "format": "color", "minimum": null,
        "uniqueItems": false, "properties": {"pattern": {}}})));
    /* clang-format on */
    for (size_t i = 0; i < WEIR_COUNT(schemas); i++) {
        weir_constraint *c;
        assert_refused(schemas[i][0], true, WEIR_E_UNSUPPORTED, schemas[i][1]);
        assert_succeeds(make(schemas[i][0], false, &c, &err));
        weir_constraint_free(c);
    }
}

static void bad_schemas_are_refused(void **state)
{
    (void)state;
    /* clang-format off */
    static const char *const schemas[][2] = {
        {"{", "the schema"},
        {"[]", "must be a JSON object"},
        {J({"type": "text"}), "\"type\" must be"},
        {J({"minLength": -1}), "\"minLength\" must be"},
        {J({"properties": {"a": 1}}), "\"properties\" must"},
        {J({"$ref": "#/$defs/gone"}), "#/$defs/gone"},
        {J({"anyOf": [{"type": "null"}, {"$ref": "#"}]}), "leads back to itself"},
        {"false", "no value"},
        {J({"enum": []}), "no value"},
        {J({"type": "string", "const": 1}), "no value"},
        {J({"type": "integer", "minimum": 1.2, "maximum": 1.8}), "no value"},
        {J({"type": "array", "minItems": 3, "maxItems": 2}), "no value"},
        {J({"type": "object", "required": ["a"], "additionalProperties": false}), "no value"},
        {J({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}), "no value"},
    };
    /* clang-format on */
    for (size_t i = 0; i < WEIR_COUNT(schemas); i++)
        assert_refused(schemas[i][0], false, WEIR_E_ARGUMENT, schemas[i][1]);
}

/* `item` has a %d. */
static void assert_too_much(const char *start, const char *item, int n, const char *end,
                            const char *words)
{
    weir_buffer schema = {0};
    weir_buffer_append_text(&schema, start);
    for (int i = 0; i < n; i++) weir_buffer_printf(&schema, item, i);
    weir_buffer_append_text(&schema, end);
    assert_refused(schema.data, true, WEIR_E_LIMIT, words);
    weir_buffer_free(&schema);
}

static void limits_are_named(void **state)
{
    (void)state;
    assert_too_much("{\"enum\":[", "%d,", 200000, "0]}", "1 MiB");
    assert_too_much("{\"anyOf\":[", "{\"minLength\":%d},", 300, "{}]}", "256 branches");
    assert_too_much("{\"pattern\":\"", "(a{999}){99%d}", 1, "\"}", "too large to follow");
    assert_too_much("{\"allOf\":[", "{\"minLength\":%d},", 70, "{}]}", "64 schemas");
    assert_too_much("{\"type\":\"null\",\"allOf\":[", "{\"anyOf\":[{},{\"const\":%d},{}]},", 18,
                    "{\"const\":\"\"}]}", "too many ways");
}

static void nesting_stops_where_it_can_still_be_closed(void **state)
{
    (void)state;
    weir_constraint *c = constraint_of(J({
        "anyOf" :
            [ {"const" : [[0]]}, {"type" : "array", "minItems" : 1, "items" : {"$ref" : "#"}} ]
    }));
    int depth = 0;
    while (takes_start(c, "[")) depth++;
    assert_int_equal(depth, WEIR_MAX_NESTING);
    assert_true(takes_start(c, "0"));
    while (takes_start(c, "]")) depth--;
    assert_int_equal(depth, 0);
    weir_constraint_free(c);
}

/* Each level doubles the readings. */
static void an_ambiguous_schema_still_has_exact_masks(void **state)
{
    (void)state;
    weir_constraint *c =
        constraint_of("{\"type\":\"array\",\"anyOf\":[{\"items\":{\"$ref\":\"#\"},\"maxItems\":1},"
                      "{\"items\":{\"$ref\":\"#\"},\"maxItems\":2}]}");
    assert_true(takes_start(c, "[[[[[[[[[[[[[[[["));
    assert_int_equal(c->match.count, c->matcher.most_readings);
    int32_t ids[TOY_VOCAB];
    assert_true(allowed_tokens(c, ids) > 0);
    assert_true(takes_start(c, "]]]]]]]]]]]]]]]]"));
    assert_int_equal(allowed_tokens(c, ids), toy.n_stop_ids);
    weir_constraint_free(c);
}

static void a_long_reply_takes_no_more_memory(void **state)
{
    (void)state;
    weir_constraint *c = constraint_of("{}");
    assert_true(takes_start(c, "{\"a\": 1, \"b\": ["));
    for (int i = 0; i < 5000; i++) assert_true(takes_start(c, "{\"k\": [12, \"s\"]},\n "));
    assert_true(c->match.n_cells <= 256);
    assert_true(takes_start(c, "0], \"a"));
    assert_false(takes_start(c, "\""));
    weir_constraint_free(c);
}

static weir_status make_within(const char *schema, uint64_t max_bytes, weir_constraint **c)
{
    const weir_constraint_options options = {
        .size = sizeof options, .schema = schema, .max_bytes = max_bytes};
    return weir_constraint_new(&toy, NULL, &options, c, NULL);
}

/* Its 256 branches have the same 400 properties. */
static void memory_follows_the_schema_and_keeps_to_the_quota(void **state)
{
    (void)state;
    weir_buffer schema = {0};
    weir_buffer_append_text(&schema, "{\"properties\": {");
    for (int i = 0; i < 400; i++) weir_buffer_printf(&schema, "\"%d\": {\"maximum\": %d},", i, i);
    weir_buffer_append_text(&schema, "\"z\": {}}, \"allOf\": [{}");
    for (int i = 0; i < 16; i += 2)
        weir_buffer_printf(&schema,
                           ", {\"anyOf\": [{\"required\": [\"%d\"]}, {\"required\": [\"%d\"]}]}", i,
                           i + 1);
    weir_buffer_append_text(&schema, "]}");
    weir_constraint *c;
    assert_int_equal(make_within(schema.data, 200 * WEIR_KIB, &c), WEIR_E_BUDGET);
    assert_int_equal(make_within(schema.data, 2 * WEIR_MIB, &c), WEIR_OK);
    assert_in_range(weir_constraint_bytes(c), WEIR_MIB, 2 * WEIR_MIB);
    assert_in_range(weir_constraint_bytes(c) - c->matcher.memory.length, 0, 30 * schema.length);
    assert_true(takes_start(c, "{\"0\": 0, \"3\": 1"));
    weir_constraint_free(c);
    weir_buffer_free(&schema);
}

static void automata_keep_to_the_quota(void **state)
{
    (void)state;
    const char *schema = "{\"pattern\": \"^(a|b)*a(a|b){9}$\"}";
    int n_refused = 0;
    for (uint64_t max_bytes = 16 * WEIR_KIB; max_bytes <= WEIR_MIB; max_bytes *= 2) {
        weir_constraint *c;
        const weir_status st = make_within(schema, max_bytes, &c);
        assert_int_equal(st, c ? WEIR_OK : WEIR_E_BUDGET);
        assert_in_range(weir_constraint_bytes(c), 0, max_bytes);
        if (c) assert_false(takes_start(c, "\"abbbbbbbbbb\"")); /* no less is enforced */
        n_refused += !c;
        weir_constraint_free(c);
    }
    assert_in_range(n_refused, 3, 5);
}

static void matching_stays_within_the_bytes_stated(void **state)
{
    (void)state;
    for (uint64_t max_bytes = 0; max_bytes <= 100000; max_bytes += 100000) {
        weir_constraint *c;
        assert_int_equal(make_within("{}", max_bytes, &c), WEIR_OK);
        assert_in_range(weir_constraint_bytes(c), 1, max_bytes ? max_bytes : 600 * WEIR_KIB);
        const size_t asked = fault_alloc_asked();
        int n_keys = 0;
        for (char member[32] = "{"; takes_start(c, member); n_keys++)
            snprintf(member, sizeof member, "\"%d\":0,", n_keys);
        assert_int_equal(fault_alloc_asked(), asked);
        assert_true(n_keys > (max_bytes ? 500 : 6000));
        assert_int_equal(weir_constraint_push(c, '0', NULL),
                         max_bytes ? WEIR_E_BUDGET : WEIR_E_LIMIT);
        weir_constraint_free(c);
    }
}

static int32_t forced_after(const char *schema, const char *text)
{
    weir_constraint *c = constraint_of(schema);
    int32_t id;
    assert_true(takes_start(c, text));
    assert_succeeds(weir_constraint_forced(c, &id, &err));
    weir_constraint_free(c);
    return id;
}

static void a_token_is_forced_only_where_no_other_could_matter(void **state)
{
    (void)state;
    const char *schema = "{\"enum\": [\"xabab1\", \"xabab2\", \"ye\", \"yer\", \"yes\"]}";
    assert_int_equal(forced_after(schema, "\"x"),
                     weir_vocab_find(&toy.encoding.vocab, weir_span_of("abab")));
    assert_int_equal(forced_after(schema, "\"xabab"), WEIR_FREE_CHOICE);
    assert_int_equal(forced_after(schema, "\"y"), WEIR_FREE_CHOICE); /* "er" and "es" are tokens */
    assert_int_equal(forced_after(schema, "\"yes\""), WEIR_REPLY_OVER);
    assert_int_equal(forced_after("{\"enum\": [1, 10]}", "1"), WEIR_FREE_CHOICE);
}

static weir_prompt *k3_prompt(const weir_tokenizer *t, const char *more_messages)
{
    /* clang-format off */
    static const char start[] = J({"reasoning_effort": "none", "tool_choice": "required",
        "parallel_tool_calls": false, "tools": [{"function": {"name": "get_current_weather",
        "parameters": {"required": ["location", "temperature_unit", "days"], "properties": {
            "location": {"type": "string"}, "temperature_unit": {"enum": ["celsius", "fahrenheit"]},
            "days": {"type": "integer"}}}}}], "messages": [{"role": "user", "content": "?"});
    /* clang-format on */
    char request[2000];
    weir_prompt *prompt;
    snprintf(request, sizeof request, "%s%s]}", start, more_messages);
    assert_succeeds(weir_prompt_from_json(t, request, strlen(request), NULL, &prompt, &err));
    return prompt;
}

/* The model learnt its calls cut into tokens as its prompts have them. */
static void a_call_is_forced_in_the_publishers_own_tokens(void **state)
{
        (void)state;
        weir_tokenizer t;
        load_shared_tokenizer(&t, "published/kimi-k3");
        weir_prompt *asking = k3_prompt(&t, "");
        weir_prompt *called =
            k3_prompt(&t, ", {\"role\": \"assistant\", \"tool_calls\": [{\"function\": {\"name\": "
                          "\"get_current_weather\", \"arguments\": {\"location\": \"New York\", "
                          "\"temperature_unit\": \"celsius\", \"days\": 3}}}]}");
        size_t n_ids, at = 0, n_forced = 0, n_free = 0;
        const int32_t *ids = weir_prompt_ids(called, &n_ids);
        while (!weir_span_is(weir_vocab_bytes(&t.encoding.vocab, ids[at]), "response")) at++;
        weir_constraint *c;
        assert_succeeds(weir_constraint_new(&t, asking, NULL, &c, &err));
        for (at += 2; !weir_tokenizer_stops_at(&t, ids[at]); at++) {
            int32_t forced;
            assert_succeeds(weir_constraint_forced(c, &forced, &err));
            if (forced != WEIR_FREE_CHOICE) assert_int_equal(forced, ids[at]);
            ++*(forced == WEIR_FREE_CHOICE ? &n_free : &n_forced);
            assert_succeeds(weir_constraint_push(c, ids[at], &err));
        }
        print_message("%zu tokens forced, %zu free\n", n_forced, n_free);
        assert_true(n_forced > 5 * n_free);
        weir_constraint_free(c);
        weir_prompt_free(asking);
        weir_prompt_free(called);
        weir_tokenizer_unload(&t);
}

static void any_allocation_may_fail(void **state)
{
        (void)state;
        fault_trigger *trigger = fault_alloc_trigger();
        for (size_t i = 0; i < WEIR_COUNT(cases); i++)
            for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, trigger);) {
                weir_tokenizer t = toy;
                t.lexicon = NULL;
                const weir_constraint_options options = {
                    .size = sizeof options, .strict = 1, .schema = cases[i].schema};
                weir_constraint *c;
                float logits[TOY_VOCAB] = {0};
                int32_t id;
                weir_status st = weir_constraint_new(&t, NULL, &options, &c, NULL);
                if (!st) st = weir_constraint_filter(c, logits, TOY_VOCAB, NULL);
                if (!st) st = weir_constraint_forced(c, &id, NULL);
                weir_constraint_free(c);
                weir_lexicon_free(t.lexicon);
                assert_int_equal(st, trigger->fired ? WEIR_E_MEMORY : WEIR_OK);
            }
}

int main(void)
{
        const struct CMUnitTest tests[] = {
            cmocka_unit_test(texts_fit_or_not),
            cmocka_unit_test(masks_are_exact_and_never_empty),
            cmocka_unit_test(numbers_stay_in_range_and_none_is_lost),
            cmocka_unit_test(keywords_that_are_not_enforced_are_refused_only_if_strict),
            cmocka_unit_test(bad_schemas_are_refused),
            cmocka_unit_test(limits_are_named),
            cmocka_unit_test(nesting_stops_where_it_can_still_be_closed),
            cmocka_unit_test(an_ambiguous_schema_still_has_exact_masks),
            cmocka_unit_test(a_long_reply_takes_no_more_memory),
            cmocka_unit_test(memory_follows_the_schema_and_keeps_to_the_quota),
            cmocka_unit_test(automata_keep_to_the_quota),
            cmocka_unit_test(matching_stays_within_the_bytes_stated),
            cmocka_unit_test(a_token_is_forced_only_where_no_other_could_matter),
            cmocka_unit_test(a_call_is_forced_in_the_publishers_own_tokens),
            cmocka_unit_test(any_allocation_may_fail),
        };
        load_awkward_toy(&toy, &weir_chat_k3);
        const int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
        weir_tokenizer_unload(&toy);
        return n_failed;
}
