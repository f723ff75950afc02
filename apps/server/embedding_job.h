/* One request for vectors. As with an exchange, a thread of its own waits in the model's queue and
 * computes, while the connection's keeps the client waiting and then writes the reply. */
#ifndef WEIR_SERVER_EMBEDDING_JOB_H
#define WEIR_SERVER_EMBEDDING_JOB_H

#include "client_tokens.h"
#include "exchange.h"
#include "served_model.h"

typedef struct embedding_job embedding_job;

/* Reads the request, and frees `body`. NULL after a fault. */
embedding_job *embedding_job_new(served_model *model, const client_tokens *tokens,
                                 byte_buffer *body, api_fault *fault);
/* What it will take, beyond what body_survey allows for. */
uint64_t embedding_job_bytes(const embedding_job *job);
void embedding_job_start(embedding_job *job, bool is_borrower, api_fault *fault);

/* These are as an exchange's. The last takes NULL for either. */
reply_form embedding_job_await(embedding_job *job, api_fault *fault);
ssize_t embedding_job_take(embedding_job *job, char *into, size_t most);
work_progress embedding_job_progress(embedding_job *job);
unsigned embedding_job_end(embedding_job *job, byte_buffer *summary);

#endif
