/* A question that every trained model can answer. Checksums show that the bytes are the ones that
 * were written; this shows that weights, config, tokenizer and engine also fit together. */
#ifndef WEIR_CLI_SMOKE_H
#define WEIR_CLI_SMOKE_H

#include "args.h"

/* A wrong answer is WEIR_E_CORRUPT. A model without a tokenizer cannot be asked: it only has to
 * give finite logits, and `*was_asked` is false. */
weir_status smoke_test(const cli_args *args, const char *path, bool *was_asked, weir_error *err);

#endif
