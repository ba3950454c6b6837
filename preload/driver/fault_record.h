#ifndef CUTRACE_PRELOAD_DRIVER_FAULT_RECORD_H
#define CUTRACE_PRELOAD_DRIVER_FAULT_RECORD_H

#include "preload/elf/loaded_object.h"
#include "preload/fault_record_interface.h"

#pragma GCC visibility push(hidden)

void fault_record_listen(const struct object *driver);

/* Gives what has been heard since the last call. */
void fault_record_take(struct fault_record *taken);

#pragma GCC visibility pop

#endif
