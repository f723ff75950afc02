/* The request and the reply of OpenAI's /v1/embeddings. */
#ifndef WEIR_SERVER_EMBEDDING_BODY_H
#define WEIR_SERVER_EMBEDDING_BODY_H

#include "client_tokens.h"
#include "request.h"

enum { MAX_EMBEDDING_INPUTS = 2048 };

/* Zero-initialise it, set the request's body, and free it whatever happens. */
typedef struct {
    api_request request;
    const json_t *input; /* borrowed from the body */
    size_t n_inputs;
    uint64_t spelled_bytes; /* of the inputs that came as ids */
    weir_embed_options options;
    bool is_base64, refuses_long;

    weir_embed_input *inputs; /* [n_inputs] */
    byte_buffer spelled;
    float *vectors; /* [n_inputs][options.n_dimensions] */
} embedding_request;

/* These two leave a failure in the request's fault. The first allocates nothing. */
void embedding_read(embedding_request *e, const client_tokens *tokens, uint32_t n_dimensions);
void embedding_allocate(embedding_request *e, const client_tokens *tokens);
void embedding_free(embedding_request *e);

/* Once the vectors are there. The reply is parts 0 to `n_inputs`, of which the last sums up. */
void embedding_write(const embedding_request *e, size_t part, const char *model, byte_buffer *out);

#endif
