/* Sums and maxima over a workgroup of THREADS, which is a multiple of 16. Every thread calls them.
 */
shared uvec2 gathered[THREADS];

uvec2 combined(uvec2 x, uvec2 y, bool is_sum)
{
    return is_sum ? floatBitsToUint(uintBitsToFloat(x) + uintBitsToFloat(y)) : max(x, y);
}

uvec2 reduce(uvec2 own, bool is_sum)
{
    barrier();
    gathered[THREAD] = own;
    barrier();
    if (THREAD < 16) {
        [[unroll]] for (uint t = 16; t < THREADS; t += 16)
            own = combined(own, gathered[THREAD + t], is_sum);
        gathered[THREAD] = own;
    }
    barrier();
    own = gathered[0];
    [[unroll]] for (uint t = 1; t < 16; t++) own = combined(own, gathered[t], is_sum);
    return own;
}

vec2 group_sums(vec2 own) { return uintBitsToFloat(reduce(floatBitsToUint(own), true)); }
float group_sum(float own) { return group_sums(vec2(own, 0)).x; }
uint group_max(uint own) { return reduce(uvec2(own, 0), false).x; }
