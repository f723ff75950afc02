/* The files in a request's messages, each of which becomes a text part. One in its history that
 * cannot be read becomes a note; see history.h. */
#ifndef WEIR_SERVER_REQUEST_FILES_H
#define WEIR_SERVER_REQUEST_FILES_H

#include "charge.h"
#include "request.h"

/* `data` is base64, alone or in a data: URL. It and `name` may be NULL, or of any type. */
void request_add_document(api_request *r, json_t *message, const json_t *name, const json_t *data);
/* The same for OpenAI's object with `filename` and `file_data`. */
void request_add_file(api_request *r, json_t *message, const json_t *file);

/* Once the request is read: a file's text can be far longer than the bytes that were charged. */
void request_charge_files(api_request *r, memory_charge *charge);

#endif
