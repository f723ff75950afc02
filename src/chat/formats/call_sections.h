/* Replies as Kimi K2 and DeepSeek write them: a thought, content, and then a section of calls, in
 * each of which a token parts a heading from JSON arguments. */
#ifndef WEIR_CHAT_FORMATS_CALL_SECTIONS_H
#define WEIR_CHAT_FORMATS_CALL_SECTIONS_H

#include "chat/formats/json_calls.h"

/* These formats list five markers of their own, and then these. */
enum {
    SECTION_BEGIN = 5,
    SECTION_END,
    SECTION_CALL_BEGIN,
    SECTION_SEPARATOR,
    SECTION_CALL_END,
    SECTION_THINK_BEGIN,
    SECTION_THINK_END,
};

/* Finds the function's name in a heading. Where there is none, the name is the line after the
 * separator, and the arguments stand in a Markdown fence. */
typedef weir_span weir_name_finder(weir_span heading);

void weir_sections_read_text(weir_reader *r, weir_span text);
void weir_sections_read_marker(weir_reader *r, int marker, weir_name_finder *name_in);
void weir_sections_read_end(weir_reader *r, bool complete, weir_name_finder *name_in);

#endif
