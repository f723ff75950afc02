/* Walks the tree: scopes, expressions, macros, loops and statements. */
#include "base/numbers.h"
#include "jinja/jinja.h"
#include "jinja/tree.h"

/* Keeps the locals of rarer nodes out of the frames that recur. */
#define NOT_INLINED __attribute__((noinline))

typedef struct binding {
    struct binding *older;
    weir_span name;
    jinja_value value;
} binding;

/* Each pass of a loop and each call has its own, and only the innermost is assigned to. */
struct jinja_scope {
    jinja_scope *outer; /* NULL at the top, which has the caller's `variables` */
    binding *bindings;
    const jinja_value *variables;
};

/* A loop with a condition tests each item only once it needs to know, since its body may change
 * the answer. */
struct jinja_loop {
    const jinja_node *node;
    jinja_scope *scope;
    jinja_value all, kept; /* the same, without a condition */
    uint32_t n_tested, index, depth;
    jinja_namespace last_change;
};

typedef enum { GO_ON, BREAK, CONTINUE } flow;

static jinja_value evaluate(jinja *j, jinja_scope *scope, const jinja_node *n);
static flow execute(jinja *j, jinja_scope *scope, const jinja_node *n);

/* ---- Variables ---- */

static jinja_scope *new_scope(jinja *j, jinja_scope *outer)
{
    jinja_scope *scope = weir_jinja_allocate(j, 1, sizeof *scope);
    scope->outer = outer;
    return scope;
}

static binding *find_binding(jinja *j, const jinja_scope *scope, weir_span name)
{
    binding *b = scope->bindings;
    size_t work = 4;
    for (; b && !(b->name.length == name.length && weir_span_equal(b->name, name)); b = b->older)
        work += 1 + name.length / 8;
    jinja_spend(j, work / 8);
    return b;
}

static NOT_INLINED jinja_value look_up(jinja *j, const jinja_scope *scope, jinja_value name)
{
    for (;; scope = scope->outer) {
        const binding *b = find_binding(j, scope, jinja_span(name));
        if (b) return b->value;
        if (!scope->outer) break;
    }
    const jinja_value *given = weir_jinja_find(j, *scope->variables, name);
    if (given) return *given;
    const jinja_builtin *function = weir_jinja_builtin(weir_jinja_functions, jinja_span(name));
    return function ? (jinja_value){JINJA_FUNCTION, .builtin = function}
                    : jinja_undefined(jinja_span(name));
}

static void define(jinja *j, jinja_scope *scope, weir_span name, jinja_value value)
{
    binding *b = find_binding(j, scope, name);
    if (!b) {
        b = weir_jinja_allocate(j, 1, sizeof *b);
        *b = (binding){scope->bindings, .name = name};
        scope->bindings = b;
    }
    b->value = value;
}

static void set_field(jinja *j, jinja_namespace *fields, jinja_value name, jinja_value value)
{
    const bool is_new = !weir_jinja_find(j, fields->dict, name);
    if (is_new) fields->dict = weir_jinja_copy_dict(j, fields->dict, 1);
    weir_jinja_set(j, &fields->dict, name, value);
    if (is_new || (value.type != JINJA_NONE && !jinja_is_whole(value)))
        j->oldest_written = WEIR_MIN(j->oldest_written, fields->position);
}

static NOT_INLINED void assign(jinja *j, jinja_scope *scope, const jinja_node *target,
                               jinja_value value)
{
    if (target->kind == JINJA_NODE_NAME) {
        define(j, scope, jinja_span(target->value), value);
    } else if (target->kind == JINJA_NODE_ATTRIBUTE) {
        const jinja_value owner = look_up(j, scope, target->a->value);
        if (owner.type != JINJA_NAMESPACE)
            weir_jinja_misuse(j, owner, "have an attribute set, as a namespace can");
        set_field(j, owner.fields, target->value, value);
    } else {
        const jinja_value items = weir_jinja_iterate(j, value);
        uint32_t i = 0;
        for (target = target->a; target && i < items.length; target = target->next)
            assign(j, scope, target, weir_jinja_item(items, i++));
        if (target || i < items.length)
            weir_jinja_fail(j, "there are too %s values to unpack", target ? "few" : "many");
    }
}

/* ---- Loops ---- */

/* Whether the loop has an item at that index. */
static bool reaches(jinja *j, jinja_loop *loop, uint32_t index)
{
    while (loop->kept.length <= index && loop->n_tested < loop->all.length) {
        const jinja_value item = weir_jinja_item(loop->all, loop->n_tested++);
        jinja_scope *scope = new_scope(j, loop->scope);
        assign(j, scope, loop->node->a, item);
        if (weir_jinja_is_true(evaluate(j, scope, loop->node->c))) jinja_push(&loop->kept, item);
    }
    return index < loop->kept.length;
}

static jinja_value cycle(jinja *j, const jinja_call *call)
{
    if (!call->n_args) weir_jinja_fail(j, "loop.cycle needs values");
    return call->args[call->self.loop->index % call->n_args];
}

static jinja_value changed(jinja *j, const jinja_call *call)
{
    jinja_namespace *last = &call->self.loop->last_change;
    const jinja_value values = {JINJA_TUPLE, .length = call->n_args, .items = call->args};
    if (weir_jinja_equal(j, last->dict, values)) return jinja_bool(false);
    last->dict = values;
    j->oldest_written = WEIR_MIN(j->oldest_written, last->position);
    return jinja_bool(true);
}

jinja_value weir_jinja_loop_attribute(jinja *j, jinja_value self, weir_span name)
{
    static const jinja_builtin methods[] = {
        {"cycle", cycle, 0, "*"}, {"changed", changed, 0, "*"}, {0}};
    jinja_loop *loop = self.loop;
    const uint32_t i = loop->index;
    if (weir_span_is(name, "index0")) return jinja_int(i);
    if (weir_span_is(name, "index")) return jinja_int(i + 1);
    if (weir_span_is(name, "first")) return jinja_bool(!i);
    if (weir_span_is(name, "last")) return jinja_bool(!reaches(j, loop, i + 1));
    if (weir_span_is(name, "previtem") && i) return weir_jinja_item(loop->kept, i - 1);
    if (weir_span_is(name, "nextitem") && reaches(j, loop, i + 1))
        return weir_jinja_item(loop->kept, i + 1);
    if (weir_span_is(name, "depth0")) return jinja_int(loop->depth);
    if (weir_span_is(name, "depth")) return jinja_int(loop->depth + 1);
    const int64_t skipped = weir_span_is(name, "length")      ? 0
                            : weir_span_is(name, "revindex")  ? (int64_t)i
                            : weir_span_is(name, "revindex0") ? (int64_t)i + 1
                                                              : -1;
    if (skipped >= 0 && !reaches(j, loop, UINT32_MAX))
        return jinja_int(loop->kept.length - skipped);
    const jinja_builtin *method = weir_jinja_builtin(methods, name);
    return method ? weir_jinja_bind(j, method, self) : JINJA_NO_VALUE;
}

static NOT_INLINED jinja_loop *new_loop(jinja *j, jinja_scope *scope, const jinja_node *n,
                                        jinja_value over)
{
    const uint64_t position = j->top;
    jinja_loop *loop = weir_jinja_allocate(j, 1, sizeof *loop);
    const jinja_value all = weir_jinja_iterate(j, over);
    const jinja_value kept = n->c ? weir_jinja_list(j, all.length) : all;
    *loop = (jinja_loop){n, scope, all, kept, kept.length, .last_change.position = position};
    return loop;
}

static NOT_INLINED jinja_scope *start_pass(jinja *j, jinja_loop *loop)
{
    jinja_scope *scope = new_scope(j, loop->scope);
    define(j, scope, weir_span_of("loop"), (jinja_value){JINJA_LOOP, .loop = loop});
    assign(j, scope, loop->node->a, weir_jinja_item(loop->kept, loop->index));
    return scope;
}

/* Whether the passes that remain would do nothing. In place of `break`, some templates put a loop's
 * whole body under `if not ns.found`, which would make a long conversation cost its square. */
static NOT_INLINED bool is_spent(jinja *j, const jinja_loop *loop)
{
    const jinja_node *target = loop->node->a, *guard = loop->node->body;
    if (loop->node->c || target->kind != JINJA_NODE_NAME || !guard || guard->next ||
        guard->kind != JINJA_NODE_IF)
        return false;
    const jinja_node *flag = guard->a->kind == JINJA_NODE_NOT ? guard->a->a : guard->a;
    if (flag->kind != JINJA_NODE_ATTRIBUTE || flag->a->kind != JINJA_NODE_NAME) return false;
    const weir_span owner = jinja_span(flag->a->value);
    if (weir_span_is(owner, "loop") || weir_span_equal(owner, jinja_span(target->value)) ||
        look_up(j, loop->scope, flag->a->value).type != JINJA_NAMESPACE)
        return false;
    return weir_jinja_is_true(evaluate(j, loop->scope, guard->a)) ? !guard->body : !guard->b;
}

static flow run_loop(jinja *j, jinja_loop *loop)
{
    bool has_finished_a_pass = false;
    flow how = GO_ON;
    for (uint32_t i = 0; how != BREAK && reaches(j, loop, i); i++) {
        if (has_finished_a_pass && is_spent(j, loop)) break;
        const uint64_t top = j->top, oldest_written = j->oldest_written;
        j->oldest_written = UINT64_MAX;
        loop->index = i;
        how = execute(j, start_pass(j, loop), loop->node->body);
        has_finished_a_pass |= how == GO_ON;
        if (j->oldest_written >= top) weir_jinja_release(j, top);
        j->oldest_written = WEIR_MIN(j->oldest_written, oldest_written);
    }
    const jinja_node *otherwise = has_finished_a_pass ? NULL : loop->node->a->next;
    return otherwise ? execute(j, new_scope(j, loop->scope), otherwise) : GO_ON;
}

/* ---- Calls ---- */

static uint32_t count_nodes(const jinja_node *n)
{
    uint32_t count = 0;
    for (; n; n = n->next) count++;
    return count;
}

static NOT_INLINED void add_argument(jinja *j, const jinja_node *n, jinja_value v,
                                     jinja_value *args, jinja_value *keywords)
{
    if (n->kind == JINJA_NODE_KEYWORD) {
        weir_jinja_set(j, keywords, n->value, v);
    } else if (n->kind != JINJA_NODE_SPREAD) {
        jinja_push(args, v);
    } else if (n->variant == 1) {
        const jinja_value before = *args, items = weir_jinja_iterate(j, v);
        *args = weir_jinja_list(j, (uint64_t)before.length + items.length + count_nodes(n));
        for (uint32_t i = 0; i < before.length; i++) jinja_push(args, before.items[i]);
        for (uint32_t i = 0; i < items.length; i++) jinja_push(args, weir_jinja_item(items, i));
    } else {
        if (v.type != JINJA_DICT) weir_jinja_misuse(j, v, "give keyword arguments");
        *keywords = weir_jinja_copy_dict(j, *keywords, (uint64_t)v.length + count_nodes(n));
        for (size_t i = 0; i < v.length; i++)
            weir_jinja_set(j, keywords, v.items[2 * i], v.items[2 * i + 1]);
    }
}

static void evaluate_arguments(jinja *j, jinja_scope *scope, const jinja_node *first,
                               jinja_call *call)
{
    if (!first) return;
    uint32_t n_keywords = 0, n_others = 0;
    for (const jinja_node *n = first; n; n = n->next)
        ++*(n->kind == JINJA_NODE_KEYWORD ? &n_keywords : &n_others);
    jinja_value args = weir_jinja_list(j, n_others);
    if (n_keywords) call->keywords = weir_jinja_dict(j, n_keywords);
    for (const jinja_node *n = first; n; n = n->next) {
        const bool is_wrapped = n->kind == JINJA_NODE_KEYWORD || n->kind == JINJA_NODE_SPREAD;
        add_argument(j, n, evaluate(j, scope, is_wrapped ? n->a : n), &args, &call->keywords);
    }
    call->args = args.items;
    call->n_args = args.length;
}

/* Defines `caller`, and `kwargs` as the keywords that name no parameter. */
static void pass_extra_keywords(jinja *j, jinja_scope *scope, const jinja_node *macro,
                                const jinja_call *call)
{
    const bool takes_any = macro->variant & JINJA_USES_KWARGS;
    jinja_value extra = takes_any ? weir_jinja_dict(j, call->keywords.length) : JINJA_NO_VALUE;
    if (macro->variant & JINJA_USES_CALLER)
        define(j, scope, weir_span_of("caller"), jinja_undefined(weir_span_of("caller")));
    for (size_t i = 0; i < call->keywords.length; i++) {
        const jinja_value *pair = &call->keywords.items[2 * i];
        const weir_span name = jinja_span(weir_jinja_text(j, *pair));
        binding *parameter = find_binding(j, scope, name);
        if (parameter && parameter->value.type == JINJA_UNDEFINED)
            parameter->value = pair[1];
        else if (takes_any)
            weir_jinja_set(j, &extra, pair[0], pair[1]);
        else
            weir_jinja_fail(j, "the macro %.*s takes no argument '%.*s'",
                            WEIR_SPAN_QUOTED(jinja_span(macro->value)), WEIR_SPAN_QUOTED(name));
    }
    if (takes_any) define(j, scope, weir_span_of("kwargs"), extra);
}

static NOT_INLINED jinja_scope *pass_arguments(jinja *j, jinja_value callee, const jinja_call *call)
{
    const jinja_node *macro = callee.macro;
    jinja_scope *scope = new_scope(j, callee.scope);
    uint32_t i = 0;
    for (const jinja_node *p = macro->a; p; p = p->next, i++)
        define(j, scope, jinja_span(p->value),
               i < call->n_args ? call->args[i] : jinja_undefined(jinja_span(p->value)));
    pass_extra_keywords(j, scope, macro, call);
    if (macro->variant & JINJA_USES_VARARGS) {
        jinja_value rest = weir_jinja_list(j, call->n_args);
        while (i < call->n_args) jinja_push(&rest, call->args[i++]);
        rest.type = JINJA_TUPLE;
        define(j, scope, weir_span_of("varargs"), rest);
    }
    if (i < call->n_args)
        weir_jinja_fail(j, "the macro %.*s takes at most %u arguments",
                        WEIR_SPAN_QUOTED(jinja_span(macro->value)), i);
    i = 0;
    for (const jinja_node *p = macro->a; p; p = p->next, i++)
        if (p->a && i >= call->n_args &&
            !(call->keywords.length && weir_jinja_find(j, call->keywords, p->value)))
            define(j, scope, jinja_span(p->value), evaluate(j, scope, p->a));
    return scope;
}

static NOT_INLINED jinja_value evaluate_call(jinja *j, jinja_scope *scope, const jinja_node *n)
{
    const jinja_value operand = evaluate(j, scope, n->a);
    jinja_call call = {.self = operand};
    evaluate_arguments(j, scope, n->b, &call);
    j->line = n->line;
    if (n->kind == JINJA_NODE_APPLY) {
        if (n->builtin) return weir_jinja_run(j, n->builtin, &call);
        weir_jinja_fail(j, "there is no filter or test '%.*s'",
                        WEIR_SPAN_QUOTED(jinja_span(n->value)));
    }
    if (operand.type == JINJA_FUNCTION) {
        if (operand.self) call.self = *operand.self;
        return weir_jinja_run(j, operand.builtin, &call);
    }
    const size_t start = j->text.length;
    if (operand.type == JINJA_MACRO) {
        execute(j, pass_arguments(j, operand, &call), operand.macro->body);
    } else if (operand.type == JINJA_LOOP && operand.loop->node->variant && call.n_args == 1) {
        jinja_loop *inner = new_loop(j, operand.loop->scope, operand.loop->node, call.args[0]);
        inner->depth = operand.loop->depth + 1;
        run_loop(j, inner);
    } else {
        weir_jinja_misuse(j, operand, "be called");
    }
    return weir_jinja_take(j, start);
}

/* ---- Expressions ---- */

static NOT_INLINED jinja_value evaluate_container(jinja *j, jinja_scope *scope, const jinja_node *n)
{
    const uint32_t count = count_nodes(n->a);
    jinja_value items = weir_jinja_list(j, count);
    for (const jinja_node *item = n->a; item; item = item->next)
        jinja_push(&items, evaluate(j, scope, item));
    items.type = (uint8_t)n->variant;
    if (n->kind == JINJA_NODE_ARRAY) return items;
    items.length /= 2;
    return weir_jinja_copy_dict(j, items, 0);
}

static NOT_INLINED jinja_value evaluate_operators(jinja *j, jinja_scope *scope, const jinja_node *n)
{
    jinja_value left = evaluate(j, scope, n->a), result = left;
    for (const jinja_node *operand = n->b; operand; operand = operand->next) {
        const jinja_value right = evaluate(j, scope, operand->a);
        result = weir_jinja_operate(j, (jinja_operator)operand->variant, left, right);
        if (n->kind == JINJA_NODE_COMPARE && !result.integer) break;
        left = n->kind == JINJA_NODE_COMPARE ? right : result;
    }
    return result;
}

/* Those that start from the value of `a`. */
static NOT_INLINED jinja_value evaluate_on_operand(jinja *j, jinja_scope *scope,
                                                   const jinja_node *n)
{
    const jinja_value a = evaluate(j, scope, n->a);
    jinja_value bounds[3];
    switch (n->kind) {
    case JINJA_NODE_ATTRIBUTE: return weir_jinja_attribute(j, a, n->value);
    case JINJA_NODE_SUBSCRIPT: return weir_jinja_subscript(j, a, evaluate(j, scope, n->b));
    case JINJA_NODE_NOT: return jinja_bool(!weir_jinja_is_true(a));
    case JINJA_NODE_AND: return weir_jinja_is_true(a) ? evaluate(j, scope, n->b) : a;
    case JINJA_NODE_OR: return weir_jinja_is_true(a) ? a : evaluate(j, scope, n->b);
    case JINJA_NODE_SIGN:
        if (!jinja_is_number(a)) weir_jinja_misuse(j, a, "have a sign");
        return weir_jinja_operate(j, JINJA_MULTIPLY, a, jinja_int(n->variant));
    case JINJA_NODE_CHOICE:
        n = weir_jinja_is_true(a) ? n->b : n->c;
        return n ? evaluate(j, scope, n) : jinja_undefined(weir_span_of("the missing else"));
    default:
        n = n->b;
        for (size_t i = 0; i < WEIR_COUNT(bounds); i++, n = n->next)
            bounds[i] = evaluate(j, scope, n);
        return weir_jinja_slice(j, a, bounds);
    }
}

static jinja_value evaluate(jinja *j, jinja_scope *scope, const jinja_node *n)
{
    jinja_value v;
    jinja_enter(j);
    switch (n->kind) {
    case JINJA_NODE_CONSTANT: v = n->value; break;
    case JINJA_NODE_NAME: v = look_up(j, scope, n->value); break;
    case JINJA_NODE_ARRAY:
    case JINJA_NODE_DICT: v = evaluate_container(j, scope, n); break;
    case JINJA_NODE_CALL:
    case JINJA_NODE_APPLY: v = evaluate_call(j, scope, n); break;
    case JINJA_NODE_OPERATE:
    case JINJA_NODE_COMPARE: v = evaluate_operators(j, scope, n); break;
    case JINJA_NODE_MACRO: v = (jinja_value){JINJA_MACRO, .macro = n, .scope = scope}; break;
    case JINJA_NODE_CAPTURE: {
        const size_t start = j->text.length;
        execute(j, new_scope(j, scope), n->body);
        v = weir_jinja_take(j, start);
        break;
    }
    default: v = evaluate_on_operand(j, scope, n);
    }
    jinja_leave(j);
    return v;
}

/* ---- Statements ---- */

static flow execute_one(jinja *j, jinja_scope *scope, const jinja_node *n)
{
    switch (n->kind) {
    case JINJA_NODE_PRINT: weir_jinja_print(j, evaluate(j, scope, n->a)); return GO_ON;
    case JINJA_NODE_SET: assign(j, scope, n->a, evaluate(j, scope, n->b)); return GO_ON;
    case JINJA_NODE_FOR: return run_loop(j, new_loop(j, scope, n, evaluate(j, scope, n->b)));
    case JINJA_NODE_IF:
        while (n && n->a && !weir_jinja_is_true(evaluate(j, scope, n->a)))
            if ((n = n->b)) j->line = n->line;
        return n ? execute(j, scope, n->body) : GO_ON;
    case JINJA_NODE_SCOPE: {
        jinja_scope *inner = new_scope(j, scope);
        for (const jinja_node *set = n->a; set; set = set->next)
            assign(j, inner, set->a, evaluate(j, scope, set->b));
        return execute(j, inner, n->body);
    }
    default: return n->kind == JINJA_NODE_BREAK ? BREAK : CONTINUE;
    }
}

static flow execute(jinja *j, jinja_scope *scope, const jinja_node *n)
{
    flow how = GO_ON;
    jinja_enter(j);
    for (; n && how == GO_ON; n = n->next) {
        j->line = n->line;
        how = execute_one(j, scope, n);
    }
    jinja_leave(j);
    return how;
}

typedef struct {
    const weir_jinja_template *parsed;
    const weir_jinja_job *job;
} rendering;

static void render(jinja *j, void *user)
{
    const rendering *r = user;
    const jinja_value variables = r->job->variables(j, r->job->user);
    execute(j, &(jinja_scope){.variables = &variables}, r->parsed->body);
}

weir_status weir_jinja_render(const weir_jinja_template *parsed, const weir_jinja_job *job,
                              weir_jinja_output *out, weir_error *err)
{
    jinja j = {.err = err, .most_steps = job->most_steps, .quota = job->quota};
    gmtime_r(&job->now, &j.now);
    j.most_text = WEIR_MIN(job->most_text, INT32_MAX);
    const weir_status st = weir_jinja_try(&j, render, &(rendering){parsed, job});
    weir_jinja_release(&j, 0);
    *out = (weir_jinja_output){j.text, j.origins, .n_steps = j.steps};
    memcpy(out->date_format, j.date_format, sizeof out->date_format);
    if (st) weir_jinja_output_free(out);
    return st;
}

void weir_jinja_output_free(weir_jinja_output *out)
{
    weir_buffer_free(&out->text);
    weir_buffer_free(&out->origins);
}
