/* Drives the recorder's saving of device code, in place of the rest of the recorder. */
#ifndef CUTRACE_TESTS_DEVICE_CODE_RECORDING_H
#define CUTRACE_TESTS_DEVICE_CODE_RECORDING_H

#include <stdint.h>

/* A new process with that key, whose file will go into `folder`. */
void recording_start(const char *folder, uint64_t process);

/* Has kernel 1, of that image, fault on a GPU with that architecture. */
void recording_fault(uint32_t image, const char *kernel, unsigned arch);

#endif
