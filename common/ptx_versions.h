/* Which CUDA release goes with which PTX ISA version: 12050 with 85. Both give 0 if unknown. */
#ifndef CUTRACE_COMMON_PTX_VERSIONS_H
#define CUTRACE_COMMON_PTX_VERSIONS_H

#include "common/arena.h"

int ptx_release(unsigned ptx);
unsigned ptx_newest_for(int driver);
int ptx_newest_known_release(void);

/* "13.0" for 13000 */
const char *release_text(struct arena *arena, long release);

#endif
