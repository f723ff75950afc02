/* The blocks of Qwen3.5, which its successor has too. */
#ifndef WEIR_FAMILIES_QWEN3_5_H
#define WEIR_FAMILIES_QWEN3_5_H

#include "families/parts.h"

weir_delta_config weir_qwen_delta(weir_config config);
weir_gqa_config weir_qwen_attention(weir_config config);
weir_moe_config weir_qwen_moe(weir_config config);

#endif
