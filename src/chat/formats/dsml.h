/* DeepSeek's markup for calls since V3.2, DSML. One token stands at the start of each tag:
 *
 *   <｜DSML｜tool_calls>
 *   <｜DSML｜invoke name="NAME">
 *   <｜DSML｜parameter name="KEY" string="true">VALUE</｜DSML｜parameter>
 *   </｜DSML｜invoke>
 *   </｜DSML｜tool_calls>
 *
 * V3.2 says function_calls; V4.1 says calls, and has a space after the token. dsml.c writes the
 * prompts and dsml_reply.c reads the replies. */
#ifndef WEIR_CHAT_FORMATS_DSML_H
#define WEIR_CHAT_FORMATS_DSML_H

#include "chat/reader.h"

enum {
    DSML_END = WEIR_MARKER_END_OF_TURN,
    DSML_TEXT_BEGIN,
    DSML_USER,
    DSML_ASSISTANT,
    DSML_THINK_BEGIN,
    DSML_THINK_END,
    DSML_TAG,
    DSML_SYSTEM,
};

extern const weir_reply_syntax weir_dsml_v32_syntax, weir_dsml_v4_syntax, weir_dsml_v41_syntax;
void weir_dsml_read_text(weir_reader *r, weir_span text);
void weir_dsml_read_marker(weir_reader *r, int marker);
void weir_dsml_read_end(weir_reader *r, bool complete);

#endif
