#include "stream/lfru.h"

#include "base/numbers.h"

void weir_lfru_count(weir_lfru *lfru, uint32_t record, uint32_t n_uses)
{
    lfru->counts[record] =
        (uint32_t)WEIR_MIN((uint64_t)lfru->counts[record] + n_uses, WEIR_LFRU_MAX_COUNT);
    lfru->n_uses += n_uses;
    if (lfru->n_uses < lfru->half_life) return;
    lfru->n_uses = 0;
    for (uint32_t r = 0; r < lfru->n_records; r++) lfru->counts[r] /= 2;
}
