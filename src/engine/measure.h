/* Measures the three rates that bound any engine on this machine. */
#ifndef WEIR_ENGINE_MEASURE_H
#define WEIR_ENGINE_MEASURE_H

#include "engine/model.h"

weir_status weir_measure_model(weir_model *model, weir_rates *rates, weir_error *err);

#endif
