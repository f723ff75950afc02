/* Learns what a template does by rendering samples. Its source is only asked which efforts it
 * names. Each text of a sample is a word such as Qz1, which no template holds. */
#include <stdio.h>

#include "base/numbers.h"
#include "chat/markup.h"

enum { MOST_STEPS = 1 << 20 }; /* for all the samples together */

#define SAYS(role, content) "{\"role\":\"" role "\",\"content\":" content "}"
#define WORD(n) "\"Qz" #n "\""
#define LIST(a, b)                                                                                 \
    "[{\"type\":\"text\",\"text\":" WORD(a) "},{\"type\":\"text\",\"text\":" WORD(b) "}]"
#define ASK(n) SAYS("user", WORD(n))
#define CALL(id, name) "{\"id\":\"" id "\",\"function\":{\"name\":\"" name "\",\"arguments\":@}}"
#define CALLS(more, calls) "{\"role\":\"assistant\"," more "\"tool_calls\":[" calls "]}"
#define RESULT(id, content)                                                                        \
    "{\"role\":\"tool\",\"tool_call_id\":\"" id "\",\"content\":" content "}"
#define ROUND(more, result)                                                                        \
    ASK(1) "," CALLS(more, CALL("a00000001", "Qz2")) "," RESULT("a00000001", result)
#define THOUGHT "\"reasoning_content\":\"Qz7\","
#define TOOLS                                                                                      \
    "\"tools\":[{\"type\":\"function\",\"function\":{\"name\":\"Qz0\",\"description\":\"Qz0\","    \
    "\"parameters\":{\"type\":\"object\",\"required\":[\"Qz0\"],\"properties\":{\"Qz0\":"          \
    "{\"type\":\"string\",\"description\":\"Qz0\"}}}}}],"

typedef struct {
    weir_tokenizer *t;
    weir_chat_template *template;
    weir_rendering rendering;
    weir_buffer text; /* the latest sample's; empty if it failed */
    bool opens_thought, lacks_memory;
} prober;

/* An @ in `messages` stands for a call's arguments. The text lasts until the next sample. */
static weir_span render(prober *p, const char *fields, const char *messages)
{
    weir_buffer json = {0};
    weir_buffer_printf(&json, "{%s\"messages\":[", fields);
    for (weir_span rest = weir_span_of(messages), part; rest.length;) {
        const bool has_call = weir_span_cut(&rest, "@", &part);
        weir_buffer_append(&json, part.text, part.length);
        if (has_call)
            weir_buffer_append_text(&json, p->template->habits & WEIR_TAKES_TEXT_ARGUMENTS
                                               ? "\"{\\\"Qz3\\\": \\\"Qz4\\\"}\""
                                               : "{\"Qz3\":\"Qz4\"}");
    }
    weir_buffer_append_text(&json, "]}");
    weir_request request = {0};
    weir_jinja_output out = {0};
    p->rendering.request = &request;
    weir_status st = json.failed
                         ? WEIR_E_MEMORY
                         : weir_request_read_json(&request, weir_span_of_buffer(&json), NULL);
    if (!st) st = weir_template_render(&p->rendering, &out, NULL);
    p->opens_thought = p->t->format && weir_output_ends_with(&out, p->t->format->thought_opening);
    weir_buffer_truncate(&p->text, 0);
    weir_buffer_append(&p->text, out.text.data, out.text.length);
    p->lacks_memory |= p->text.failed || (st == WEIR_E_MEMORY && !request.quota.was_exceeded);
    p->rendering.request = NULL;
    weir_jinja_output_free(&out);
    weir_request_free(&request);
    weir_buffer_free(&json);
    return weir_span_of_buffer(&p->text);
}

/* Whether the words with these digits stand in that order, and no list of parts stands whole. */
static bool shows(weir_span text, const char *digits)
{
    if (!text.length || weir_span_contains(text, "'text': 'Qz") ||
        weir_span_contains(text, "\"text\": \"Qz"))
        return false;
    for (weir_span before; *digits; digits++)
        if (!weir_span_cut(&text, (const char[]){'Q', 'z', *digits, 0}, &before)) return false;
    return true;
}

/* For telling whether two samples came out alike. */
static uint64_t digest(weir_span text)
{
    uint64_t state = 0;
    for (size_t i = 0; i < text.length; i++) state = state * 1000003 + (uint8_t)text.text[i];
    return state;
}

/* ---- Habits ---- */

/* Text is better where it gives the same, since the model's own spelling then comes back. */
static void probe_arguments(prober *p)
{
    unsigned *habits = &p->template->habits;
    const unsigned others = *habits;
    for (int has_null = 0; has_null < 2; has_null++) {
        const unsigned base =
            others | WEIR_WRITES_CALLS | (has_null ? WEIR_NEEDS_NULL_BESIDE_CALLS : 0);
        *habits = base;
        weir_span text = render(p, TOOLS, ROUND("", WORD(5)));
        const bool takes_object = shows(text, "34") && !weir_span_contains(text, "{'Qz3'");
        const uint64_t from_object = digest(text);
        *habits = base | WEIR_TAKES_TEXT_ARGUMENTS;
        text = render(p, TOOLS, ROUND("", WORD(5)));
        if (takes_object && digest(text) != from_object) *habits = base;
        if (takes_object) *habits |= WEIR_TAKES_OBJECT_ARGUMENTS;
        if (takes_object || shows(text, "34")) return;
    }
    *habits = others;
}

/* Sets a habit if Qz1 shows only with it. */
static void probe_need(prober *p, unsigned habit, const char *messages)
{
    if (shows(render(p, "", messages), "1")) return;
    p->template->habits |= habit;
    if (!shows(render(p, "", messages), "1")) p->template->habits &= ~habit;
}

static void probe_habits(prober *p)
{
    static const struct {
        unsigned habit;
        const char *fields, *messages, *shown;
    } samples[] = {
        {WEIR_TAKES_SYSTEM, "", SAYS("system", WORD(1)) "," ASK(2), "12"},
        {WEIR_TAKES_TWO_SYSTEMS, "", SAYS("system", WORD(1)) "," SAYS("system", WORD(2)) "," ASK(3),
         "123"},
        {WEIR_TAKES_LATER_SYSTEM, "", ASK(1) "," SAYS("system", WORD(2)) "," ASK(3), "123"},
        {WEIR_DECLARES_TOOLS, TOOLS, ASK(1), "0"},
        {WEIR_TELLS_SCHEMA,
         "\"response_format\":{\"type\":\"json_schema\",\"json_schema\":{\"schema\":" WORD(8) "}},",
         SAYS("system", WORD(1)) "," ASK(2), "8"},
        {WEIR_WRITES_RESULTS, TOOLS, ROUND("", WORD(5)), "15"},
        {WEIR_WRITES_STRAY_RESULTS, TOOLS, ASK(1) "," RESULT("a00000001", WORD(2)), "12"},
        {WEIR_WRITES_TWO_CALLS, TOOLS,
         ASK(1) "," CALLS("", CALL("a00000001", "Qz2") "," CALL("a00000002", "Qz2")) "," RESULT(
             "a00000001", WORD(5)) "," RESULT("a00000002", WORD(6)),
         "44"},
        {WEIR_TAKES_THOUGHT_AND_TEXT, TOOLS, ROUND(THOUGHT "\"content\":\"Qz6\",", WORD(5)), ""},
        {WEIR_TAKES_PART_LISTS << WEIR_ROLE_SYSTEM, "", SAYS("system", LIST(1, 2)) "," ASK(3),
         "12"},
        {WEIR_TAKES_PART_LISTS << WEIR_ROLE_USER, "", SAYS("user", LIST(1, 2)), "12"},
        {WEIR_TAKES_PART_LISTS << WEIR_ROLE_ASSISTANT, "",
         ASK(1) "," SAYS("assistant", LIST(2, 3)) "," ASK(4), "23"},
        {WEIR_TAKES_PART_LISTS << WEIR_ROLE_TOOL, TOOLS, ROUND("", LIST(5, 6)), "56"},
    };
    probe_need(p, WEIR_NEEDS_PART_LISTS, ASK(1));
    probe_need(p, WEIR_NEEDS_THOUGHTS, ASK(2) "," SAYS("assistant", WORD(1)) "," ASK(3));
    probe_arguments(p);
    for (size_t i = 0; i < WEIR_COUNT(samples); i++) {
        p->template->habits |= samples[i].habit;
        if (!shows(render(p, samples[i].fields, samples[i].messages), samples[i].shown))
            p->template->habits &= ~samples[i].habit;
    }
}

/* ---- Thinking ---- */

static uint64_t render_thinking(prober *p, weir_setting thinks, const char *effort)
{
    p->rendering.thinks = thinks;
    p->rendering.effort = effort;
    const uint64_t result = digest(render(p, "", ASK(1)));
    p->rendering.thinks = WEIR_UNSET;
    p->rendering.effort = NULL;
    return result;
}

static bool is_quoted(const weir_buffer *source, const char *word)
{
    char quoted[2][16];
    snprintf(quoted[0], sizeof *quoted, "'%s'", word);
    snprintf(quoted[1], sizeof *quoted, "\"%s\"", word);
    const weir_span text = weir_span_of_buffer(source);
    return weir_span_contains(text, quoted[0]) || weir_span_contains(text, quoted[1]);
}

/* Each effort gets the nearest that the template names and accepts. One that writes whatever it is
 * given, as gpt-oss's does, is taken to know low, medium and high. */
static void probe_efforts(prober *p)
{
    static const char *const choices[WEIR_N_EFFORTS][3] = {
        [WEIR_EFFORT_OFF] = {"no_think", "none", "low"},
        [WEIR_EFFORT_LOW] = {"low", "medium", "high"},
        [WEIR_EFFORT_MEDIUM] = {"medium", "high"},
        [WEIR_EFFORT_HIGH] = {"high", "medium"},
        [WEIR_EFFORT_MAX] = {"max", "xhigh", "high"}};
    if (!weir_span_contains(weir_span_of_buffer(&p->template->source), "reasoning_effort")) return;
    render_thinking(p, WEIR_YES, "Qz9");
    const char *usual = shows(weir_span_of_buffer(&p->text), "9") ? "low medium high" : "";
    for (size_t e = 0; e < WEIR_N_EFFORTS; e++)
        for (size_t i = 0; i < WEIR_COUNT(*choices) && choices[e][i] && !p->template->efforts[e];
             i++) {
            const char *name = choices[e][i];
            if (!(*usual ? strstr(usual, name) != NULL : is_quoted(&p->template->source, name)))
                continue;
            render_thinking(p, e == WEIR_EFFORT_OFF ? WEIR_NO : WEIR_YES, name);
            if (p->text.length) p->template->efforts[e] = name;
        }
}

/* Whether it writes an earlier thought, if only an empty one, or takes one out of the content. */
static bool handles_thoughts(prober *p)
{
    const weir_chat_format *format = p->t->format;
    if (shows(render(p, TOOLS, ROUND(THOUGHT, WORD(5))), "7")) return true;
    weir_span text = render(p, "", ASK(1) "," SAYS("assistant", WORD(2)) "," ASK(3));
    if (weir_span_contains(text, format->markers[format->thought_marker])) return true;
    text = render(p, "", ASK(1) "," SAYS("assistant", "\"<think>Qz7</think>Qz2\"") "," ASK(3));
    return shows(text, "2") && !shows(text, "7");
}

static void probe_thinking(prober *p)
{
    weir_tokenizer *t = p->t;
    const int marker = t->format->thought_marker;
    const char *const *efforts = p->template->efforts;
    probe_efforts(p);
    const uint64_t off = render_thinking(p, WEIR_NO, NULL),
                   usual = render_thinking(p, WEIR_UNSET, NULL);
    const bool is_open_by_default = p->opens_thought;
    const bool has_switch = render_thinking(p, WEIR_YES, NULL) != off;
    render_thinking(p, WEIR_YES, efforts[WEIR_EFFORT_HIGH]);
    const bool opens = p->opens_thought;
    if (!(t->traits & WEIR_CAN_THINK) && (has_switch || opens || handles_thoughts(p)))
        t->traits |= WEIR_CAN_THINK | (has_switch ? 0 : WEIR_ALWAYS_THINKS);
    if (opens) p->template->habits |= WEIR_OPENS_THOUGHT;
    if (has_switch ? usual == off : opens && !is_open_by_default) t->traits |= WEIR_THINKS_IF_ASKED;
    if (!t->format->thought_opening || t->marker_ids[marker] == WEIR_NO_TOKEN)
        t->traits &= ~(unsigned)WEIR_CAN_THINK;
}

/* ---- The format ---- */

/* The control token that follows an answer, at the end of a text or else before a question. */
static int32_t find_end_of_turn(prober *p)
{
    static const char *const samples[] = {ASK(1) "," SAYS("assistant", WORD(2)),
                                          ASK(1) "," SAYS("assistant", WORD(2)) "," ASK(3)};
    int32_t id = WEIR_NO_TOKEN;
    p->rendering.is_finished = true;
    weir_encoding_list_controls(&p->t->encoding);
    for (size_t i = 0; i < WEIR_COUNT(samples) && id == WEIR_NO_TOKEN; i++) {
        weir_span text = render(p, "", samples[i]), before;
        weir_span_cut(&text, "Qz2", &before);
        id = weir_control_at(&p->t->encoding, weir_span_trim(text));
    }
    return id;
}

/* By how it writes a call; or, if it writes none or in an unknown way, by its turns. */
static void choose_format(prober *p)
{
    weir_tokenizer *t = p->t;
    const unsigned habits = p->template->habits;
    if (!render(p, TOOLS, ROUND(THOUGHT, WORD(5))).length && !render(p, TOOLS, ASK(1)).length)
        render(p, "", ASK(1));
    const weir_span sample = weir_span_of_buffer(&p->text);
    weir_reserve_tags(&t->encoding.vocab, sample);
    const weir_chat_format *by_call =
        weir_format_by_call(&t->encoding.vocab, sample, t->marker_ids);
    if (by_call) t->format = by_call;
    if (!t->format)
        t->format = weir_format_by_signature(&t->encoding.vocab, sample, "", t->marker_ids);
    if (!t->format) t->format = &weir_chat_custom;
    weir_format_find_markers(t->format, &t->encoding.vocab, t->marker_ids);
    t->traits = weir_format_traits(t->format, t->marker_ids) & ~(unsigned)WEIR_CAN_SEE;
    if ((!by_call && habits & WEIR_WRITES_CALLS) ||
        !(habits & WEIR_DECLARES_TOOLS || t->format->declare_tools))
        t->traits &= ~(unsigned)WEIR_CAN_CALL;
}

weir_status weir_template_probe(weir_tokenizer *t, bool is_chosen, int32_t *end_id, weir_error *err)
{
    weir_chat_template *template = &t->chat_template;
    weir_span source = weir_span_of_buffer(&template->source);
    const bool has_tags = weir_span_contains(source, "{{") || weir_span_contains(source, "{%");
    *end_id = WEIR_NO_TOKEN;
    if (is_chosen && !has_tags)
        return weir_fail(err, WEIR_E_CORRUPT,
                         "the chat template has no {{ or {%%, so it could write no message; give "
                         "a Jinja template");
    t->format = weir_format_by_signature(&t->encoding.vocab, has_tags ? weir_span_of("") : source,
                                         source.length ? "" : t->model_type, t->marker_ids);
    if (has_tags && (is_chosen || t->format != &weir_chat_k3)) t->format = NULL;
    if (t->format) t->traits = weir_format_traits(t->format, t->marker_ids);
    if (t->format ? t->format->write != NULL : !has_tags) return WEIR_OK;
    if (t->format) source = weir_span_of(t->format->stand_in);
    const weir_status st = weir_jinja_parse(source, &template->parsed, &template->fault);
    if (st == WEIR_E_MEMORY) return weir_fail_memory(err);
    if (st && is_chosen)
        return weir_fail(err, st, "the chat template: %s", template->fault.message);
    if (st) return WEIR_OK; /* raw text needs none */
    prober p = {t, template, .rendering = {t, .steps_left = MOST_STEPS}};
    probe_habits(&p);
    choose_format(&p);
    probe_thinking(&p);
    *end_id = find_end_of_turn(&p);
    if (weir_tokenizer_marker(t, *end_id) >= 0) *end_id = WEIR_NO_TOKEN;
    weir_buffer_free(&p.text);
    return p.lacks_memory ? weir_fail_memory(err) : WEIR_OK;
}
