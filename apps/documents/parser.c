#include "documents/parser.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/child.h"
#include "common/messages.h"
#include "common/read.h"
#include "documents/docx.h"

enum {
    MOST_SECONDS = 60,
    MOST_MEMORY_MIB = 1024,
    MOST_AT_ONCE = 2,
    EXIT_EXPLAINED = 70, /* its last line of errors follows the document's name in a message */
};

static char *const kind_words[] = {[PARSER_PDF] = "--parse-pdf", [PARSER_DOCX] = "--parse-docx"};

static struct {
    bool is_entered; /* a program without parser_enter must not be run again */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned n_running; /* guarded by the lock */
} parsers = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

/* ---- In the parser's process ---- */

/* Poppler is a program here, not a library: it needs no headers, and its licence stays its own. */
static weir_status print_pdf(weir_error *err)
{
    child_become((char *[]){"pdftotext", "-layout", "-enc", "UTF-8", "-", "-", NULL});
    return fail(err, WEIR_E_UNSUPPORTED,
                "is a PDF, and Poppler's pdftotext is not installed; it is in poppler-utils, or in "
                "Homebrew's poppler");
}

static weir_status print_docx(weir_error *err)
{
    byte_buffer file, text = {0};
    weir_status status = read_bytes("-", &file, err);
    if (!status) status = docx_read(&file, &text, err);
    if (!status && text.length) fwrite(text.data, 1, text.length, stdout);
    bytes_free(&file);
    bytes_free(&text);
    return status;
}

void parser_enter(int argc, char **argv)
{
    parsers.is_entered = true;
    const bool is_pdf = argc == 2 && !strcmp(argv[1], kind_words[PARSER_PDF]);
    if (!is_pdf && !(argc == 2 && !strcmp(argv[1], kind_words[PARSER_DOCX]))) return;
    child_limit((uint64_t)MOST_MEMORY_MIB << 20, MOST_SECONDS);
    weir_error err;
    const weir_status status = is_pdf ? print_pdf(&err) : print_docx(&err);
    if (status && status != WEIR_E_MEMORY) fprintf(stderr, "%s\n", err.message);
    exit(status == WEIR_E_MEMORY ? EXIT_FAILURE : status ? EXIT_EXPLAINED : EXIT_SUCCESS);
}

/* ---- In the program ---- */

static const char *last_line(byte_buffer *text)
{
    while (text->length && text->data[text->length - 1] == '\n') text->data[--text->length] = '\0';
    if (!text->length) return "";
    const char *newline = strrchr(text->data, '\n');
    return newline ? newline + 1 : text->data;
}

static weir_status judge(child_job *job, const char *name, weir_error *err)
{
    const char *said = last_line(&job->errors);
    if (job->ending == CHILD_TOO_SLOW)
        return fail(err, WEIR_E_LIMIT, "%s takes more than %d seconds to read; split it", name,
                    MOST_SECONDS);
    if (job->ending == CHILD_TOO_WORDY)
        return fail(err, WEIR_E_LIMIT, "%s holds more than %d MiB of text; split it", name,
                    MOST_TEXT_MIB);
    if (job->ending == CHILD_CRASHED || (job->exit_status && !*said))
        return fail(err, WEIR_E_LIMIT,
                    "%s crashed its parser, or needs more than %d MiB to read; split it, or save "
                    "it again",
                    name, MOST_MEMORY_MIB);
    if (job->exit_status == EXIT_EXPLAINED) return fail(err, WEIR_E_CORRUPT, "%s %s", name, said);
    if (strstr(said, "Incorrect password"))
        return fail(err, WEIR_E_UNSUPPORTED,
                    "%s has a password; save a copy without it, such as with 'qpdf --decrypt'",
                    name);
    if (!job->exit_status) return WEIR_OK;
    return fail(err, WEIR_E_CORRUPT, "%s is a damaged PDF (%.200s); save it again", name, said);
}

weir_status parser_run(parser_kind kind, const char *name, const byte_buffer *file,
                       byte_buffer *text, weir_error *err)
{
    *text = (byte_buffer){0};
    if (!parsers.is_entered)
        return fail(err, WEIR_E_UNSUPPORTED, "%s cannot be read by this program", name);
    if (file->length > (size_t)MOST_FILE_MIB << 20)
        return fail(err, WEIR_E_LIMIT, "%s is larger than %d MiB; split it", name, MOST_FILE_MIB);
    pthread_mutex_lock(&parsers.lock);
    while (parsers.n_running == MOST_AT_ONCE) pthread_cond_wait(&parsers.changed, &parsers.lock);
    parsers.n_running++;
    pthread_mutex_unlock(&parsers.lock);

    child_job job = {.most_seconds = MOST_SECONDS, .most_bytes = (size_t)MOST_TEXT_MIB << 20};
    weir_status status =
        child_run_self((char *[]){"weir", kind_words[kind], NULL}, file, &job, err);

    pthread_mutex_lock(&parsers.lock);
    parsers.n_running--;
    pthread_cond_signal(&parsers.changed);
    pthread_mutex_unlock(&parsers.lock);
    if (!status) status = judge(&job, name, err);
    bytes_free(&job.errors);
    *text = job.output;
    return status;
}
