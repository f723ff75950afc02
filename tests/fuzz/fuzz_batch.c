/* A batch's two files, of requests and of earlier answers, through to the table. */
#include "batch/csv.h"
#include "common/files.h"
#include "fuzz/harness.h"

static void check_items(const item_list *list)
{
    for (const batch_item *item = list->items; item < list->items + list->count; item++) {
        REQUIRE(item->problem || items_find(list, item->id) == item);
        if (item->problem) continue;
        batch_question question = {0};
        api_fault fault = {0};
        requests_question(list, item, &question, &fault);
        REQUIRE(!fault.status && json_is_string(question.url) && json_is_object(question.body));
        json_decref(question.url);
        json_decref(question.body);
    }
}

static void check_answers(const item_list *list, weir_span text)
{
    path_text folder;
    weir_error err;
    REQUIRE(!make_scratch_folder(&folder, &err));
    const path_text path = path_in(folder.text, "answers");
    FILE *file = fopen(path.text, "wb");
    REQUIRE(file && fwrite(text.text, 1, text.length, file) == text.length && !fclose(file));
    answer_file answers;
    if (accepted(answers_open(&answers, path.text, list, &err), &err))
        REQUIRE(!csv_save(&answers, path_in(folder.text, "table").text, &err) &&
                !answers_tidy(&answers, &err));
    answers_close(&answers);
    remove_scratch_folder(&folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span input = {(const char *)data, size};
    const weir_span requests = next_part(&input);
    byte_buffer text = {0};
    item_list list = {0};
    weir_error err;
    REQUIRE(!text_append(&text, requests.text, requests.length, &err));
    if (accepted(requests_parse(&list, &text, "requests", &err), &err)) {
        check_items(&list);
        if (input.length) check_answers(&list, input);
    }
    items_free(&list);
    return 0;
}
