/* Readies rows for a product, after a norm or a gate if they have one. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "row.glsl"

ARGUMENTS(weir_inputs_args);

void main()
{
    const uint nth = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    const uint64_t from = float_row(float_row(a.from, gl_WorkGroupID.y, a.row_stride),
                                    gl_WorkGroupID.x, a.part_stride);
    vectors = a.forms.vectors;
    EACH(t) row[t] = load(from, t);
    if (a.norm.epsilon >= 0) normalise(a.norm);
    if (a.gate != 0)
        EACH(t) row[t] *= sigmoids(load(float_row(a.gate, nth, COLS), t));
    if (a.to != 0)
        EACH(t) store(float_row(a.to, nth, COLS), t, row[t]);
    write_forms(a.forms, nth);
}
