/*
 * Weighs the ways in which a culprit could have come to a faulting page. Each way is an origin: a
 * pointer, and a mistake made with it. Its weight is the chance that it gives that very page, times
 * how common it is, so weights compare between pointers and between culprits.
 */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_CAUSE_ORIGIN_H
#define CUTRACE_ANALYZER_RULES_FAULTS_CAUSE_ORIGIN_H

#include "analyzer/findings/fault.h"
#include "analyzer/findings/finding.h"

enum mistake {
    MISTAKE_UNKNOWN,  /* nothing is near */
    MISTAKE_POINTER,  /* the pointer itself is bad: null, freed, the host's, or made up */
    MISTAKE_OFFSET,   /* it left its buffer, for a reason that does not show */
    MISTAKE_INDEX,    /* `number`, as an index, gives the page */
    MISTAKE_COUNT,    /* `number`, times `factor` if that is set, is more than the buffer holds */
    MISTAKE_THREADS,  /* so is the number of threads */
    MISTAKE_WRAP,     /* a signed 32-bit offset wrapped */
    MISTAKE_UNSIGNED, /* a negative offset was taken as an unsigned 32-bit one */
    MISTAKE_EXTREME,  /* the offset is about a large power of two, as an index of INT_MAX gives */
};

struct origin {
    enum mistake mistake;
    const struct argument *argument; /* NULL if the pointer is none of the culprit's */
    struct pointer *pointer;         /* NULL for MISTAKE_UNKNOWN */
    const struct argument *number, *factor;
    uint64_t element; /* the bytes of one, as the mistake has it */
    uint64_t count;   /* of elements, for MISTAKE_COUNT and MISTAKE_THREADS */
    double weight;    /* of all that can go wrong with this pointer */
};

struct origins {
    struct origin best;
    double total;
    bool has_rival; /* the kernel's code does not rule out every other pointer */
};

struct origins origins_weigh(const struct finding *finding, const struct snapshot *snapshot,
                             const struct culprit *culprit);

static inline uint64_t page_of(uint64_t address)
{
    return address / FAULT_PAGE_SIZE * FAULT_PAGE_SIZE;
}

/* From the faulting page to the nearest byte of the buffer; 0 if they touch. */
uint64_t distance_from_buffer(uint64_t page, const struct event_snapshot_buffer *buffer);

/* An integer argument's value, or false for any other argument. */
bool argument_as_integer(const struct argument *argument, int64_t *value);

#endif
