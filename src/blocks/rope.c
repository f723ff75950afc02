#include "blocks/rope.h"

#include "base/elementary.h"

void weir_angles_init(weir_angles *angles, const weir_rope *rope, size_t position)
{
    angles->rope = rope;
    for (size_t i = 0; i < rope->n_pairs; i++) {
        const float angle = (float)position * rope->frequencies[i]; /* in float32, as in training */
        const weir_phasor turn = weir_sincosf(angle);
        angles->cosines[i] = turn.cosine * rope->magnitude;
        angles->sines[i] = turn.sine * rope->magnitude;
    }
}

void weir_angles_turn(const weir_angles *angles, float *head)
{
    const weir_rope *rope = angles->rope;
    const size_t stride = rope->span ? 1 : 2, partner = rope->span ? rope->span : 1;
    for (size_t i = 0; i < rope->n_pairs; i++, head += stride) {
        const float a = head[0], b = head[partner];
        head[0] = a * angles->cosines[i] - b * angles->sines[i];
        head[partner] = a * angles->sines[i] + b * angles->cosines[i];
    }
}
