/* Whether a checkpoint is to be calibrated, and on what. */
#ifndef WEIR_CONVERT_CALIBRATION_JOB_H
#define WEIR_CONVERT_CALIBRATION_JOB_H

#include "blocks/blueprint.h"
#include "calibration/corpus.h"
#include "convert/writer.h"

/* A wider matrix is not calibrated: its covariance would take over half a gigabyte. */
enum { WEIR_MAX_CALIBRATED_COLS = 16384 };

struct weir_calibration_job {
    const weir_blueprint *blueprint;
    uint32_t *token_classes;
    weir_corpus corpus;
    weir_calibration_record record;
};

/* Gives NULL if there is nothing to calibrate, or no way to. `options` has every field. */
weir_status weir_calibration_job_new(weir_folder *checkpoint, const weir_blueprint *bp,
                                     const weir_convert_options *options,
                                     weir_calibration_job **out, weir_error *err);
void weir_calibration_job_free(weir_calibration_job *job);

/* Whether a tensor that is stored in that format is one that calibration makes. */
bool weir_is_calibrated(const weir_blueprint *bp, const weir_tensor_spec *spec, weir_format format);

#endif
