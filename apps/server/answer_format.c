#include "answer_format.h"

#include "body.h"

typedef struct {
    json_t *schema; /* owned; NULL if none has been given */
    bool is_strict, is_object;
} answer_format;

/* Ignoring one of these would pass a free reply off as a constrained one. */
static void refuse_other_constraints(api_request *r)
{
    static const char *const keys[] = {
        "grammar",       "ebnf",           "regex",     "guided_grammar",    "guided_regex",
        "guided_choice", "structural_tag", "bad_words", "allowed_token_ids",
    };
    static const char *const inner_keys[] = {"grammar", "regex", "choice", "structural_tag"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        refuse_field(r, keys[i], "only JSON schemas are enforced; use response_format");
    for (size_t i = 0; i < COUNT_OF(inner_keys); i++)
        if (field_of(field_of(r->body, "structured_outputs"), inner_keys[i]))
            fault_field(&r->fault, "structured_outputs", "with %s is not supported; use json",
                        inner_keys[i]);
}

/* `given` is NULL, a schema, or the text of one. */
static void take_schema(api_request *r, answer_format *f, const char *key, json_t *given,
                        bool is_strict)
{
    if (!given || is_text(given, "")) return;
    json_t *schema = json_is_string(given)
                         ? body_of_text(json_string_value(given), json_string_length(given))
                         : json_incref(given);
    if (!json_is_object(schema) && !json_is_boolean(schema))
        fault_field(&r->fault, key, "must hold a JSON schema");
    else if (f->schema && !json_equal(f->schema, schema))
        fault_field(&r->fault, key, "gives a second schema for the reply; send only one");
    json_decref(f->schema);
    f->schema = schema;
    f->is_strict |= is_strict;
}

static void take_format(api_request *r, answer_format *f, const json_t *format)
{
    if (!format || has_type(format, "text")) return;
    const json_t *named = field_of(format, "json_schema");
    const json_t *holder = named ? named : format;
    json_t *schema = field_of(holder, "schema");
    if (has_type(format, "json_object"))
        f->is_object = true;
    else if (!has_type(format, "json_schema"))
        fault_field(&r->fault, "response_format",
                    "must have the type text, json_object or json_schema, not \"%.40s\"",
                    type_of(format));
    else if (!schema)
        fault_field(&r->fault, "response_format", "of type json_schema must hold a schema");
    /* To llama.cpp's clients an empty schema here means any object. */
    if (has_type(format, "json_object") && json_is_object(schema) && !json_object_size(schema))
        return;
    take_schema(r, f, "response_format", schema,
                has_type(format, "json_object") || read_flag(r, holder, "strict"));
}

void read_answer_format(api_request *r, json_t *format, json_t *schema)
{
    answer_format f = {0};
    const json_t *outputs = read_field(r, r->body, "structured_outputs", JSON_OBJECT);
    refuse_other_constraints(r);
    take_schema(r, &f, "format", schema, true);
    take_format(r, &f, format);
    take_format(r, &f, read_field(r, r->body, "response_format", JSON_OBJECT));
    take_schema(r, &f, "json_schema", field_of(r->body, "json_schema"), true);
    take_schema(r, &f, "guided_json", field_of(r->body, "guided_json"), true);
    take_schema(r, &f, "structured_outputs", field_of(outputs, "json"), true);
    f.is_object |= read_flag(r, outputs, "json_object");

    if (r->chat && f.schema)
        chat_set(r, r->chat, "response_format",
                 json_pack("{s:s, s:{s:O, s:b}}", "type", "json_schema", "json_schema", "schema",
                           f.schema, "strict", f.is_strict));
    else if (r->chat && f.is_object)
        chat_set(r, r->chat, "response_format", json_pack("{s:s}", "type", "json_object"));
    else if (f.schema)
        bytes_add_json(&r->raw_schema, json_incref(f.schema));
    else if (f.is_object)
        bytes_printf(&r->raw_schema, "{\"type\": \"object\"}");
    r->is_raw_schema_strict = f.is_strict;
    if (r->raw_schema.failed) fault_memory(&r->fault);
    json_decref(f.schema);
}
