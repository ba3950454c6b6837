/* Every time and duration is in nanoseconds. */
#ifndef CUTRACE_FORMAT_TIME_UNITS_H
#define CUTRACE_FORMAT_TIME_UNITS_H

#include <stdint.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

#endif
