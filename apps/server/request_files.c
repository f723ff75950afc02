#include "request_files.h"

#include <string.h>

#include "data_url.h"
#include "documents/document_text.h"
#include "history.h"

enum {
    MOST_FILES = 200,
    MOST_TEXT_MIB = 16,
    BYTES_PER_TEXT_BYTE = 12, /* its copies, and its ids */
};

/* Returns NULL, or what is wrong. */
static const char *decode(const json_t *data, byte_buffer *file)
{
    const char *text = json_string_value(data);
    const size_t length = json_string_length(data);
    if (!text) return "must be sent in base64; the server stores no files and fetches no URLs";
    if (memchr(text, ':', length)) return data_url_decode(text, length, file);
    if ((file->failed = !bytes_reserve(file, length))) return NULL;
    if (weir_decode_base64(text, length, file->data, &file->length, NULL))
        return "is not valid base64";
    file->data[file->length] = '\0';
    return NULL;
}

static void read_file(api_request *r, const char *name, const json_t *data, byte_buffer *text)
{
    char shown[200];
    snprintf(shown, sizeof shown, "%s", name ? name : "the file");
    if (++r->n_files > MOST_FILES || r->n_file_bytes > (size_t)MOST_TEXT_MIB << 20)
        fault_set(&r->fault, 400, "invalid_file",
                  "a request may have at most %d files, with %d MiB of text", MOST_FILES,
                  MOST_TEXT_MIB);
    if (r->fault.status) return;
    const char *problem = decode(data, text);
    document_facts facts;
    weir_error err = {.status = text->failed ? WEIR_E_MEMORY : WEIR_OK};
    if (problem)
        fault_set(&r->fault, 400, "invalid_file", "%.200s %s", shown, problem);
    else if (!err.status && !document_to_text(shown, text, &facts, &err))
        r->n_file_bytes += text->length;
    else if (err.status == WEIR_E_MEMORY)
        fault_memory(&r->fault);
    else if (err.status == WEIR_E_CANCELLED)
        fault_stopping(&r->fault);
    else
        fault_set(&r->fault, 400, "invalid_file", "%.1000s", err.message);
    if (r->fault.status == 400) /* the cause holds the file's name, which stays out of the log */
        snprintf(r->fault.reason, sizeof r->fault.reason,
                 "a file cannot be read; the client was told why");
}

void request_add_document(api_request *r, json_t *message, const json_t *name, const json_t *data)
{
    byte_buffer text = {0}, enclosed = {0};
    read_file(r, json_string_value(name), data, &text);
    if (!r->fault.status) {
        document_enclose(&enclosed, json_string_value(name), &text);
        bytes_add(&enclosed, "\n\n", 2);
        json_t *part = bytes_string(&enclosed);
        if (!part) fault_memory(&r->fault);
        chat_add_text(r, message, part, true);
        json_decref(part);
    }
    history_excuse(r, message);
    bytes_free(&text);
    bytes_free(&enclosed);
}

void request_add_file(api_request *r, json_t *message, const json_t *file)
{
    request_add_document(r, message, field_of(file, "filename"), field_of(file, "file_data"));
}

void request_charge_files(api_request *r, memory_charge *charge)
{
    if (r->n_file_bytes)
        charge_set(charge, charge->bytes + (uint64_t)r->n_file_bytes * BYTES_PER_TEXT_BYTE,
                   &r->fault);
}
