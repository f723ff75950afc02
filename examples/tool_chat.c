/* A chat in which the model may read the clock. Each line of standard input is a message.
 *   cc tool_chat.c $(pkg-config --cflags --libs weir) -o tool_chat
 *   echo "What time is it?" | ./tool_chat MODEL [SCHEMA]
 * With a JSON Schema, every answer fits it. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): for getline */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <weir.h>

enum { MAX_ROUNDS = 4 }; /* of replies to one message */

static const char tools[] =
    "[{\"type\": \"function\", \"function\": {\"name\": \"get_current_time\","
    " \"description\": \"Get the current date and time\","
    " \"parameters\": {\"type\": \"object\", \"properties\": {}}}}]";

static weir_status call_tool(weir_conversation *chat, const weir_tool_call *call, weir_error *err)
{
    char result[64] = "There is no such tool.";
    const time_t now = time(NULL);
    if (!strcmp(call->name, "get_current_time"))
        strftime(result, sizeof result, "%A %Y-%m-%d %H:%M UTC", gmtime(&now));
    fprintf(stderr, "[tool: %s]\n", result);
    return weir_conversation_add_result(chat, call->id, result, err);
}

static weir_status answer(weir_conversation *chat, const char *message, const char *schema,
                          weir_error *err)
{
    const weir_sampling likeliest = {.size = sizeof likeliest};
    const weir_turn_options turn = {.size = sizeof turn, .sampling = &likeliest, .schema = schema};
    weir_status status = WEIR_OK;
    for (int round = 0; !status && round < MAX_ROUNDS; round++) {
        const weir_event *event;
        status = weir_conversation_send(chat, round ? NULL : message, &turn, err);
        while (!status && !(status = weir_conversation_next(chat, &event, err)) && event) {
            if (event->type == WEIR_EVENT_CONTENT) fwrite(event->text, 1, event->length, stdout);
            fflush(stdout);
        }
        const weir_turn_result *reply = weir_conversation_result(chat);
        if (status || !reply->n_calls) break;
        for (size_t i = 0; !status && i < reply->n_calls; i++)
            status = call_tool(chat, &reply->calls[i], err);
    }
    putchar('\n');
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) return fputs("usage: tool_chat MODEL [SCHEMA]\n", stderr), 2;
    const weir_conversation_options options = {.size = sizeof options, .tools = tools};
    weir_conversation *chat;
    weir_error err;
    char *line = NULL;
    size_t capacity = 0;
    weir_status status = weir_conversation_open(argv[1], &options, &chat, &err);
    while (!status && getline(&line, &capacity, stdin) > 0) {
        line[strcspn(line, "\r\n")] = '\0';
        status = answer(chat, line, argc == 3 ? argv[2] : NULL, &err);
    }
    if (status) fprintf(stderr, "%s\n", err.message);
    free(line);
    weir_conversation_close(chat);
    return status != WEIR_OK;
}
