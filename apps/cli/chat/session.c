#include "chat/session.h"

#include "common/files.h"
#include "common/messages.h"

#ifdef WEIR_HAVE_JANSSON

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "values.h"

#define FORMAT "weir-session"

enum { VERSION = 1 };

/* ---- Reading ---- */

/* These leave the file's name out of their messages. */
static weir_status malformed(const char *what, weir_error *err)
{
    return fail(err, WEIR_E_CORRUPT, "%s", what);
}

/* An absent or null value leaves the text empty. */
static weir_status read_string(const json_t *object, const char *key, byte_buffer *text,
                               weir_error *err)
{
    const json_t *value = json_object_get(object, key);
    if (!value || json_is_null(value)) return WEIR_OK;
    if (!json_is_string(value)) return fail(err, WEIR_E_CORRUPT, "\"%s\" is not a string", key);
    return text_append(text, json_string_value(value), json_string_length(value), err);
}

static weir_status read_image(json_t *image, picture_list *pictures, weir_error *err)
{
    const char *name = "an image", *data;
    if (json_unpack(image, "{s?s, s:s}", "name", &name, "data", &data))
        return malformed("an image has no \"data\"", err);
    uint8_t *bytes = malloc(strlen(data) + 1);
    if (!bytes) return fail_memory(err);
    image_file file = {0};
    size_t length;
    const weir_status status = !weir_decode_base64(data, strlen(data), bytes, &length, NULL)
                                   ? image_file_from_bytes(&file, name, bytes, length, err)
                                   : malformed("an image's \"data\" is not base64", err);
    free(bytes);
    if (status) image_file_close(&file);
    return status ? status : pictures_add(pictures, &file, err);
}

/* The attached text is a string of its own, so that a file can be edited without counting bytes. */
static weir_status read_message(json_t *object, chat_message *message, weir_error *err)
{
    const char *role = json_string_value(json_object_get(object, "role"));
    if (!role || (strcmp(role, "user") && strcmp(role, "assistant")))
        return malformed("a message's \"role\" is neither \"user\" nor \"assistant\"", err);
    message->is_reply = !strcmp(role, "assistant");
    weir_status status = read_string(object, "attached", &message->text, err);
    message->attached_length = message->text.length;
    if (!status && message->text.length && json_string_length(json_object_get(object, "content")))
        status = text_append(&message->text, "\n\n", 2, err);
    if (!status) status = read_string(object, "content", &message->text, err);
    if (!status) status = read_string(object, "reasoning", &message->reasoning, err);
    const json_t *images = json_object_get(object, "images");
    for (size_t i = 0; !status && i < json_array_size(images); i++)
        status = read_image(json_array_get(images, i), &message->pictures, err);
    return status;
}

/* These only save work, so any that make no sense are left out. */
static weir_status read_last_turn(json_t *turn, conversation *talk, weir_error *err)
{
    json_t *ids;
    json_int_t reply_start;
    int unfinished;
    if (json_unpack(turn, "{s:o, s:I, s:b}", "ids", &ids, "reply_start", &reply_start, "unfinished",
                    &unfinished) ||
        reply_start < 0 || (size_t)reply_start > json_array_size(ids))
        return WEIR_OK;
    weir_status status = WEIR_OK;
    for (size_t i = 0; !status && i < json_array_size(ids); i++)
        status = ids_append(
            &talk->ids, &(int32_t){(int32_t)json_integer_value(json_array_get(ids, i))}, 1, err);
    talk->reply_start = (size_t)reply_start;
    talk->is_unfinished = unfinished;
    return status;
}

/* An absent or null value leaves `number` as it is. */
static weir_status read_number(const json_t *object, const char *key, double *number,
                               weir_error *err)
{
    const json_t *value = json_object_get(object, key);
    if (!value || json_is_null(value)) return WEIR_OK;
    if (!json_is_number(value)) return fail(err, WEIR_E_CORRUPT, "\"%s\" is not a number", key);
    *number = json_number_value(value);
    return WEIR_OK;
}

static weir_status check_version(const json_t *root, weir_error *err)
{
    const char *format = json_string_value(json_object_get(root, "format"));
    double version = 0;
    const weir_status status = read_number(root, "version", &version, err);
    if (status) return status;
    if (!format || strcmp(format, FORMAT) || version == 0)
        return malformed("it lacks \"format\": \"" FORMAT "\", or a \"version\"", err);
    if (version == VERSION) return WEIR_OK;
    return fail(err, WEIR_E_UNSUPPORTED, "its version is %g, and this weir reads version %d",
                version, VERSION);
}

static weir_status read_settings(json_t *root, conversation *talk, weir_error *err)
{
    byte_buffer date = {0}, effort = {0};
    double image_positions = 0;
    weir_status status = check_version(root, err);
    if (!status) status = read_string(root, "date", &date, err);
    if (!status) status = read_string(root, "think", &effort, err);
    if (!status) status = read_number(root, "image_positions", &image_positions, err);
    if (!status) status = read_number(root, "prefill_tok_s", &talk->prefill_rate, err);
    if (!status && parse_effort(effort.data ? effort.data : "low", &talk->effort))
        status = malformed("\"think\" is not off, low, medium, high or max", err);
    if (!status && (image_positions < 0 || image_positions > UINT32_MAX))
        status = malformed("\"image_positions\" is out of range", err);
    if (!status) talk->image_positions = (uint32_t)image_positions;
    talk->date = local_date();
    if (date.data) snprintf(talk->date.text, sizeof talk->date.text, "%s", date.data);
    free(date.data);
    free(effort.data);
    return status ? status : read_string(root, "system", &talk->system, err);
}

static weir_status read_conversation(json_t *root, conversation *talk, weir_error *err)
{
    json_t *messages = json_object_get(root, "messages"), *draft = json_object_get(root, "draft");
    weir_status status = read_settings(root, talk, err);
    if (!status && !json_is_array(messages)) status = malformed("\"messages\" is not a list", err);
    for (size_t i = 0; !status && i < json_array_size(messages); i++) {
        chat_message message = {0};
        status = read_message(json_array_get(messages, i), &message, err);
        if (!status) status = conversation_add(talk, &message, err);
        message_free(&message);
    }
    if (!status && json_is_object(draft)) status = read_message(draft, &talk->draft, err);
    talk->draft.is_reply = false;
    return status ? status : read_last_turn(json_object_get(root, "last_turn"), talk, err);
}

weir_status session_read(const char *path, conversation *talk, weir_error *err)
{
    struct stat file;
    if (stat(path, &file) ? errno == ENOENT : S_ISREG(file.st_mode) && !file.st_size)
        return fail(err, WEIR_E_NOT_FOUND, "there is no conversation in %s", path);
    byte_buffer text;
    weir_status status = read_text(path, &text, err);
    json_error_t fault;
    json_t *root = status ? NULL : json_loadb(text.data, text.length, JSON_ALLOW_NUL, &fault);
    free(text.data);
    if (status) return status;
    status = root ? read_conversation(root, talk, err)
                  : fail(err, WEIR_E_CORRUPT, "line %d: %s", fault.line, fault.text);
    json_decref(root);
    return status ? fail(err, status,
                         "%s is not a conversation that weir can open: %s; repair it, "
                         "or name another file",
                         path, err->message)
                  : WEIR_OK;
}

/* ---- Writing ---- */

/* The functions that make JSON return NULL on any failure; json_pack passes that on. */

static json_t *add_item(json_t *list, json_t *item)
{
    if (!json_array_append_new(list, item)) return list;
    json_decref(list);
    return NULL;
}

static json_t *add_text(json_t *object, const char *key, const char *text, size_t length)
{
    if (!length || !json_object_set_new(object, key, json_stringn(text, length))) return object;
    json_decref(object);
    return NULL;
}

static char *base64_encode(const uint8_t *bytes, size_t length)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = malloc((length + 2) / 3 * 4 + 1), *out = text;
    if (!text) return NULL;
    for (size_t at = 0; at < length; at += 3, out += 4) {
        const size_t n = length - at < 3 ? length - at : 3;
        uint32_t group = 0;
        for (size_t i = 0; i < n; i++) group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        memset(out, '=', 4);
        for (size_t i = 0; i <= n; i++) out[i] = digits[group >> (18 - 6 * i) & 63];
    }
    *out = '\0';
    return text;
}

static json_t *image_json(const image_file *file)
{
    char *data = base64_encode(file->bytes, file->length);
    /* A name that is not UTF-8 is left out. */
    json_t *image =
        json_pack("{s:o*, s:s}", "name", json_string(path_name(file->name)), "data", data);
    free(data);
    return image;
}

static json_t *message_json(const chat_message *m)
{
    const size_t n_attached = m->attached_length,
                 n_before = n_attached && m->text.length > n_attached ? n_attached + 2 : n_attached;
    json_t *images = json_array();
    for (uint32_t i = 0; i < m->pictures.count; i++)
        images = add_item(images, image_json(&m->pictures.files[i]));
    json_t *object = json_pack("{s:s, s:s%, s:o}", "role", m->is_reply ? "assistant" : "user",
                               "content", m->text.data ? m->text.data + n_before : "",
                               m->text.length - n_before, "images", images);
    if (!m->pictures.count) json_object_del(object, "images");
    object = add_text(object, "attached", m->text.data, n_attached);
    return add_text(object, "reasoning", m->reasoning.data, m->reasoning.length);
}

static json_t *conversation_json(const conversation *talk)
{
    json_t *messages = json_array(), *ids = json_array();
    for (size_t i = 0; i < talk->n_messages; i++)
        messages = add_item(messages, message_json(&talk->messages[i]));
    for (size_t i = 0; i < talk->ids.count; i++)
        ids = add_item(ids, json_integer(talk->ids.items[i]));
    return json_pack(
        "{s:s, s:i, s:s, s:s, s:o, s:I, s:f, s:o, s:o, s:{s:I, s:b, s:o}}", "format", FORMAT,
        "version", VERSION, "date", talk->date.text, "think", effort_name(talk->effort), "system",
        talk->system.data ? json_stringn(talk->system.data, talk->system.length) : json_null(),
        "image_positions", (json_int_t)talk->image_positions, "prefill_tok_s", talk->prefill_rate,
        "messages", messages, "draft",
        message_is_empty(&talk->draft) ? json_null() : message_json(&talk->draft), "last_turn",
        "reply_start", (json_int_t)talk->reply_start, "unfinished", talk->is_unfinished, "ids",
        ids);
}

weir_status session_write(const char *path, const conversation *talk, weir_error *err)
{
    json_t *root = conversation_json(talk);
    char *dumped = json_dumps(root, JSON_INDENT(1));
    json_decref(root);
    if (!dumped) return fail_memory(err);
    const size_t length = strlen(dumped);
    dumped[length] = '\n';
    /* A link stays a link. */
    const weir_status status = save_file(link_target(path).text, dumped, length + 1, 0600, err);
    free(dumped);
    return status ? fail(err, status, "cannot save the conversation: %s", err->message) : WEIR_OK;
}

#else

weir_status session_write(const char *path, const conversation *talk, weir_error *err)
{
    (void)talk;
    return fail(
        err, WEIR_E_UNSUPPORTED,
        "cannot use %s: this weir was built without Jansson, which saved conversations "
        "need. Run 'make features', or install libjansson-dev (Fedora: jansson-devel; Arch and "
        "Homebrew: jansson), then 'make'",
        path);
}

weir_status session_read(const char *path, conversation *talk, weir_error *err)
{
    return session_write(path, talk, err);
}

#endif
