#include "embedding_body.h"

#include <stdlib.h>

/* `input` is one text or a list of them, and a text is a string or a list of ids. */
static const json_t *text_at(const embedding_request *e, size_t nth)
{
    const json_t *first = json_array_get(e->input, 0);
    return !first || json_is_number(first) ? e->input : json_array_get(e->input, nth);
}

static void check_text(embedding_request *e, const client_tokens *tokens, size_t nth)
{
    api_fault *fault = &e->request.fault;
    const json_t *text = text_at(e, nth);
    if (!json_string_length(text) && !json_array_size(text))
        fault_field(fault, "input", "must be a string or a list of strings, and none may be empty");
    if (json_is_array(text) && !tokens->ends.length)
        fault_field(
            fault, "input",
            "holds token ids, which OpenAI's clients take from another vocabulary than this "
            "model's; send text (in LangChain: check_embedding_ctx_length=False), or start "
            "the server with --client-tokens cl100k_base.tiktoken");
    for (size_t i = 0, length = 0; !fault->status && i < json_array_size(text); i++) {
        if (!client_token_bytes(tokens, json_array_get(text, i), &length))
            fault_field(fault, "input", "has an id that is not in the server's --client-tokens");
        e->spelled_bytes += length;
    }
}

void embedding_read(embedding_request *e, const client_tokens *tokens, uint32_t n_dimensions)
{
    api_request *r = &e->request;
    e->input = field_of(r->body, "input");
    e->n_inputs = text_at(e, 0) == e->input ? 1 : json_array_size(e->input);
    if (e->n_inputs > MAX_EMBEDDING_INPUTS)
        fault_field(&r->fault, "input", "has more than %d texts; send them in several requests",
                    MAX_EMBEDDING_INPUTS);
    for (size_t i = 0; !r->fault.status && i < e->n_inputs; i++) check_text(e, tokens, i);

    const json_t *format = read_field(r, r->body, "encoding_format", JSON_STRING),
                 *dimensions = field_of(r->body, "dimensions");
    e->is_base64 = is_text(format, "base64");
    if (format && !e->is_base64 && !is_text(format, "float"))
        fault_field(&r->fault, "encoding_format", "must be float or base64");
    const json_int_t wanted = dimensions ? json_integer_value(dimensions) : n_dimensions;
    if (wanted < 1 || wanted > n_dimensions)
        fault_field(&r->fault, "dimensions", "must be a whole number from 1 to %u", n_dimensions);
    e->refuses_long = field_of(r->body, "truncate") && !read_flag(r, r->body, "truncate");
    e->options = (weir_embed_options){
        .size = sizeof e->options,
        .n_dimensions = (uint32_t)wanted,
        .prompt_name = json_string_value(read_field(r, r->body, "prompt_name", JSON_STRING))};
}

void embedding_allocate(embedding_request *e, const client_tokens *tokens)
{
    e->inputs = calloc(e->n_inputs, sizeof *e->inputs);
    e->vectors = calloc(e->n_inputs, e->options.n_dimensions * sizeof *e->vectors);
    if (!e->inputs || !e->vectors || !bytes_reserve(&e->spelled, e->spelled_bytes)) {
        fault_memory(&e->request.fault);
        return;
    }
    for (size_t nth = 0; nth < e->n_inputs; nth++) {
        const json_t *text = text_at(e, nth);
        const size_t start = e->spelled.length;
        for (size_t i = 0, length = 0; i < json_array_size(text); i++) {
            const char *bytes = client_token_bytes(tokens, json_array_get(text, i), &length);
            bytes_add(&e->spelled, bytes, length);
        }
        e->inputs[nth] = (weir_embed_input){
            .size = sizeof *e->inputs,
            .text = json_is_string(text) ? json_string_value(text) : e->spelled.data + start,
            .length = json_string_length(text) + e->spelled.length - start};
    }
}

void embedding_free(embedding_request *e)
{
    request_free(&e->request);
    bytes_free(&e->spelled);
    free(e->inputs);
    free(e->vectors);
}

static void add_base64(byte_buffer *out, const unsigned char *bytes, size_t n)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < n; at += 3) {
        uint32_t group = 0;
        char four[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i < 3; i++) group = group << 8 | (at + i < n ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4 && at + i <= n; i++) four[i] = digits[group >> (18 - 6 * i) & 63];
        bytes_add(out, four, sizeof four);
    }
}

static void write_vector(const embedding_request *e, size_t nth, byte_buffer *out)
{
    const size_t n = e->options.n_dimensions;
    const float *vector = e->vectors + nth * n;
    bytes_printf(out, "%s{\"object\":\"embedding\",\"index\":%zu,%s\"embedding\":%c",
                 nth ? "," : "{\"object\":\"list\",\"data\":[", nth,
                 e->inputs[nth].is_truncated ? "\"truncated\":true," : "",
                 e->is_base64 ? '"' : '[');
    if (e->is_base64) add_base64(out, (const void *)vector, n * sizeof *vector);
    for (size_t i = 0; !e->is_base64 && i < n; i++)
        bytes_printf(out, "%s%.9g", i ? "," : "", (double)vector[i]);
    bytes_printf(out, "%c}", e->is_base64 ? '"' : ']');
}

void embedding_write(const embedding_request *e, size_t part, const char *model, byte_buffer *out)
{
    if (part < e->n_inputs) {
        write_vector(e, part, out);
        return;
    }
    size_t n_tokens = 0;
    for (size_t i = 0; i < e->n_inputs; i++) n_tokens += e->inputs[i].n_tokens;
    bytes_printf(out,
                 "],\"usage\":{\"prompt_tokens\":%zu,\"total_tokens\":%zu},\"model\":", n_tokens,
                 n_tokens);
    bytes_add_json(out, json_string(model));
    bytes_printf(out, "}");
}
