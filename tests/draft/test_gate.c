/* The gate's choices, on made-up sources and a made-up clock in which a plain step takes 1. */
#include "base/numbers.h"
#include "draft/gate.h"
#include "draft/repeats.h"
#include "support/rig.h"

/* Drafts from repeats, where a drafted row costs `row_cost`. Returns the speed-up. */
static double repeat_text(const int32_t *text, size_t start, size_t length, double row_cost)
{
    weir_gate gate = weir_gate_start(0);
    weir_repeats repeats = weir_repeats_start();
    double seconds = 0;
    size_t at = start;
    while (at + WEIR_MAX_TRACED_ROWS < length) {
        weir_repeats_draft(
            &repeats, &(weir_draft_request){.history = text, .n_history = at, .last = text[at]});
        weir_outcome o = {.tokens = text + at + 1, .n_tokens = 1, .guest = WEIR_NO_GUEST};
        o.n_checked = weir_gate_judge(&gate, &repeats.draft, WEIR_MAX_DRAFT).length;
        while (o.n_tokens <= o.n_checked &&
               repeats.draft.ids[o.n_tokens - 1] == text[at + o.n_tokens])
            o.n_tokens++;
        seconds += o.seconds = 1 + row_cost * o.n_checked;
        weir_repeats_learn(&repeats, o.tokens, o.n_tokens);
        weir_gate_learn(&gate, &o);
        at += o.n_tokens;
    }
    return (double)(at - start) / seconds;
}

static void repeats_are_checked_only_while_they_pay(void **state)
{
    (void)state;
    enum { HALF = 1500 };
    int32_t text[2 * HALF];
    uint64_t random = 2;
    for (size_t i = 0; i < WEIR_COUNT(text); i++) text[i] = (int32_t)random_below(&random, 3);
    assert_true(repeat_text(text, HALF, WEIR_COUNT(text), 0.3) > 0.97); /* long, all by chance */

    for (size_t i = 0; i < WEIR_COUNT(text); i++)
        text[i] = i < HALF || i % 40 == 0 ? (int32_t)random_below(&random, 1000) : text[i - HALF];
    assert_true(repeat_text(text, HALF, WEIR_COUNT(text), 0.3) > 1.8);
    assert_true(repeat_text(text, HALF, WEIR_COUNT(text), 1.0) > 0.97); /* right, but no cheaper */
}

/* It always claims to be 90% sure. A cost of 0 stands for no guest. */
typedef struct {
    double right_share, token_cost;
} guest;

static double write_reply(weir_gate *gate, const guest guests[WEIR_N_GUESTS], uint32_t n_tokens)
{
    static const int32_t zeros[WEIR_MAX_TRACED_ROWS];
    uint64_t random = 1;
    double seconds = 0;
    uint32_t n_done = 0;
    for (size_t i = 0; i < WEIR_N_GUESTS; i++) gate->guests[i].is_usable = guests[i].token_cost > 0;
    weir_gate_begin_reply(gate, 1);
    while (n_done < n_tokens) {
        weir_draft draft = {0};
        weir_outcome o = {
            .tokens = zeros, .n_tokens = 1, .guest = weir_gate_choose(gate, 1), .draft = &draft};
        if (o.guest != WEIR_NO_GUEST) {
            do {
                draft.ids[draft.length] = weir_random_unit(&random) >= guests[o.guest].right_share;
                draft.confidences[draft.length++] = 0.9F;
                o.drafting_seconds += guests[o.guest].token_cost;
            } while (draft.length < WEIR_MAX_DRAFT &&
                     weir_gate_wants_more(gate, o.guest, &draft, WEIR_MAX_DRAFT));
            const weir_draft chances = weir_gate_calibrate(gate, o.guest, &draft);
            o.n_checked = weir_gate_judge(gate, &chances, WEIR_MAX_DRAFT).length;
        }
        while (o.n_tokens <= o.n_checked && !draft.ids[o.n_tokens - 1]) o.n_tokens++;
        o.seconds = 1 + 0.3 * o.n_checked;
        weir_gate_learn(gate, &o);
        seconds += o.seconds + o.drafting_seconds;
        n_done += o.n_tokens;
    }
    return n_done / seconds;
}

static double gain_from(guest head, guest model, uint32_t n_tokens)
{
    weir_gate gate = weir_gate_start(0);
    return write_reply(&gate, (guest[]){head, model}, n_tokens);
}

static void guests_draft_only_while_they_pay(void **state)
{
    (void)state;
    const guest none = {0}, good = {0.9, 0.05}, fair = {0.7, 0.05}, wrong = {0, 0.1}, slow = {1, 1};
    const double best = gain_from(good, none, 1000);
    assert_true(best > 1.55);
    assert_true(gain_from(none, good, 200) > 1.4);
    assert_true(gain_from(wrong, none, 200) > 0.97);
    assert_true(gain_from(none, slow, 500) > 0.97);
    assert_true(gain_from(wrong, good, 1000) > 0.93 * best);
    assert_true(gain_from(fair, good, 1000) > 0.9 * best);

    weir_gate gate = weir_gate_start(0);
    write_reply(&gate, (guest[]){wrong, none}, 1000);
    assert_true(write_reply(&gate, (guest[]){good, none}, 1000) > 1.3); /* it is tried again */
    assert_true(write_reply(&gate, (guest[]){wrong, none}, 1000) > 0.95);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repeats_are_checked_only_while_they_pay),
        cmocka_unit_test(guests_draft_only_while_they_pay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
