/* Parsers for the values of flags. Beside each stands the type of the field that it fills. */
#ifndef WEIR_CLI_VALUES_H
#define WEIR_CLI_VALUES_H

#include "args.h"
#include "common/decimal.h"

/* What a parser returns when it cannot allocate. */
extern const char value_out_of_memory[];

value_parser parse_switch;         /* bool */
value_parser parse_ignored;        /* none */
value_parser parse_text;           /* const char * */
value_parser parse_stop;           /* text_list */
value_parser parse_path;           /* const char * */
value_parser parse_paths;          /* text_list */
value_parser parse_count;          /* uint32_t */
value_parser parse_optional_count; /* optional_count, within 32 bits */
value_parser parse_seed;           /* optional_count */
value_parser parse_temperature;    /* optional_real */
value_parser parse_probability;    /* optional_real */
value_parser parse_size;           /* uint64_t; never 0, which would mean "automatic" */
value_parser parse_cpus;           /* cpu_list */
value_parser parse_experts;        /* uint32_t, a weir_precision */
value_parser parse_trunk;          /* uint32_t, a weir_precision */
value_parser parse_kv_bits;        /* uint32_t */
value_parser parse_effort;         /* uint32_t, a weir_effort */

/* What parse_effort takes for it. */
const char *effort_name(uint32_t effort);
/* What parse_experts or parse_trunk takes for it. */
const char *precision_name(uint32_t precision);

bool text_list_add(text_list *list, const char *text);

#endif
