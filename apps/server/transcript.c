#include "transcript.h"

#include <stdlib.h>
#include <string.h>

#include "dialect.h"

void transcript_free(transcript *t)
{
    for (size_t i = 0; i < t->n_items; i++) {
        bytes_free(&t->items[i].text);
        bytes_free(&t->items[i].name);
        bytes_free(&t->items[i].call_id);
        json_decref(t->items[i].logprobs);
    }
    free(t->items);
    bytes_free(&t->out);
}

void transcript_begin(transcript *t)
{
    if (t->request->streams) t->dialect->begin(t);
}

reply_item *transcript_open_item(transcript *t)
{
    reply_item *last = t->n_items ? &t->items[t->n_items - 1] : NULL;
    return last && !last->is_closed ? last : NULL;
}

bool transcript_keeps_logprobs(const transcript *t)
{
    return t->request->has_logprobs && (!t->request->streams || t->dialect->repeats_logprobs);
}

static void close_item(transcript *t, bool is_cut)
{
    reply_item *item = transcript_open_item(t);
    if (!item) return;
    item->is_closed = true;
    item->is_cut = is_cut;
    if (t->request->streams && t->dialect->close) t->dialect->close(t, item);
}

static reply_item *open_item(transcript *t, item_kind kind, const weir_event *event)
{
    close_item(t, false);
    if (!(t->n_items & (t->n_items - 1))) { /* capacities are powers of two */
        reply_item *items = realloc(t->items, (t->n_items ? 2 * t->n_items : 1) * sizeof *items);
        t->out.failed |= !items;
        if (!items) return NULL;
        t->items = items;
    }
    reply_item *item = &t->items[t->n_items];
    *item = (reply_item){.kind = kind, .index = t->n_items++, .call_index = t->n_calls};
    if (kind == ITEM_CALL) {
        t->n_calls++;
        bytes_add(&item->name, event->text, event->length);
        bytes_add(&item->call_id, event->call_id, strlen(event->call_id));
    }
    if (kind == ITEM_TEXT && transcript_keeps_logprobs(t) && !(item->logprobs = json_array()))
        t->out.failed = true;
    if (t->request->streams && t->dialect->open) t->dialect->open(t, item);
    return item;
}

void transcript_add(transcript *t, const weir_event *event, json_t *logprobs)
{
    if (event->type == WEIR_EVENT_CALL) open_item(t, ITEM_CALL, event);
    if (event->type == WEIR_EVENT_CALL || event->type > WEIR_EVENT_ARGUMENTS) return;
    const item_kind kind = event->type == WEIR_EVENT_REASONING ? ITEM_THINKING
                           : event->type == WEIR_EVENT_CONTENT ? ITEM_TEXT
                                                               : ITEM_CALL;
    reply_item *item = transcript_open_item(t);
    if (!item || item->kind != kind) item = kind == ITEM_CALL ? NULL : open_item(t, kind, event);
    if (!item) return;
    bytes_add(&item->text, event->text, event->length);
    if (item->logprobs && logprobs && json_array_extend(item->logprobs, logprobs))
        t->out.failed = true;
    if (!t->request->streams) return;
    json_t *text = json_stringn(event->text, event->length);
    t->dialect->delta(t, item, text, logprobs);
    json_decref(text);
}

void transcript_progress(transcript *t, uint64_t done, uint64_t total)
{
    if (t->request->streams && t->dialect->progress) t->dialect->progress(t, done, total);
}

void transcript_keep_alive(transcript *t)
{
    if (t->request->streams)
        t->dialect->keep_alive(t);
    else
        bytes_add(&t->out, "\n", 1); /* JSON may start with white space */
}

void transcript_end(transcript *t, const api_fault *fault)
{
    if (!fault) close_item(t, t->ending == ENDED_LENGTH || t->ending == ENDED_CONTEXT);
    if (!t->request->streams)
        bytes_add_json(&t->out, fault ? t->dialect->error(fault) : t->dialect->whole(t));
    else if (fault)
        t->dialect->fail(t, fault);
    else
        t->dialect->end(t);
}

void transcript_send_data(transcript *t, json_t *data)
{
    bytes_printf(&t->out, "data: ");
    bytes_add_json(&t->out, data);
    bytes_printf(&t->out, "\n\n");
    t->n_events++;
}

void transcript_send_event(transcript *t, json_t *data)
{
    bytes_printf(&t->out, "event: %s\n", type_of(data));
    transcript_send_data(t, data);
}

json_t *merged(json_t *object, json_t *more)
{
    const bool failed = json_object_update(object, more);
    json_decref(more);
    if (failed) json_decref(object);
    return failed ? NULL : object;
}

json_t *appended(json_t *array, json_t *value)
{
    if (!json_array_append_new(array, value)) return array;
    json_decref(array);
    return NULL;
}
