/* Whether a file's device code runs on a GPU. */
#ifndef CUTRACE_ANALYZER_BINARY_ARCH_FIT_H
#define CUTRACE_ANALYZER_BINARY_ARCH_FIT_H

#include "analyzer/binary/binary.h"

/* How an image gets onto the GPU, or why it does not. */
enum route {
    ROUTE_MACHINE_CODE,
    ROUTE_PTX,
    ROUTE_LTO,
    ROUTE_UNKNOWN, /* only entries that we cannot read might fit */
    ROUTE_PTX_TOO_NEW,
    ROUTE_NONE,
    ROUTE_NOT_LOADED, /* a stub, or an input of a device link that is done; never counted */
};

enum answer { ANSWER_NO_CODE, ANSWER_RUNS, ANSWER_UNKNOWN, ANSWER_PARTLY, ANSWER_DOES_NOT_RUN };

struct fit {
    /* The question. */
    unsigned arch;
    const char *gpu;     /* its name; NULL if it is not one of this machine's */
    unsigned newest_ptx; /* that the driver reads; 0 if unknown */

    enum answer answer;
    uint64_t by_route[ROUTE_NOT_LOADED], images, running;
    unsigned ptx_needed; /* the newest ISA version among the PTX that the driver would pick */
};

void fit_judge(struct fit *fit, const struct binary *binary);

/* The nvcc flag that adds machine code for the GPU, to be freed. NULL if none is missing. */
char *fit_nvcc_flag(const struct fit *fit);

/* Whether the group is among those that keep the file from running. */
bool fit_lacks(const struct fit *fit, const struct binary *binary, const struct group *group);

#endif
