/* Times a constraint's work for one token, in each kind of state, with a model's tokenizer.
 *   masks FOLDER */
#include <time.h>

#include "constraint/constraint.h"
#include "parts.h"

enum { ROUNDS = 51 };

#define J(...) #__VA_ARGS__
#define CHAT(fields) "{\"messages\": [{\"role\": \"user\", \"content\": \"?\"}], " fields "}"

typedef struct {
    const char *name;
    const char *schema; /* if it has `item`, it is this, then `n_items` of those, then `end` */
    const char *text;   /* written so far */
    const char *item, *end;
    int n_items;
} state;

/* clang-format off */
static const state states[] = {
    {"start of any value", "{}", "", NULL, NULL, 0},
    {"after a value in an array", "{}", "{\"a\": [1", NULL, NULL, 0},
    {"indentation", "{}", "{\"a\": [\n  ", NULL, NULL, 0},
    {"key that the schema does not name", "{}", "{\"a\": 1, \"na", NULL, NULL, 0},
    {"string in any value", "{}", "{\"a\": [\"The", NULL, NULL, 0},
    {"string, 200 characters left", J({"type": "string", "maxLength": 203}), "\"The", NULL, NULL, 0},
    {"string, 12 left", J({"type": "string", "maxLength": 15}), "\"The", NULL, NULL, 0},
    {"string, 4 left", J({"type": "string", "maxLength": 7}), "\"The", NULL, NULL, 0},
    {"string, 9 more needed", J({"type": "string", "minLength": 12}), "\"The", NULL, NULL, 0},
    {"string, after a backslash", J({"type": "string", "maxLength": 15}), "\"The\\", NULL, NULL, 0},
    {"pattern: small letters and spaces", J({"pattern": "^[a-z ]+$"}), "\"the", NULL, NULL, 0},
    {"pattern: the same, 8 left", J({"pattern": "^[a-z ]+$", "maxLength": 11}), "\"the", NULL, NULL, 0},
    {"pattern: a name of up to 64", J({"pattern": "^[A-Za-z0-9_-]{1,64}$"}), "\"The", NULL, NULL, 0},
    {"pattern: any line", J({"pattern": "^.+$"}), "\"The", NULL, NULL, 0},
    {"pattern: any line, 8 left", J({"pattern": "^.{1,11}$"}), "\"The", NULL, NULL, 0},
    {"pattern: no spaces", J({"pattern": "^\\S+$"}), "\"The", NULL, NULL, 0},
    {"pattern: no capitals", J({"pattern": "^[^A-Z]*$"}), "\"the", NULL, NULL, 0},
    {"pattern: a word anywhere", J({"pattern": "needle"}), "\"The", NULL, NULL, 0},
    {"pattern: letters of any script", J({"pattern": "^[\\p{L} ]+$"}), "\"The", NULL, NULL, 0},
    {"date-time", J({"format": "date-time"}), "\"2024-", NULL, NULL, 0},
    {"uuid", J({"format": "uuid"}), "\"ab", NULL, NULL, 0},
    {"email", J({"format": "email"}), "\"ada", NULL, NULL, 0},
    {"hostname", J({"format": "hostname"}), "\"www.", NULL, NULL, 0},
    {"uri", J({"format": "uri"}), "\"https://example.com/", NULL, NULL, 0},
    {"key that must match a pattern", J({"patternProperties": {"^[a-z_]+$": {}}}), "{\"a\": 1, \"", NULL, NULL, 0},
    {"string in a set", J({"uniqueItems": true}), "[\"red\", \"green\", \"", NULL, NULL, 0},
    {"multiple of 0.01", J({"multipleOf": 0.01}), "4", NULL, NULL, 0},
    {"number in a range", J({"type": "number", "minimum": -90, "maximum": 90}), "4.", NULL, NULL, 0},
    {"enum of 1,000", "{\"enum\": [", "\"item", "\"item%d\",", "0]}", 1000},
    {"key among 1,000 optional", "{\"properties\": {", "{\"k1\": 1, \"", "\"k%d\": {},", "\"z\": {}}}", 1000},
    {"string in 4 branches at once", "{\"anyOf\": [", "{\"a\": \"The",
     J({"properties": {"a": {"type": "string", "maxLength": 40}, "b": {"const": %d}}},), "false]}", 4},
    {"string in 32 branches at once", "{\"anyOf\": [", "{\"a\": \"The",
     J({"properties": {"a": {"type": "string", "maxLength": 40}, "b": {"const": %d}}},), "false]}", 32},
    {"string in 256 branches at once", "{\"anyOf\": [", "{\"a\": \"The",
     J({"properties": {"a": {"type": "string", "maxLength": 40}, "b": {"const": %d}}},), "false]}", 256},
    {"thought", NULL, "The", NULL, NULL, 0},
};
/* clang-format on */

static weir_constraint *constraint_in(const weir_tokenizer *tokenizer, const state *s)
{
    static const char request[] = CHAT("\"response_format\": {\"type\": \"json_object\"}");
    weir_buffer schema = {0};
    weir_prompt *prompt = NULL;
    weir_constraint *c;
    if (s->schema)
        weir_buffer_append_text(&schema, s->schema);
    else
        MUST(weir_prompt_from_json(tokenizer, request, strlen(request), NULL, &prompt, &err));
    for (int i = 0; i < s->n_items; i++) weir_buffer_printf(&schema, s->item, i);
    if (s->end) weir_buffer_append_text(&schema, s->end);
    const weir_constraint_options options = {.size = sizeof options, .schema = schema.data};
    MUST(weir_constraint_new(tokenizer, prompt, &options, &c, &err));
    int32_t *ids;
    size_t n_ids;
    MUST(weir_tokenize(tokenizer, s->text, strlen(s->text), &ids, &n_ids, &err));
    for (size_t i = 0; i < n_ids; i++) MUST(weir_constraint_push(c, ids[i], &err));
    weir_free(ids);
    weir_prompt_free(prompt);
    weir_buffer_free(&schema);
    return c;
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    if (argc != 2) die("usage: masks FOLDER");
    weir_tokenizer *tokenizer;
    MUST(weir_tokenizer_open(argv[1], &tokenizer, &err));
    const double start = cpu_seconds();
    weir_constraint *c = constraint_in(tokenizer, &states[0]);
    const weir_lexicon *lexicon = c->lexicon;
    printf("%u tokens. The first constraint takes %.0f ms, for a trie of %.1f MiB.\n\n",
           lexicon->n_tokens, 1e3 * (cpu_seconds() - start),
           (double)(lexicon->nodes[0].end * sizeof *lexicon->nodes + 6ULL * lexicon->n_tokens) /
               WEIR_MIB);
    weir_constraint_free(c);
    float *logits = allocate(lexicon->n_tokens, sizeof *logits);
    printf("| State | ms |\n|---|---|\n");
    for (size_t i = 0; i < WEIR_COUNT(states); i++) {
        c = constraint_in(tokenizer, &states[i]);
        double ms[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            int32_t forced;
            memset(logits, 0, lexicon->n_tokens * sizeof *logits);
            c->knows_allowed = false; /* as if no mask were ever the same as the last */
            const double before = cpu_seconds();
            MUST(weir_constraint_forced(c, &forced, &err));
            MUST(weir_constraint_filter(c, logits, lexicon->n_tokens, &err));
            ms[round] = 1e3 * (cpu_seconds() - before);
        }
        printf("| %s |", states[i].name);
        print_spread(ms, ROUNDS);
        printf("\n");
        weir_constraint_free(c);
    }
    free(logits);
    weir_tokenizer_close(tokenizer);
    return 0;
}
