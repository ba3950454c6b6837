/* Finds the fault among a dump's SMs, warps and lanes. */
#ifndef CUTRACE_ANALYZER_DUMP_FAULT_H
#define CUTRACE_ANALYZER_DUMP_FAULT_H

#include "analyzer/dump/tables.h"

#include <glib.h>

/* How well a fault is located, worst first. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_TRAP, /* no exception, but a warp that stopped at a trap instruction */
    EVIDENCE_NO_PC,
    EVIDENCE_STOPPED_PC, /* the warp ran on for a while */
    EVIDENCE_SM_PC,
    EVIDENCE_WARP_PC,
    EVIDENCE_LANE_PC,
};

struct fault {
    enum evidence evidence;
    const char *name;
    int result;
    uint64_t pc; /* 0 if unknown */
    bool approximate;
    struct row device, block, lane;
    unsigned suspect_lanes;
};

/* The best located one. */
struct fault fault_find(const struct sections *core);

/* An instruction at which threads stood, described by the first of them. */
struct stand {
    struct fault place;
    unsigned threads;
};

/* For a dump that was asked for: a struct stand for each instruction, most threads first. */
GArray *stands_find(const struct sections *core);

#endif
