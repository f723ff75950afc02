/* What `weir pull` parses: a listing, an answer's headers, its journal, and a model's name. */
#include "fuzz/harness.h"

#include "hub/headers.h"
#include "hub/journal.h"
#include "hub/listing.h"
#include "hub/tags.h"

static void require_inside(const char *name)
{
    char *wrapped = malloc(strlen(name) + 3);
    REQUIRE(wrapped && sprintf(wrapped, "/%s/", name) > 2);
    REQUIRE(!strstr(wrapped, "//") && !strstr(wrapped, "/./") && !strstr(wrapped, "/../"));
    free(wrapped);
}

static void try_listing(weir_span text)
{
    listing list;
    weir_error err;
    const bool parsed = accepted(listing_parse(&list, "a/b", text.text, text.length, &err), &err);
    for (size_t i = 0; parsed && i < list.n_files; i++) {
        require_inside(list.files[i].name);
        REQUIRE(listing_find(&list, list.files[i].name) == &list.files[i]);
    }
    listing_free(&list);
}

static void try_headers(weir_span text)
{
    http_headers headers = {0};
    while (text.length) {
        weir_span line;
        weir_span_cut(&text, "\n", &line);
        headers_take(&headers, line.text, line.length);
        REQUIRE(strlen(headers.etag) < sizeof headers.etag && !strchr(headers.explanation, '\r'));
        const file_hash hash = hash_parse(headers.linked_etag),
                        again = hash_parse(hash_text(&hash).text);
        REQUIRE(hash.kind == HASH_NONE || hash_equal(&hash, &again));
    }
}

/* A record that is accepted prints as one that is accepted too. */
static void try_journal(weir_span text)
{
    json_t *record = json_loadb(text.text, text.length, 0, NULL);
    pin pinned;
    pin_parse(&pinned, record);
    for (int round = 0; record && round < 2; round++) {
        audit a;
        weir_error err;
        REQUIRE(!audit_init(&a, &(file_hash){.kind = HASH_SHA256}, 2 * BLOCK_BYTES + 1, &err));
        const bool parsed = audit_parse(&a, record);
        REQUIRE((parsed || !round) && a.n_hashed <= a.n_blocks);
        for (size_t i = 0; i < json_array_size(a.fed); i++)
            require_inside(json_string_value(json_array_get(a.fed, i)));
        json_decref(record);
        record = parsed ? audit_print(&a) : NULL;
        audit_free(&a);
    }
    json_decref(record);
}

static void try_name(weir_span text)
{
    char *typed = strndup(text.text, text.length);
    model_name name;
    REQUIRE(typed != NULL);
    if (model_name_parse(typed, &name)) require_inside(name.repo);
    short_name_near(typed);
    const char *const models[] = {"b-Q8_0.gguf", typed};
    size_t nth;
    weir_error err;
    if (accepted(tag_choose("a/b", "Q8_0", models, 1 + starts_gguf_model(typed), &nth, &err), &err))
        REQUIRE(nth < 2);
    free(typed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const weir_span text = {size ? (const char *)data : "", size};
    try_listing(text);
    try_headers(text);
    try_journal(text);
    try_name(text);
    return 0;
}
