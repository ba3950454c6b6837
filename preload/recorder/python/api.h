/*
 * The few public functions of CPython that read plain attributes. They are only for hooks that the
 * interpreter itself calls with the GIL held: cutrace never takes it.
 */
#ifndef CUTRACE_PRELOAD_RECORDER_PYTHON_API_H
#define CUTRACE_PRELOAD_RECORDER_PYTHON_API_H

#include "preload/elf/loaded_object.h"

typedef struct python_object python_object;

#pragma GCC visibility push(hidden)

void python_api_find(const struct object *interpreter);

/* False if the functions cannot be used now. Else sets any raised exception aside until the end. */
bool python_api_begin(python_object *saved[3]);
void python_api_end(python_object *saved[3]);

/* Each of these takes NULL, and gives a new reference or NULL. */
python_object *python_attribute(python_object *object, const char *name);
python_object *python_item(python_object *list, long index);
/* A variable of the innermost running function of that name. */
python_object *python_variable(const char *function, const char *name);

void python_release(python_object **object);
#define PYTHON_OWNED __attribute__((cleanup(python_release))) python_object *

bool python_equals(python_object *string, const char *text);
long python_integer(python_object *number); /* -1 if it is none */

#pragma GCC visibility pop

#endif
