/* Stands in for the DOCX reader where its libraries are not found. */
#include "common/messages.h"
#include "documents/docx.h"

weir_status docx_read(const byte_buffer *file, byte_buffer *text, weir_error *err)
{
    (void)file, (void)text;
    return fail(err, WEIR_E_UNSUPPORTED,
                "is a DOCX or other zipped file, and this weir was built without libzip and Expat; "
                "install libzip-dev and libexpat1-dev, and run make again");
}
