#include "prompting.h"

#include <stdlib.h>
#include <string.h>

#include "data_url.h"

typedef struct {
    request_prompt *prompt;
    const service *service;
    api_fault *fault;
} image_reader;

static weir_status open_image(void *user, const char *url, size_t url_length, weir_image_size *size,
                              weir_error *err)
{
    const image_reader *reader = user;
    request_prompt *p = reader->prompt;
    api_fault *fault = reader->fault;
    char name[32];
    snprintf(name, sizeof name, "image %zu", p->n_images + 1);
    byte_buffer file = {0};
    const char *problem = data_url_decode(url, url_length, &file);
    if (problem) fault_set(fault, 400, "invalid_image_url", "%s %s", name, problem);
    if (!reader->service->takes_images) fault_set(fault, 400, NULL, "this model takes no images");
    if (p->n_images == PROMPT_MAX_IMAGES)
        fault_set(fault, 400, NULL, "a request may have at most %d images", PROMPT_MAX_IMAGES);
    if (!p->files) p->files = calloc(PROMPT_MAX_IMAGES, sizeof *p->files);
    if (file.failed || !p->files) fault_memory(fault);

    weir_status status = WEIR_E_ARGUMENT;
    if (!fault->status && p->files) {
        image_file *opened = &p->files[p->n_images++];
        status = image_file_from_bytes(opened, name, file.data ? file.data : "", file.length, err);
        *size = opened->size;
    }
    bytes_free(&file);
    return status;
}

/* An agent cannot take a result back, so refusing its image would end the conversation. */
static void mention_unseen_images(api_request *r)
{
    size_t i, j;
    json_t *message, *part;
    json_array_foreach (field_of(r->chat, "messages"), i, message) {
        if (!is_text(field_of(message, "role"), "tool")) continue;
        json_array_foreach (field_of(message, "content"), j, part) {
            if (!has_type(part, "image_url")) continue;
            chat_set(r, part, "type", json_string("text"));
            chat_set(r, part, "text", json_string("[An image, which this model cannot see.]"));
        }
    }
}

static void write_chat(request_prompt *p, const service *s, api_request *r)
{
    const date_text today = local_date();
    image_reader reader = {p, s, &r->fault};
    const weir_chat_options options = {.size = sizeof options,
                                       .effort = s->options.effort,
                                       .date = today.text,
                                       .measure_image = open_image,
                                       .user = &reader};
    if (!s->takes_images) mention_unseen_images(r);
    byte_buffer text = {0};
    bytes_add_json(&text, r->chat);
    r->chat = NULL;
    weir_error err = {0};
    if (text.failed)
        fault_memory(&r->fault);
    else if (weir_prompt_from_json(s->tokenizer, text.data, text.length, &options, &p->prompt,
                                   &err))
        fault_of_input(&r->fault, &err);
    bytes_free(&text);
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

void prompt_write(request_prompt *p, const service *s, api_request *r)
{
    weir_error err;
    if (!s->tokenizer && (!json_is_array(r->raw) || json_array_size(r->stops) || r->has_logprobs ||
                          r->raw_schema.length))
        fault_set(&r->fault, 400, NULL,
                  "this model has no tokenizer files, so it only continues token ids in "
                  "/v1/completions, without stop, logprobs or response_format");
    else if (r->chat)
        write_chat(p, s, r);
    else if (json_is_array(r->raw))
        copy_ids(p, s, r);
    else if (weir_prompt_from_text(s->tokenizer, json_string_value(r->raw),
                                   json_string_length(r->raw), &p->prompt, &err))
        fault_of_input(&r->fault, &err);
    if (p->prompt) {
        size_t n_ids;
        const int32_t *ids = weir_prompt_ids(p->prompt, &n_ids);
        bytes_add(&p->ids, ids, n_ids * sizeof *ids);
    }
    read_biases(p, s, r);
    p->n_positions = p->ids.length / sizeof(int32_t);
    if (p->ids.failed || p->biases.failed) fault_memory(&r->fault);
    if (!p->n_positions) fault_field(&r->fault, "prompt", "must not be empty");
}

weir_status prompt_attach(request_prompt *p, const service *s, weir_progress progress,
                          weir_error *err)
{
    const weir_image_options options = {
        .size = sizeof options, .max_positions = s->options.image_positions, .progress = progress};
    size_t n_more = 0;
    for (size_t i = 0; i < p->n_images; i++) {
        const weir_status status =
            image_file_attach(&p->files[i], s->model, &options, &p->images[i], err);
        if (status) return status;
        n_more += weir_image_positions(p->images[i]) - 1;
    }
    p->n_positions = p->ids.length / sizeof(int32_t) + n_more;
    return WEIR_OK;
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
    for (size_t i = 0; i < p->n_images; i++) image_file_close(&p->files[i]);
    free(p->files);
    bytes_free(&p->ids);
    bytes_free(&p->biases);
    weir_prompt_free(p->prompt);
}
