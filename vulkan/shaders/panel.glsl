/* For products with many inputs. A workgroup takes 128 rows and 128 inputs, and two blocks of their
 * columns at a time are decoded into shared memory. Define BITS and THREADS first. */
const uint SIDE = 128;
const uint PITCH =
    10; /* uvec2s a row: two more than it holds, so that rows differ in their banks */

shared uvec2 panel_weights[SIDE * PITCH], panel_inputs[SIDE * PITCH];
shared uint64_t input_addresses[SIDE];
shared float row_scales[SIDE], input_scales[SIDE];

uint first_row, first_input;

uint64_t tile_of_row(uint row) { return tile_at(BITS, min(first_row + row, a.rows - 1) / 16); }

/* False if the workgroup has nothing to do. */
bool start_panels()
{
    find_operands();
    first_row = gl_WorkGroupID.x * SIDE;
    first_input = gl_WorkGroupID.y * SIDE;
    if (first_input >= n_inputs) return false;
    for (uint i = THREAD; i < SIDE; i += THREADS) {
        input_addresses[i] = input_at(first_input + i);
        input_scales[i] = scale_of_input(first_input + i);
        row_scales[i] = ReadFloats(tile_of_row(i)).at[i % 16];
    }
    load_levels();
    return true;
}

/* A part is one block of one row of each panel. It is fetched while the last is multiplied. */
const uint PARTS = (2 * SIDE + THREADS - 1) / THREADS;
uvec4 fetched_weights[PARTS][2], fetched_inputs[PARTS][2];

void fetch_panels(uint first_block)
{
    [[unroll]] for (uint p = 0; p < PARTS; p++) {
        const uint part = (THREAD + p * THREADS) % (2 * SIDE), row = part % SIDE,
                   n_blocks = padded(a.cols) / 32;
        const uint block = min(first_block + part / SIDE, n_blocks - 1),
                   own_block = first_block + part % 2;
        ReadWords tile = ReadWords(tile_of_row(row));
        if (BITS == 8) {
            [[unroll]] for (uint s = 0; s < 8; s++)
                fetched_weights[p][s / 4][s % 4] = tile.at[16 + block * 128 + s * 16 + row % 16];
        } else {
            fetched_weights[p][0] =
                load_planes(BITS, tile, block, row % 16, fetched_weights[p][1].x);
        }
        ReadQuads x = ReadQuads(input_addresses[part / 2]);
        [[unroll]] for (uint h = 0; h < 2; h++)
            fetched_inputs[p][h] = own_block < n_blocks ? x.at[2 * own_block + h] : uvec4(0);
    }
}

void fill_panels()
{
    barrier();
    [[unroll]] for (uint p = 0; p < PARTS; p++) {
        const uint part = THREAD + p * THREADS;
        if (part >= 2 * SIDE) break;
        const uvec4 planes = fetched_weights[p][0];
        const uvec2 subsets = subsets_of(planes.x, fetched_weights[p][1].x);
        [[unroll]] for (uint h = 0; h < 2; h++) {
            uvec4 levels = fetched_weights[p][h];
            if (BITS < 8)
                [[unroll]] for (uint s = 0; s < 4; s++)
                    levels[s] = trellis_step(BITS, planes, subsets, 4 * h + s);
            const uint w = part % SIDE * PITCH + part / SIDE * 4 + 2 * h,
                       x = part / 2 * PITCH + part % 2 * 4 + 2 * h;
            panel_weights[w] = levels.xy;
            panel_weights[w + 1] = levels.zw;
            panel_inputs[x] = fetched_inputs[p][h].xy;
            panel_inputs[x + 1] = fetched_inputs[p][h].zw;
        }
    }
    barrier();
}

void store_panel_sum(uint i, uint row, int sum)
{
    store_sum(first_input + i, first_row + row, sum, row_scales[row], input_scales[i]);
}
