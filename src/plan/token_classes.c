#include "plan/token_classes.h"

#include <stdlib.h>
#include <string.h>

#include "text/classes.h"
#include "text/encoding.h"

static weir_status sort_tokens(const weir_blueprint *bp, weir_span file, uint32_t *classes,
                               weir_error *err)
{
    weir_encoding encoding = {0};
    uint32_t n_classes = 0;
    weir_status st = weir_encoding_load_json(&encoding, file, err);
    if (!st) st = weir_token_classes(&encoding.vocab, bp->vocab_size, classes, &n_classes, err);
    weir_encoding_free(&encoding);
    if (st || n_classes == bp->n_token_classes) return st;
    return weir_fail(err, WEIR_E_CORRUPT,
                     "its tokens fall into %u classes, but engram_compressed_vocab_size is %u; use "
                     "the tokenizer that the model was published with",
                     n_classes, bp->n_token_classes);
}

weir_status weir_description_classes(const weir_description *d, uint32_t **classes, weir_error *err)
{
    const weir_blueprint *bp = &d->blueprint;
    const weir_folder *folder = d->folder;
    *classes = NULL;
    if (!bp->n_token_classes) return WEIR_OK;
    if (!(*classes = malloc(bp->vocab_size * sizeof **classes))) return weir_fail_memory(err);
    if (folder->origin && strcmp(folder->origin, WEIR_RANDOM_ORIGIN) == 0) {
        for (uint32_t id = 0; id < bp->vocab_size; id++) (*classes)[id] = id % bp->n_token_classes;
        return WEIR_OK;
    }
    weir_buffer file = {0};
    weir_status st = weir_folder_read(folder, "tokenizer.json", &file, err);
    if (st == WEIR_E_NOT_FOUND)
        st = weir_fail(err, st,
                       "%s has no tokenizer.json, which its n-gram tables need even for token ids; "
                       "add the publisher's",
                       folder->path);
    else if (!st && (st = sort_tokens(bp, weir_span_of_buffer(&file), *classes, err)))
        weir_error_prefix(err, "%s/tokenizer.json", folder->path);
    weir_buffer_free(&file);
    return st;
}
