#ifndef CUTRACE_PRELOAD_RECORDER_FAULTS_REFUSED_ARGUMENTS_H
#define CUTRACE_PRELOAD_RECORDER_FAULTS_REFUSED_ARGUMENTS_H

#include "preload/recorder/dispatch.h"

/* Writes the values in the arrays and descriptors that a refused call was given. */
__attribute__((visibility("hidden"))) void refused_arguments_describe(const struct record *record,
                                                                      uint32_t error);

#endif
