/* Reads a command line by a table of its options. */
#ifndef CUTRACE_COMMON_OPTION_TABLE_H
#define CUTRACE_COMMON_OPTION_TABLE_H

#include <stdbool.h>
#include <stdint.h>

struct option_spec;

/* Checks an option's value and stores it in spec->target. */
typedef bool option_taker(const struct option_spec *spec, const char *value, char **error);

struct option_spec {
    const char *name;   /* without the dashes; NULL ends a table */
    option_taker *take; /* NULL for a switch, whose target is a bool */
    void *target;
    const char *const *choices; /* for option_choice; ends with NULL */
    uint32_t least, most;       /* for option_number */
    char letter;                /* of the short form, or 0 */
};

#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

option_taker option_text;   /* into a const char * */
option_taker option_choice; /* likewise */
option_taker option_number; /* into an int64_t */

enum option_order { OPTIONS_ANYWHERE, OPTIONS_FIRST };

/*
 * Leaves the operands from argv[*first_operand] on. After an error it still reads the other
 * options, and `error` has the first.
 */
bool option_table_read(const struct option_spec *table, enum option_order order, int argc,
                       char **argv, int *first_operand, char **error);

#endif
