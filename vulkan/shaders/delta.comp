/* One head of blocks/delta.c. A thread keeps one column of the head's matrix in registers, and the
 * workgroup convolves a few rows at a time into shared memory. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(constant_id = 0) const uint KEYS = 128;
layout(constant_id = 1) const uint TAPS = 4;
const uint QUADS = (KEYS + 3) / 4, THREADS = WEIR_MAX_GPU_DELTA_WIDTH, ROWS = 8;
const uint QUERY = 0, KEY = 1, VALUE = 2, DECAY = 3;
layout(local_size_x = THREADS) in;

ARGUMENTS(weir_delta_args);

shared vec4 staged[4][ROWS][THREADS / 4 + 1]; /* the values become the outputs */
shared float squares[3][ROWS], betas[ROWS];

uint head;

float vector_at(uint vector, uint i) { return ReadFloats(a.vectors).at[vector + i]; }
uint head_width(uint part) { return part == VALUE ? a.value_width : KEYS; }
uint part_width(uint part)
{
    return part == VALUE ? a.n_heads * a.value_width : a.n_key_heads * KEYS;
}
uint part_start(uint part)
{
    return min(part, VALUE) * part_width(KEY) + (part == DECAY ? part_width(VALUE) : 0);
}
float drive_at(uint t, uint i) { return ReadFloats(float_row(a.drive, t, a.drive_stride)).at[i]; }

uint channel_of(uint part)
{
    const uint key_head =
        a.tiles_keys != 0 ? head % a.n_key_heads : head / (a.n_heads / a.n_key_heads);
    return (part == VALUE ? head : key_head) * head_width(part) + min(THREAD, head_width(part) - 1);
}

uint history_at(uint part, uint nth)
{
    return a.history_at + part_start(part) * (TAPS - 1) + nth * part_width(part) + channel_of(part);
}

/* The thread's channel, `t` rows after the first that the history has. */
float tapped(uint part, uint t)
{
    const uint64_t at = t >= TAPS - 1 ? float_row(a.drive, t - (TAPS - 1), a.drive_stride) +
                                            4 * (part_start(part) + channel_of(part))
                                      : a.state + 4 * history_at(part, t);
    return ReadFloats(at).at[0];
}

/* What the next rows take from memory. It is fetched while the last ones recur. */
float windows[3][ROWS + TAPS - 1], next_decays[ROWS], next_beta;
float taps[3][TAPS], rate, bias;

uint n_decays() { return a.head_decay != 0 ? 1 : KEYS; }
uint decay_channel() { return head * n_decays() + min(THREAD, n_decays() - 1); }

void fetch_weights()
{
    [[unroll]] for (uint part = QUERY; part <= VALUE; part++) {
        [[unroll]] for (uint tap = 0; tap < TAPS; tap++) {
            const float weight =
                vector_at(a.taps[part], tap * a.tap_strides[part] + channel_of(part));
            taps[part][tap] = THREAD < head_width(part) ? weight : 0;
        }
    }
    rate = exp(vector_at(a.decay_rate, head));
    bias = vector_at(a.decay_bias, decay_channel());
}

/* Past the last row, that one again. */
void fetch_rows(uint first)
{
    [[unroll]] for (uint part = QUERY; part <= VALUE; part++)
        [[unroll]] for (uint t = 0; t < ROWS + TAPS - 1; t++)
            windows[part][t] = tapped(part, min(first + t, a.end_row + TAPS - 2));
    [[unroll]] for (uint r = 0; r < ROWS; r++)
        next_decays[r] =
            drive_at(min(first + r, a.end_row - 1), part_start(DECAY) + decay_channel());
    next_beta = drive_at(min(first + THREAD % ROWS, a.end_row - 1),
                         part_start(DECAY) + a.n_heads * n_decays() + head);
}

void stage_rows(uint n_rows)
{
    [[unroll]] for (uint r = 0; r < ROWS; r++) {
        [[unroll]] for (uint part = QUERY; part <= VALUE; part++) {
            float sum = 0;
            [[unroll]] for (uint tap = 0; tap < TAPS; tap++)
                sum = fma(taps[part][tap], windows[part][r + tap], sum);
            staged[part][r][THREAD / 4][THREAD % 4] = sum;
        }
        staged[DECAY][r][THREAD / 4][THREAD % 4] = next_decays[r];
    }
    if (THREAD < ROWS) betas[THREAD] = sigmoid(next_beta);

    /* One copy of this code serves every row, so that a row's place in a step changes no bit. */
    [[dont_unroll]] for (uint r = 0; r < n_rows; r++) {
        [[unroll]] for (uint part = QUERY; part <= VALUE; part++) {
            const float x = staged[part][r][THREAD / 4][THREAD % 4];
            staged[part][r][THREAD / 4][THREAD % 4] = x * sigmoid(x);
        }
        const float x = staged[DECAY][r][THREAD / 4][THREAD % 4] + bias;
        staged[DECAY][r][THREAD / 4][THREAD % 4] =
            exp(a.decay_bound != 0 ? a.decay_bound * sigmoid(x * rate) : -rate * softplus(x));
    }
}

/* A thread for each row of the parts from `first` to `last`. Unused channels hold zeros. */
void sum_squares(uint first, uint last, uint n_rows)
{
    const uint part = first + THREAD / ROWS, r = THREAD % ROWS;
    barrier();
    if (part <= last && r < n_rows) {
        vec4 sums = vec4(0);
        [[unroll]] for (uint i = 0; i < THREADS / 4; i++)
            sums += staged[part][r][i] * staged[part][r][i];
        squares[part][r] = (sums.x + sums.y) + (sums.z + sums.w);
    }
    barrier();
}

vec4 column[QUADS];

void recur(uint r)
{
    const float key_unit = inversesqrt(squares[KEY][r] + 1e-6),
                query_unit = inversesqrt((squares[QUERY][r] + 1e-6) * KEYS);
    vec4 recalled = vec4(0), result = vec4(0);
    [[unroll]] for (uint i = 0; i < QUADS; i++) {
        column[i] *= staged[DECAY][r][i];
        recalled += column[i] * staged[KEY][r][i];
    }
    const float value = staged[VALUE][r][THREAD / 4][THREAD % 4];
    const float change =
        betas[r] * key_unit *
        (value - key_unit * ((recalled.x + recalled.y) + (recalled.z + recalled.w)));
    [[unroll]] for (uint i = 0; i < QUADS; i++) {
        column[i] += staged[KEY][r][i] * change;
        result += column[i] * staged[QUERY][r][i];
    }
    staged[VALUE][r][THREAD / 4][THREAD % 4] =
        query_unit * ((result.x + result.y) + (result.z + result.w));
}

Floats gate_of(uint row)
{
    return Floats(float_row(a.gate, row, part_width(VALUE)) + 4 * channel_of(VALUE));
}

void gate_rows(uint first, uint n_rows, float gates[ROWS], float gain)
{
    [[unroll]] for (uint r = 0; r < ROWS; r++) staged[QUERY][r][THREAD / 4][THREAD % 4] = gates[r];
    [[dont_unroll]] for (uint r = 0; r < n_rows; r++) {
        const float x = staged[QUERY][r][THREAD / 4][THREAD % 4];
        gate_of(first + r).at[0] = staged[VALUE][r][THREAD / 4][THREAD % 4] *
                                   inversesqrt(squares[VALUE][r] / a.value_width + a.epsilon) *
                                   gain * sigmoid(x) * (a.silu_gate != 0 ? x : 1);
    }
}

void main()
{
    head = gl_WorkGroupID.x;
    const bool has_column = THREAD < a.value_width;
    const uint strip = THREAD / 64 * 64, stride = min(64, a.value_width - strip);
    const uint at = (head * a.value_width + strip) * KEYS + THREAD % 64;
    Floats from = Floats(a.first_row == 0 ? a.state : a.next_state), to = Floats(a.next_state);
    [[unroll]] for (uint i = 0; i < 4 * QUADS; i++)
        column[i / 4][i % 4] = has_column && i < KEYS ? from.at[at + i * stride] : 0;

    const float gain = vector_at(a.out_gains, min(THREAD, a.value_width - 1));
    fetch_weights();
    fetch_rows(a.first_row);

    for (uint first = a.first_row; first < a.end_row; first += ROWS) {
        const uint n_rows = min(ROWS, a.end_row - first);
        float gates[ROWS];
        if (a.gate != 0)
            [[unroll]] for (uint r = 0; r < ROWS; r++)
                gates[r] = gate_of(first + min(r, n_rows - 1)).at[0];
        stage_rows(n_rows);
        fetch_rows(first + n_rows); /* after the last, the windows start with the next history */
        sum_squares(QUERY, KEY, n_rows);
        [[dont_unroll]] for (uint r = 0; has_column && r < n_rows; r++) recur(r);
        sum_squares(VALUE, VALUE, n_rows);
        if (has_column && a.gate != 0) gate_rows(first, n_rows, gates, gain);
        barrier();
    }

    if (has_column)
        [[unroll]] for (uint i = 0; i < KEYS; i++) to.at[at + i * stride] = column[i / 4][i % 4];
    /* Of the heads that share queries and keys, the first saves them. */
    const bool is_first =
        a.tiles_keys != 0 ? head < a.n_key_heads : head % (a.n_heads / a.n_key_heads) == 0;
    [[unroll]] for (uint part = QUERY; part <= VALUE; part++)
        if (THREAD < head_width(part) && (is_first || part == VALUE))
            [[unroll]] for (uint nth = 0; nth < TAPS - 1; nth++)
                to.at[history_at(part, nth)] = windows[part][nth];
}
