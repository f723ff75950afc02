#include "convert/calibration_job.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "calibration/feedback.h"
#include "calibration/step.h"
#include "convert/convert.h"
#include "plan/token_classes.h"

bool weir_is_calibrated(const weir_blueprint *bp, const weir_tensor_spec *spec, weir_format format)
{
    const bool is_expert = spec->role == WEIR_ROLE_EXPERTS;
    return spec->layer < bp->n_layers && weir_format_is_trellis(format) &&
           (is_expert || !weir_spec_is_grouped(spec)) &&
           WEIR_MAX(spec->cols, is_expert ? spec->rows : 0) <= WEIR_MAX_CALIBRATED_COLS;
}

static bool has_calibrated_tensors(const weir_blueprint *bp, weir_recipe recipe)
{
    for (size_t t = 0; t < weir_blueprint_count(bp); t++) {
        const weir_tensor_spec *spec = weir_blueprint_tensor(bp, t);
        if (weir_is_calibrated(bp, spec, weir_storage_choose(spec, recipe, WEIR_F32).format))
            return true;
    }
    return false;
}

static weir_status prepare(weir_calibration_job *job, weir_folder *checkpoint,
                           const weir_convert_options *o, weir_error *err)
{
    const weir_blueprint *bp = job->blueprint;
    const bool is_own = o->calibration == WEIR_CALIBRATION_TEXT;
    const weir_span text = is_own ? (weir_span){o->calibration_text, o->calibration_length}
                                  : weir_span_of((const char *)weir_shipped_text);
    const weir_span chats = weir_span_of(is_own ? "" : (const char *)weir_shipped_chats);
    const char *name = o->calibration_name && *o->calibration_name ? o->calibration_name : "a text";
    snprintf(job->record.text, sizeof job->record.text, "%s", is_own ? name : "auto");
    weir_tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (!tokenizer) return weir_fail_memory(err);
    weir_status st = weir_folder_tokenizer(checkpoint, tokenizer, err);
    if (!st && (st = weir_corpus_cut(&job->corpus, tokenizer, text, chats,
                                     weir_corpus_limits_for(bp), err)))
        weir_error_prefix(err, "%s", is_own ? name : "the shipped text");
    weir_tokenizer_unload(tokenizer);
    free(tokenizer);
    if (st) return st;
    job->record.checksum =
        weir_crc32c(weir_crc32c(0, text.text, text.length), chats.text, chats.length);
    job->record.n_tokens = weir_corpus_tokens(&job->corpus);
    return weir_description_classes(&(weir_description){checkpoint, .blueprint = *bp},
                                    &job->token_classes, err);
}

static weir_status check_options(const weir_convert_options *o, weir_error *err)
{
    if (o->calibration > WEIR_CALIBRATION_TEXT)
        return weir_fail(err, WEIR_E_ARGUMENT, "%u is not a weir_calibration", o->calibration);
    if ((o->calibration == WEIR_CALIBRATION_TEXT) != (o->calibration_text != NULL))
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "WEIR_CALIBRATION_TEXT and a calibration_text go together");
    if (o->calibration_text && o->experts == WEIR_PRECISION_LINK)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "a link is not calibrated; give its experts 2, 3 or 4 bits, or drop the "
                         "calibration text");
    return WEIR_OK;
}

weir_status weir_calibration_job_new(weir_folder *checkpoint, const weir_blueprint *bp,
                                     const weir_convert_options *o, weir_calibration_job **out,
                                     weir_error *err)
{
    *out = NULL;
    weir_recipe recipe;
    weir_status st;
    if ((st = check_options(o, err)) || (st = weir_recipe_init(&recipe, o->experts, o->trunk, err)))
        return st;
    if (o->calibration == WEIR_CALIBRATION_OFF) return WEIR_OK;
    if (o->experts == WEIR_PRECISION_LINK || !has_calibrated_tensors(bp, recipe)) {
        if (o->calibration)
            weir_notice(&o->log, "%s, so nothing is calibrated",
                        o->experts == WEIR_PRECISION_LINK ? "this is a link"
                                                          : "no weights get under 8 bits");
        return WEIR_OK;
    }
    if (o->n_shares) {
        weir_notice(&o->log,
                    "a share is not calibrated, unless it is cut from a container that is");
        return WEIR_OK;
    }
    weir_calibration_job *job = calloc(1, sizeof *job);
    if (!job) return weir_fail_memory(err);
    job->blueprint = bp;
    weir_error cause;
    if (!(st = prepare(job, checkpoint, o, &cause))) {
        *out = job;
        return WEIR_OK;
    }
    weir_calibration_job_free(job);
    weir_folder_reword(checkpoint, &cause);
    if (o->calibration_text || st == WEIR_E_MEMORY || st == WEIR_E_IO)
        return weir_fail(err, st, "cannot calibrate: %s", cause.message);
    if (o->calibration || st != WEIR_E_NOT_FOUND)
        weir_notice(&o->log, "converting without calibration: %s", cause.message);
    return WEIR_OK;
}

void weir_calibration_job_free(weir_calibration_job *job)
{
    if (job) free(job->token_classes);
    free(job);
}
