/* What else could go wrong with a checkpoint once its weights are there: its tokenizer and its
 * image tower, opened as a run would open them. */
#include "convert/convert.h"

#include <stdlib.h>

#include "chat/tokenizer.h"
#include "plan/image_config.h"
#include "plan/token_classes.h"
#include "vision/weights.h"

static weir_status read_text_file(const void *folder, const char *name, weir_buffer *contents,
                                  weir_error *err)
{
    return weir_folder_read(folder, name, contents, err);
}

weir_status weir_folder_tokenizer(const weir_folder *folder, weir_tokenizer *tokenizer,
                                  weir_error *err)
{
    const weir_text_files files = {read_text_file, folder, .location = folder->path};
    return weir_tokenizer_load(tokenizer, &files, err);
}

static weir_status vet_tokenizer(const weir_folder *folder, const weir_log *log, weir_error *cause)
{
    weir_tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (!tokenizer) return weir_fail_memory(cause);
    const weir_status st = weir_folder_tokenizer(folder, tokenizer, cause);
    weir_tokenizer_unload(tokenizer);
    free(tokenizer);
    if (st != WEIR_E_NOT_FOUND) return st;
    weir_notice(log, "%s has no tokenizer, so it will take only token ids", folder->path);
    return WEIR_OK;
}

/* Text works without a tower, so one that weir cannot run does not stand in its way. */
static weir_status vet_tower(const weir_description *d, const weir_log *log, weir_error *cause)
{
    weir_vision_config config;
    bool has_tower = false;
    weir_status st = weir_image_config_read(d, &config, cause);
    if (!st) st = weir_vision_weights_check(&config, d->folder, &has_tower, cause);
    if (st != WEIR_E_UNSUPPORTED || has_tower) return st;
    if (config.n_blocks) weir_notice(log, "%s", cause->message);
    return WEIR_OK;
}

weir_status weir_vet(const weir_description *d, const weir_log *log, weir_error *err)
{
    if (d->folder->no_weights.status) return weir_folder_require_weights(d->folder, err);
    weir_error cause;
    weir_status st = vet_tokenizer(d->folder, log, &cause);
    uint32_t *classes = NULL;
    if (!st) st = weir_description_classes(d, &classes, &cause);
    free(classes);
    if (!st && d->blueprint.carried_prefixes) st = vet_tower(d, log, &cause);
    if (!st) return WEIR_OK;
    weir_folder_reword(d->folder, &cause);
    return weir_fail(err, st, "%s", cause.message);
}
