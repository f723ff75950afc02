#include "prompting.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/messages.h"

/* Without a charge to raise, it keeps to the allowance of the last time. */
static void write_chat(request_prompt *p, const service *s, memory_charge *charge, api_request *r)
{
    const date_text today = local_date();
    weir_chat_options options = {.size = sizeof options,
                                 .effort = s->options.effort,
                                 .date = today.text,
                                 .measure_image = request_images_measure,
                                 .user = &p->files};
    byte_buffer text = {0};
    bytes_add_json(&text, json_incref(r->chat));
    if (!p->files.n_opened) { /* it will not be written again */
        json_decref(r->chat);
        r->chat = NULL;
    }
    weir_error err;
    weir_status status = fail_memory(&err);
    while (!text.failed) {
        options.max_bytes = p->allowance;
        p->files.n_shown = 0;
        status =
            weir_prompt_from_json(s->tokenizer, text.data, text.length, &options, &p->prompt, &err);
        if (status != WEIR_E_BUDGET || !charge || !charge_raise(charge, &p->allowance, &r->fault))
            break;
    }
    if (status || weir_prompt_keep_date(p->prompt, s->tokenizer, s->prefixes, &err))
        fault_of_input(&r->fault, &err);
    p->n_images = p->files.n_shown;
    bytes_free(&text);
}

static void write_text(request_prompt *p, const service *s, api_request *r)
{
    const char *text = json_string_value(r->raw);
    const size_t length = json_string_length(r->raw);
    const bool parses_special = field_of(r->body, "parse_special")
                                    ? read_flag(r, r->body, "parse_special")
                                    : s->options.parses_special;
    weir_error err;
    if (!parses_special) {
        if (weir_prompt_from_text(s->tokenizer, text, length, &p->prompt, &err))
            fault_of_input(&r->fault, &err);
        return;
    }
    /* The prompt of no text is the start token, if there is one. The text may spell that too. */
    weir_prompt *empty = NULL;
    int32_t *ids = NULL;
    size_t n_ids, n_start;
    if (weir_prompt_from_text(s->tokenizer, "", 0, &empty, &err) ||
        weir_tokenize_special(s->tokenizer, text, length, &ids, &n_ids, &err)) {
        fault_of_input(&r->fault, &err);
    } else {
        const int32_t *start = weir_prompt_ids(empty, &n_start);
        if (n_start && !(n_ids && *ids == *start)) bytes_add(&p->ids, start, sizeof *start);
        bytes_add(&p->ids, ids, n_ids * sizeof *ids);
    }
    weir_free(ids);
    weir_prompt_free(empty);
}

static void copy_ids(request_prompt *p, const service *s, api_request *r)
{
    for (size_t i = 0; i < json_array_size(r->raw) && !r->fault.status; i++) {
        const json_int_t id = json_integer_value(json_array_get(r->raw, i));
        if (id < 0 || id >= s->info.vocab_size)
            fault_field(&r->fault, "prompt", "has an id outside the vocabulary of %u",
                        s->info.vocab_size);
        bytes_add(&p->ids, &(int32_t){(int32_t)id}, sizeof(int32_t));
    }
}

static void read_biases(request_prompt *p, const service *s, api_request *r)
{
    const char *key;
    json_t *value;
    json_object_foreach (r->logit_bias, key, value) {
        const unsigned long long id = strtoull(key, NULL, 10);
        if (!*key || key[strspn(key, "0123456789")] || id >= s->info.vocab_size)
            fault_field(&r->fault, "logit_bias", "has a key that is not a token id below %u",
                        s->info.vocab_size);
        const weir_bias bias = {(int32_t)id, (float)json_number_value(value)};
        bytes_add(&p->biases, &bias, sizeof bias);
    }
}

static void take_ids(request_prompt *p, const service *s, api_fault *fault)
{
    if (p->prompt) {
        size_t n_ids;
        const int32_t *ids = weir_prompt_ids(p->prompt, &n_ids);
        p->ids.length = 0;
        bytes_add(&p->ids, ids, n_ids * sizeof *ids);
    }
    p->n_positions = p->ids.length / sizeof(int32_t);
    if (p->ids.failed) fault_memory(fault);
    for (size_t i = 0; i < p->n_images && !fault->status; i++) {
        request_image *image = p->files.shown[i];
        weir_error err;
        image->cost.size = sizeof image->cost;
        if (!image->cost.n_positions &&
            weir_image_measure(s->model, image->file.size, s->options.image_positions, &image->cost,
                               &err))
            fault_of_input(fault, &err);
        else
            p->n_positions += image->cost.n_positions - 1;
    }
}

/* The newest image that can never fit beside the newer ones and the context, or NULL. */
static request_image *find_excess_image(const request_prompt *p, const memory_charge *charge,
                                        weir_error *err)
{
    const service *s = charge->service;
    const uint64_t n_positions =
        p->n_positions < s->shares.context_size ? p->n_positions + 1 : s->shares.context_size;
    uint64_t kept = weir_context_bytes(s->model, (uint32_t)n_positions), working = 0;
    for (size_t i = p->n_images; i--;) {
        request_image *image = p->files.shown[i];
        const uint64_t own = image->cost.working_bytes + image_file_decoding_bytes(&image->file);
        kept += image->cost.kept_bytes;
        if (own > working) working = own;
        if (kept + working <= s->shares.most_bytes) continue;
        error_set(err, WEIR_E_BUDGET,
                  "%s takes more than the %" PRIu64
                  " KiB that the budget has for a request; shrink it, "
                  "lower --image-positions, or raise --budget",
                  image->file.name, s->shares.most_bytes >> 10);
        return image;
    }
    return NULL;
}

void prompt_write(request_prompt *p, memory_charge *charge, api_request *r)
{
    const service *s = charge->service;
    p->allowance = charge->bytes / 2; /* the other half is for our own copies */
    request_images_open(&p->files, r, s->takes_images);
    if (r->fault.status) return;
    if (!s->tokenizer && (!json_is_array(r->raw) || json_array_size(r->stops) || r->has_logprobs ||
                          r->raw_schema.length))
        fault_set(&r->fault, 400, NULL,
                  "this model has no tokenizer files, so it only continues token ids in "
                  "/v1/completions, without stop, logprobs or response_format");
    else if (r->chat)
        write_chat(p, s, charge, r);
    else if (json_is_array(r->raw))
        copy_ids(p, s, r);
    else
        write_text(p, s, r);
    take_ids(p, s, &r->fault);
    weir_error err;
    while (!r->fault.status && (p->failed_image = find_excess_image(p, charge, &err)))
        prompt_leave_out_image(p, s, r, &err);
    read_biases(p, s, r);
    if (p->biases.failed) fault_memory(&r->fault);
    if (!p->n_positions) fault_field(&r->fault, "prompt", "must not be empty");
}

weir_status prompt_attach(request_prompt *p, const service *s, weir_progress progress,
                          weir_error *err)
{
    const weir_image_options options = {
        .size = sizeof options, .max_positions = s->options.image_positions, .progress = progress};
    p->failed_image = NULL;
    for (size_t i = 0; i < p->n_images; i++) {
        const weir_status status =
            image_file_attach(&p->files.shown[i]->file, s->model, &options, &p->images[i], err);
        if (status) {
            p->failed_image = p->files.shown[i];
            return status;
        }
    }
    return WEIR_OK;
}

bool prompt_leave_out_image(request_prompt *p, const service *s, api_request *r,
                            const weir_error *err)
{
    const bool is_servers = err->status == WEIR_E_CANCELLED || err->status == WEIR_E_IO;
    request_image *image = p->failed_image;
    p->failed_image = NULL;
    if (!image || is_servers || !request_image_leave_out(image, r, err)) return false;
    prompt_detach(p);
    weir_prompt_free(p->prompt);
    p->prompt = NULL;
    write_chat(p, s, NULL, r);
    take_ids(p, s, &r->fault);
    return !r->fault.status;
}

void prompt_detach(request_prompt *p)
{
    for (size_t i = 0; i < p->n_images; i++) {
        weir_image_free(p->images[i]);
        p->images[i] = NULL;
    }
}

void prompt_free(request_prompt *p)
{
    prompt_detach(p);
    request_images_free(&p->files);
    bytes_free(&p->ids);
    bytes_free(&p->biases);
    weir_prompt_free(p->prompt);
}
