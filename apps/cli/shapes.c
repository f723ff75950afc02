#include "shapes.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "common/messages.h"

#define SHAPE(names, ...) {names, #__VA_ARGS__},

static const struct {
    const char *names; /* with spaces between */
    const char *config;
} shapes[] = {
#include "shapes.def"
};

const char *shape_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        for (const char *each = shapes[i].names; *each; each += *each == ' ') {
            const size_t length = strcspn(each, " ");
            if (length == strlen(name) && !strncasecmp(each, name, length)) return shapes[i].config;
            each += length;
        }
    }
    return NULL;
}

weir_status shape_write(const char *shape, path_text *folder, weir_error *err)
{
    const weir_status status = make_scratch_folder(folder, err);
    if (status) return status;
    const path_text path = path_in(folder->text, "config.json");
    FILE *file = fopen(path.text, "wb");
    const bool is_written = file && fputs(shape, file) >= 0;
    return (file && fclose(file)) || !is_written ? fail_errno(err, "write", path.text) : WEIR_OK;
}

weir_status shape_plan(const short_name *name, weir_options options, weir_plan *plan,
                       weir_error *err)
{
    const char *shape = shape_named(name->name);
    if (!shape) return fail(err, WEIR_E_NOT_FOUND, "shapes.def lacks %s", name->name);
    options.experts = name->experts;
    options.trunk = name->trunk;
    *plan = (weir_plan){.size = sizeof *plan};
    path_text folder = {0};
    weir_status status = shape_write(shape, &folder, err);
    if (!status) status = weir_make_plan(folder.text, &options, plan, err);
    remove_scratch_folder(&folder);
    return status;
}
