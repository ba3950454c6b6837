/* Works out from which parameters each access's address is computed, for SASS and PTX alike. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_FLOW_H
#define CUTRACE_ANALYZER_DEVICE_CODE_FLOW_H

#include "analyzer/device_code/facts.h"

enum { STEP_SOURCES_MAX = 6 };

#define JUMP_ANYWHERE UINT32_MAX

/* Part of an instruction. Registers and steps count from 1, and 0 is none. */
struct step {
    /* Its value has these origins, and those of these registers. */
    uint64_t origins;
    uint32_t sources[STEP_SOURCES_MAX];

    uint32_t target;            /* the register that gets the value */
    bool keeps_old;             /* it may not run, so the register's old value may remain */
    struct code_access *access; /* whose address the value is */

    uint32_t jump; /* a step that may follow */
    bool stops;    /* the next one does not */
};

void step_add_source(struct step *step, uint32_t source);

/* Sets the origins of the steps' accesses. No register is above `last_register`. */
void flow_solve(const GArray *steps, uint32_t last_register);

#endif
