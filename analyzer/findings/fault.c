#include "analyzer/findings/fault.h"

const char *fault_kind_name(enum fault_kind kind)
{
    return (const char *[]){NULL,           "unmapped",       "protection",          "misaligned",
                            "shared-range", "stack-overflow", "illegal-instruction", "assert",
                            "trap"}[kind];
}

const char *fault_access_name(enum fault_access access)
{
    return (const char *[]){NULL, "read", "write", "atomic"}[access];
}

bool fault_is_bad_address(const struct fault *fault)
{
    return fault->kind == FAULT_UNMAPPED || fault->kind == FAULT_PROTECTION;
}
