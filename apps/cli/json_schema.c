#include "json_schema.h"

#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "input.h"

weir_status constraint_from_file(const char *path, const weir_tokenizer *tokenizer,
                                 const weir_prompt *prompt, weir_constraint **constraint,
                                 weir_error *err)
{
    byte_buffer schema;
    weir_status status = read_text(path, &schema, err);
    if (status) {
        free(schema.data);
        return status;
    }
    weir_constraint_options options = {.size = sizeof options,
                                       .strict = 1,
                                       .schema = schema.length ? schema.data : "",
                                       .schema_length = schema.length};
    status = weir_constraint_new(tokenizer, prompt, &options, constraint, err);
    if (status) {
        const weir_error objection = *err;
        options.strict = 0;
        status = weir_constraint_new(tokenizer, prompt, &options, constraint, err);
        if (!status) /* the remedy after the semicolon is for strict callers */
            notice("%s: %.*s, so the reply may not meet it", input_name(path),
                   (int)strcspn(objection.message, ";"), objection.message);
    }
    free(schema.data);
    return status ? fail(err, status, "%s: %s", input_name(path), err->message) : WEIR_OK;
}
