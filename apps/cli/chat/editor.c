#include "chat/editor.h"

#include "common/messages.h"

#ifdef WEIR_HAVE_LIBEDIT

#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "input.h"

enum { HISTORY_LINES = 1000 };

struct line_editor {
    EditLine *line;
    History *history;
    key_source *keys;
    const char *prompt;
};

static line_editor *editor_of(EditLine *line)
{
    void *editor = NULL;
    el_get(line, EL_CLIENTDATA, &editor);
    return editor;
}

static const char *give_prompt(EditLine *line) { return editor_of(line)->prompt; }

/* Returns 1, or 0 if there is no more. Bytes that are not UTF-8 are skipped. */
static int give_character(EditLine *line, wchar_t *character)
{
    char bytes[4];
    size_t n = 0, width;
    for (int key; (key = keys_next(editor_of(line)->keys)) != NO_KEY;) {
        if (n == sizeof bytes || key >> 6 != 2) n = 0;
        bytes[n++] = (char)key;
        const uint32_t c = utf8_next(bytes, n, &width);
        *character = (wchar_t)c;
        if (c != NOT_UTF8) return 1;
    }
    return 0;
}

static void insert(EditLine *line, wchar_t c) { el_winsertstr(line, (wchar_t[]){c, 0}); }

/* A terminal in bracketed-paste mode sends ESC [200~, the text, and ESC [201~. */
static unsigned char take_paste(EditLine *line, int key)
{
    (void)key;
    static const wchar_t end[] = L"\033[201~";
    size_t n_matched = 0;
    wchar_t c, line_end = 0;
    while (end[n_matched] && give_character(line, &c)) {
        if (c != end[n_matched]) {
            for (size_t i = 1; i < n_matched; i++) insert(line, end[i]);
            n_matched = 0;
        }
        const bool is_line_end = c == '\n' || c == '\r', is_pair = line_end && line_end != c;
        if (c == end[n_matched])
            n_matched++;
        else if (is_line_end ? !is_pair : c >= ' ' || c == '\t')
            insert(line, is_line_end ? '\n' : c);
        line_end = is_line_end && !is_pair ? c : 0;
    }
    return CC_REFRESH;
}

static unsigned char break_line(EditLine *line, int key)
{
    (void)key;
    insert(line, '\n');
    return CC_REFRESH;
}

/* libedit drops what its locale cannot spell, and the program's text is always UTF-8. */
static bool choose_locale(void)
{
    static const char *const names[] = {"", "C.UTF-8", "en_US.UTF-8"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (setlocale(LC_CTYPE, names[i]) && !strcmp(nl_langinfo(CODESET), "UTF-8")) return true;
    return false;
}

line_editor *editor_new(key_source *keys)
{
    line_editor *e = choose_locale() ? calloc(1, sizeof *e) : NULL;
    if (!e || !(e->history = history_init()) ||
        !(e->line = el_init("weir", stdin, stderr, stderr))) {
        editor_free(e);
        return NULL;
    }
    e->keys = keys;
    history(e->history, &(HistEvent){0}, H_SETSIZE, HISTORY_LINES);
    history(e->history, &(HistEvent){0}, H_SETUNIQUE, 1);
    el_set(e->line, EL_CLIENTDATA, e);
    el_set(e->line, EL_PROMPT, give_prompt);
    el_set(e->line, EL_HIST, history, e->history);
    el_wset(e->line, EL_GETCFN, give_character);
    el_set(e->line, EL_EDITOR, "emacs");
    el_set(e->line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(e->line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(e->line, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    el_source(e->line, NULL);
    el_wset(e->line, EL_ADDFN, L"weir-paste", L"Insert pasted text", take_paste);
    el_wset(e->line, EL_ADDFN, L"weir-break", L"Start a new line", break_line);
    el_set(e->line, EL_BIND, "\\e[200~", "weir-paste", NULL);
    el_set(e->line, EL_BIND, "\\e\\n", "weir-break", NULL);
    el_set(e->line, EL_BIND, "\\e\\r", "weir-break", NULL);
    return e;
}

void editor_free(line_editor *e)
{
    if (!e) return;
    if (e->line) el_end(e->line);
    if (e->history) history_end(e->history);
    free(e);
}

weir_status editor_read(line_editor *e, const char *prompt, byte_buffer *text, weir_error *err)
{
    int n_characters;
    e->prompt = prompt;
    el_resize(e->line);
    el_set(e->line, EL_PREP_TERM, 1);
    fputs("\033[?2004h", stderr);
    const char *typed = el_gets(e->line, &n_characters);
    fputs("\033[?2004l", stderr);
    el_set(e->line, EL_PREP_TERM, 0);
    if (!typed) return WEIR_OK;
    size_t length = strlen(typed);
    length -= length && typed[length - 1] == '\n';
    const weir_status status = text_append(text, typed, length, err);
    if (!status && length) history(e->history, &(HistEvent){0}, H_ENTER, text->data);
    return status;
}

#else

line_editor *editor_new(key_source *keys)
{
    (void)keys;
    notice(
        "this weir was built without libedit, so there is no history, and a paste needs \"\"\" "
        "around it. Run 'make features', or install libedit-dev (Fedora: libedit-devel; Arch and "
        "Homebrew: libedit), then 'make'");
    return NULL;
}

void editor_free(line_editor *editor) { (void)editor; }

weir_status editor_read(line_editor *editor, const char *prompt, byte_buffer *text, weir_error *err)
{
    (void)editor, (void)prompt, (void)text;
    return fail(err, WEIR_E_UNSUPPORTED, "this weir was built without libedit");
}

#endif
