#include "common/suggest.h"

#include <stdbool.h>
#include <string.h>

#define MAX_NAME 32

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

/* Insertions, deletions, changes and swaps of neighbours. Neither length is above MAX_NAME. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[MAX_NAME + 1][MAX_NAME + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

void suggestion_consider(suggestion *nearest, const char *name)
{
    const size_t length = strlen(name), shorter = least(length, nearest->length);
    if (length > MAX_NAME || nearest->length > MAX_NAME || shorter < 3) return;
    size_t distance = edit_distance(nearest->typed, nearest->length, name, length);
    /* --mirrors for --mirror, or --exp for --experts. */
    const bool is_start = shorter >= 5 && !memcmp(nearest->typed, name, shorter);
    if (is_start) distance = least(distance, 2);
    /* Two changes turn a short word into another, such as /temp into /help. */
    if (distance > (is_start || shorter >= 6 ? 2 : 1)) return;
    if (nearest->best && distance >= nearest->best_distance) return;
    nearest->best = name;
    nearest->best_distance = distance;
}
