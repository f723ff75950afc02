/* Answers one prompt.   cc generate.c $(pkg-config --cflags --libs weir) -o generate */
#include <stdio.h>
#include <weir.h>

int main(int argc, char **argv)
{
    if (argc != 3) return fputs("usage: generate MODEL PROMPT\n", stderr), 2;
    weir_conversation *chat;
    const weir_event *event;
    weir_error err;
    weir_status status = weir_conversation_open(argv[1], NULL, &chat, &err);
    if (!status) status = weir_conversation_send(chat, argv[2], NULL, &err);
    while (!status && !(status = weir_conversation_next(chat, &event, &err)) && event) {
        if (event->type == WEIR_EVENT_CONTENT) fwrite(event->text, 1, event->length, stdout);
        fflush(stdout);
    }
    fprintf(status ? stderr : stdout, "%s\n", status ? err.message : "");
    weir_conversation_close(chat);
    return status != WEIR_OK;
}
