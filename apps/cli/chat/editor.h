/* Line editing, history and pastes of several lines, on libedit. The history is never saved. */
#ifndef WEIR_CLI_CHAT_EDITOR_H
#define WEIR_CLI_CHAT_EDITOR_H

#include "chat/keys.h"

typedef struct line_editor line_editor;

/* NULL if there can be none, and then the terminal's own editing serves. It borrows `keys`. */
line_editor *editor_new(key_source *keys);
void editor_free(line_editor *editor);

/* As keys_read_line, but the text may have several lines. */
weir_status editor_read(line_editor *editor, const char *prompt, byte_buffer *text,
                        weir_error *err);

#endif
