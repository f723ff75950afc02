/* The answers as a table for a spreadsheet, with a row for each item that has ended. */
#ifndef WEIR_CLI_BATCH_CSV_H
#define WEIR_CLI_BATCH_CSV_H

#include "batch/answers.h"

/* Replaces the file in one step. */
weir_status csv_save(answer_file *a, const char *path, weir_error *err);

#endif
