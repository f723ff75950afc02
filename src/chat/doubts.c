/* Tells a call from talk about one, for every format. Where only what follows can tell, tokens are
 * held back in one of three doubts:
 *
 *   IN_STRING   A marker within an argument's string. It is text if text follows, and a marker if
 *               the turn ends there.
 *   IN_THOUGHT  A call's marker within a thought. It is text, unless a call follows and the
 *               turn ends with the thought still open.
 *   BARE        A line, outside code fences, that starts as a call does but has no marker. It
 *               is a call if it has one of a call's later markers, or ends the turn as one would.
 *
 * The last two are confirmed once the text fits one of the format's `call_starts`, and dropped as
 * soon as it cannot. Nothing depends on where tokens end. */
#include "base/numbers.h"
#include "base/utf8.h"
#include "chat/reader.h"

enum { NO_DOUBT, IN_STRING, IN_THOUGHT, BARE };
enum { MOST_UNCONFIRMED_BYTES = 256 };

/* In `held`, a byte that UTF-8 never has, and then the marker's number. */
#define MARKER "\xff"

static bool is_blank(char c) { return c && strchr(" \t\r\n", c); }

static bool ends_with(weir_span text, const char *end)
{
    return weir_span_is(weir_span_skip(text, weir_saturating_sub(text.length, strlen(end))), end);
}

/* ---- Passing on ---- */

static void pass_text(weir_reader *r, weir_span text)
{
    weir_doubts *a = &r->doubts;
    if (!text.length || r->stop) return;
    for (size_t i = 0; r->state.place == WEIR_START_CONTENT && i < text.length; i++) {
        const char c = text.text[i];
        a->n_ticks = c == '\n' ? 0 : c == '`' && a->n_ticks < 3 ? a->n_ticks + 1 : 4;
        a->is_fenced ^= a->n_ticks == 3;
        a->is_in_line = c != '\n';
        a->last[0] = a->last[1];
        a->last[1] = c;
    }
    a->has_begun = true;
    r->format->read_text(r, text);
}

static void pass_marker(weir_reader *r, int marker)
{
    weir_doubts *a = &r->doubts;
    a->is_in_line = a->is_fenced = false;
    a->n_ticks = 0;
    a->last[0] = a->last[1] = '\0';
    if (!r->stop) r->format->read_marker(r, marker);
}

static void spell_marker(weir_reader *r, int marker)
{
    pass_text(r, weir_span_of(r->format->markers[marker]));
}

/* Ends the doubt, and hands on what was held after its first `n_skipped` bytes. */
static void release(weir_reader *r, size_t n_skipped, void (*on_text)(weir_reader *, weir_span),
                    void (*on_marker)(weir_reader *, int))
{
    weir_buffer held = r->doubts.held;
    r->doubts.held = (weir_buffer){0};
    r->doubts.doubt = NO_DOUBT;
    r->doubts.is_confirmed = false;
    r->failed |= held.failed;
    weir_span rest = weir_span_of_buffer(&held), text;
    for (rest = weir_span_skip(rest, WEIR_MIN(n_skipped, rest.length)); rest.length;) {
        const bool is_marked = weir_span_cut(&rest, MARKER, &text);
        on_text(r, text);
        if (!is_marked) break;
        on_marker(r, *rest.text);
        rest = weir_span_skip(rest, 1);
    }
    weir_buffer_free(&held);
}

static void release_as_text(weir_reader *r) { release(r, 0, pass_text, spell_marker); }

/* The marker that ends the trigger of that number, or -1. */
static int opener(const weir_reader *r, size_t trigger)
{
    const weir_span text = weir_span_of(r->format->syntax->triggers[trigger]);
    for (int i = 0; i < WEIR_MAX_MARKERS && r->format->markers[i]; i++)
        if (ends_with(text, r->format->markers[i])) return i;
    return -1;
}

static bool is_opener(const weir_reader *r, int marker)
{
    return marker == opener(r, 0) || marker == opener(r, 1);
}

static void release_as_call(weir_reader *r)
{
    const weir_doubts *a = &r->doubts;
    const bool is_marked = a->doubt == IN_THOUGHT && !a->held.failed;
    if (is_marked) r->n_reasoning_tokens = a->n_reasoning_tokens;
    pass_marker(r, is_marked ? a->held.data[1] : opener(r, 0));
    release(r, is_marked ? 2 : 0, weir_doubts_text, weir_doubts_marker);
}

static void settle_bare_call(weir_reader *r)
{
    static const char *const ends[] = {"}", "]", ")", "</function>", "</tool_call>"};
    const weir_span text = weir_span_trim(weir_span_of_buffer(&r->doubts.held));
    bool is_whole = false;
    for (size_t i = 0; i < WEIR_COUNT(ends); i++) is_whole |= ends_with(text, ends[i]);
    (is_whole && r->doubts.is_confirmed ? release_as_call : release_as_text)(r);
}

/* ---- The start of a call ---- */

typedef enum { DIFFERS, MAY_MATCH, MATCHES } match;

static match match_start(const weir_reader *r, weir_span text, const char *start)
{
    size_t at = 0;
    for (; *start && *start != *WEIR_TOOL_NAME; start++) {
        while (at < text.length && is_blank(text.text[at])) at++;
        if (at == text.length) return MAY_MATCH;
        if (text.text[at++] != *start) return DIFFERS;
    }
    if (!*start || (at && r->doubts.doubt == IN_THOUGHT)) return MATCHES;
    const size_t length = strcspn(text.text + at, " \n\">{(:");
    if (at + length == text.length) return MAY_MATCH;
    const bool is_known = weir_reader_knows_tool(r, (weir_span){text.text + at, length});
    return is_known && !is_blank(text.text[at + length]) ? MATCHES : DIFFERS;
}

static void weigh_start(weir_reader *r)
{
    weir_doubts *a = &r->doubts;
    const weir_reply_syntax *s = r->format->syntax;
    match best = DIFFERS;
    for (size_t i = 0; i < WEIR_COUNT(s->call_starts) && !a->held.failed; i++) {
        const weir_span text =
            weir_span_skip(weir_span_of_buffer(&a->held), a->doubt == IN_THOUGHT ? 2 : 0);
        const match one = s->call_starts[i]             ? match_start(r, text, s->call_starts[i])
                          : weir_span_trim(text).length ? DIFFERS
                                                        : MAY_MATCH;
        best = WEIR_MAX(best, one);
    }
    a->is_confirmed = best == MATCHES;
    if (best == DIFFERS || a->held.length > MOST_UNCONFIRMED_BYTES) release_as_text(r);
}

static bool may_start_bare_call(const weir_reader *r, char first)
{
    const weir_doubts *a = &r->doubts;
    const weir_reply_syntax *s = r->format->syntax;
    const bool is_for_format = !a->has_begun && s->spelled_marker && first == *s->spelled_marker;
    return r->state.place == WEIR_START_CONTENT && r->has_tools && !r->has_exact_calls &&
           s->call_starts[0] && !s->needs_marker && !a->is_in_line && !a->is_fenced &&
           !is_for_format && first > ' ';
}

/* ---- Tokens ---- */

void weir_doubts_text(weir_reader *r, weir_span text)
{
    weir_doubts *a = &r->doubts;
    while (text.length) {
        if (a->doubt == IN_STRING && !is_blank(*text.text)) release_as_text(r);
        if (!a->doubt && may_start_bare_call(r, *text.text)) a->doubt = BARE;
        const char *line_end = memchr(text.text, '\n', text.length);
        size_t length = line_end ? (size_t)(line_end - text.text) + 1 : text.length;
        if (a->doubt && !a->is_confirmed)
            length = weir_utf8_decode(text.text, text.length, &(uint32_t){0});
        if (a->doubt)
            weir_buffer_append(&a->held, text.text, length);
        else
            pass_text(r, (weir_span){text.text, length});
        if (a->doubt >= IN_THOUGHT && !a->is_confirmed) weigh_start(r);
        text = weir_span_skip(text, length);
    }
}

static void hold_marker(weir_reader *r, int doubt, int marker)
{
    if (!r->doubts.doubt) r->doubts.n_reasoning_tokens = r->n_reasoning_tokens;
    r->doubts.doubt = doubt;
    weir_buffer_append(&r->doubts.held, (char[]){*MARKER, (char)marker}, 2);
}

static void take_marker_in_thought(weir_reader *r, int marker)
{
    weir_doubts *a = &r->doubts;
    const weir_reply_syntax *s = r->format->syntax;
    const weir_span name = weir_span_of(r->format->markers[marker]);
    const bool ends = s->thought_end && weir_span_starts(name, s->thought_end);
    const bool begins = s->thought_begin && weir_span_is(name, s->thought_begin);
    const bool repeats = a->held.length && !a->is_confirmed && a->held.data[1] == marker;
    if (ends || repeats) release_as_text(r);
    a->is_confirmed = a->doubt; /* one marker after another, as a section of calls starts */
    if (a->doubt || is_opener(r, marker))
        hold_marker(r, IN_THOUGHT, marker);
    else
        (ends || begins ? pass_marker : spell_marker)(r, marker);
}

void weir_doubts_marker(weir_reader *r, int marker)
{
    weir_doubts *a = &r->doubts;
    if (a->doubt == BARE)
        (a->is_confirmed && !is_opener(r, marker) ? release_as_call : settle_bare_call)(r);
    if (a->doubt == BARE) release_as_text(r); /* a line after the call */
    const bool is_structural = r->format->syntax->structural_markers >> marker & 1;
    const bool is_quoted = r->state.place == WEIR_START_CONTENT && !r->has_exact_calls &&
                           a->last[1] == '`' && (unsigned char)a->last[0] <= ' ';
    if (is_structural && a->doubt == IN_STRING) release_as_text(r);
    if (is_structural && a->doubt != IN_THOUGHT)
        pass_marker(r, marker);
    else if (r->state.place == WEIR_START_REASONING)
        take_marker_in_thought(r, marker);
    else if (r->format->is_in_string && r->format->is_in_string(r))
        hold_marker(r, IN_STRING, marker);
    else
        (is_quoted ? spell_marker : pass_marker)(r, marker);
}

/* A call that is released may end in a new doubt. */
void weir_doubts_end(weir_reader *r, bool complete)
{
    const weir_doubts *a = &r->doubts;
    for (int n_calls = 0; a->doubt; n_calls++)
        if (complete && a->doubt == IN_STRING)
            release(r, 0, pass_text, pass_marker);
        else if (!complete || !a->is_confirmed || n_calls > 1)
            release_as_text(r);
        else
            (a->doubt == BARE ? settle_bare_call : release_as_call)(r);
}
