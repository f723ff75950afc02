/* What every shader starts with. Memory is reached by address, so there are no descriptors.
 *
 * Floats are summed in an order that depends only on the model's widths: never by atomics or by a
 * subgroup's own sum, and never differently for another batch. */
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int32 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_spirv_intrinsics : require

#define WEIR_STRUCT(name) struct name
#include "gpu/launches.h"

#define ARGUMENTS(type)                                                                            \
    layout(push_constant) uniform Arguments { type a; }
#define POINTER(alignment) layout(buffer_reference, std430, buffer_reference_align = alignment)

POINTER(4) buffer Floats { float at[]; };
POINTER(4) buffer Words { uint at[]; };
POINTER(4) restrict readonly buffer ReadFloats { float at[]; };
POINTER(4) restrict readonly buffer ReadWords { uint at[]; };
POINTER(16) restrict readonly buffer ReadQuads { uvec4 at[]; };
POINTER(16) buffer Quads { vec4 at[]; };
POINTER(8) buffer Jobs { weir_gpu_job at[]; };

#define THREAD gl_LocalInvocationIndex
#define NAN uintBitsToFloat(0x7fc00000u)
const float LOWEST = -3e38;
const uint ONES = 0x01010101u;

uint64_t advance(uint64_t address, uint count, uint bytes)
{
    return address + uint64_t(count) * bytes;
}

uint64_t float_row(uint64_t address, uint row, uint stride)
{
    return advance(address, row, 4 * stride);
}

uint padded(uint cols) { return (cols + 31) & ~31u; }

/* By their bits, since a compiler may take every float for finite. Magnitudes keep their order as
 * integers, and a NaN is above all. */
uint magnitude(float x) { return floatBitsToUint(x) & 0x7fffffffu; }
bool is_finite(float x) { return magnitude(x) < 0x7f800000u; }

float sigmoid(float x) { return 1 / (1 + exp(-clamp(x, -80, 80))) + (is_finite(x) ? 0 : NAN); }

float softplus(float x)
{
    /* ln(1 + e) by atanh's series, which keeps the digits of a small e. */
    const float e = exp(-abs(x)), z = e / (2 + e), zz = z * z;
    float series = 0;
    [[unroll]] for (int n = 13; n > 0; n -= 2) series = series * zz + 1.0 / n;
    return max(x, 0) + 2 * z * series;
}

/* OpSDot and OpSUDot, by their numbers, which older compilers have no names for. */
#define DOT(number) spirv_instruction(capabilities = [ 6018, 6019 ], id = number)
DOT(4450) int signed_dot(uint a, uint b, spirv_literal int packing);
DOT(4452) int mixed_dot(uint signed_bytes, uint unsigned_bytes, spirv_literal int packing);

int dot4(uint a, uint b) { return signed_dot(a, b, 0); }
int dot16(uvec4 a, uvec4 b)
{
    return dot4(a.x, b.x) + dot4(a.y, b.y) + dot4(a.z, b.z) + dot4(a.w, b.w);
}

vec4 signed_bytes(uint word) { return vec4(ivec4(word) << ivec4(24, 16, 8, 0) >> 24); }

uint pack_bytes(vec4 levels)
{
    const uvec4 bytes = (uvec4(ivec4(roundEven(levels))) & 255) << uvec4(0, 8, 16, 24);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}
