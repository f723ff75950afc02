/* Predicts speed from a plan and a short probe: the real kernels are timed on matrices of each of
 * the model's formats, and the drive on reads of its record size. */
#ifndef WEIR_PLAN_FORECAST_H
#define WEIR_PLAN_FORECAST_H

#include "plan/plan.h"

/* `forecast->prefill_tokens` is set. `folder` may be NULL. */
weir_status weir_forecast_speed(const weir_description *description, const weir_layout *layout,
                                const char *folder, weir_log log, weir_forecast *forecast,
                                weir_error *err);

#endif
