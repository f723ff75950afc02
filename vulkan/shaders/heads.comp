/* Normalises and turns a head, and stores it as attention needs it; see ops/strip.h. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "row.glsl"

ARGUMENTS(weir_heads_args);

/* A head is narrow enough to be held whole. */
void turn(uint nth)
{
    ReadFloats angles = ReadFloats(float_row(a.angles, nth, 2 * a.n_pairs));
    hold(0, HELD);
    EACH(t) {
        [[unroll]] for (uint c = 0; c < 4; c++) {
            const uint i = 4 * QUAD(t) + c, apart = max(a.span, 1);
            const bool is_second = a.span != 0 ? i >= a.span : c % 2 == 1;
            const uint first = i - (is_second ? apart : 0), pair = a.span != 0 ? first : first / 2;
            if (pair >= a.n_pairs) continue;
            const uint j = is_second ? first : first + apart;
            row[t][c] = row[t][c] * angles.at[2 * pair] +
                        (is_second ? 1 : -1) * held[j / 4][j % 4] * angles.at[2 * pair + 1];
        }
    }
}

void main()
{
    const uint head = gl_WorkGroupID.x, nth = gl_WorkGroupID.y, n_rows = gl_NumWorkGroups.y;
    const bool is_entry = a.pages.first != 0, is_rounded = a.bits == 8;
    vectors = a.vectors;
    EACH(t) row[t] = load(float_row(float_row(a.from, nth, a.row_stride), head, a.head_stride), t);
    if (a.norm.epsilon >= 0) normalise(a.norm);
    if (a.n_pairs != 0) turn(nth);
    vec2 rounding = vec2(0);
    if (is_rounded) {
        rotate(a.rotation_scale);
        rounding = choose_rounding(false);
    }

    const uint bits = is_entry || is_rounded ? a.bits : 32,
               bytes = is_rounded ? PADDED : COLS * bits / 8;
    const uint position = a.position + nth, place = position % 64;
    const uint64_t strip =
        advance(a.pages.first, position / 64 % max(a.pages.n_pages, 1), a.pages.page_bytes) +
        a.strip_at + head * a.strip_step;
    const uint64_t copies = advance(a.to, head * n_rows, bytes + (is_rounded ? 4 : 0));
    Words to = Words(is_entry ? advance(copies, nth, bytes)
                              : advance(a.to, nth * gl_NumWorkGroups.x + head,
                                        is_rounded ? WEIR_ROUNDED_BYTES(bytes) : bytes));
    EACH(t) {
        const uvec4 words = is_rounded ? uvec4(levels_of(row[t], rounding.x))
                            : bits == 16
                                ? uvec4(packHalf2x16(row[t].xy), packHalf2x16(row[t].zw), 0, 0)
                                : floatBitsToUint(row[t]);
        [[unroll]] for (uint c = 0; c < 4; c++) {
            const uint w = QUAD(t) * bits / 8 + c;
            if (c >= bits / 8 || w >= bytes / 4) continue;
            to.at[w] = words[c];
            if (is_entry) Words(strip + place * bytes).at[w] = words[c];
        }
    }
    if (!is_rounded || THREAD != 0) return;
    if (is_entry) {
        Floats(strip + 64 * bytes).at[place] = rounding.y;
        Floats(advance(copies, n_rows, bytes)).at[nth] = rounding.y;
    } else {
        to.at[QUADS] = floatBitsToUint(rounding.y);
    }
}
