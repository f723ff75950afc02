/* Reads a model's vision settings from config.json and preprocessor_config.json. */
#ifndef WEIR_PLAN_IMAGE_CONFIG_H
#define WEIR_PLAN_IMAGE_CONFIG_H

#include "plan/description.h"
#include "vision/config.h"

/* WEIR_E_UNSUPPORTED if the model takes no images. */
weir_status weir_image_config_read(const weir_description *description, weir_vision_config *config,
                                   weir_error *err);

/* The token that stands for an image, or -1 if the config names none. */
weir_status weir_image_placeholder(const weir_description *description, int32_t *id,
                                   weir_error *err);

#endif
