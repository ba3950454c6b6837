#include "analyzer/explain/finding_kinds.h"

#include <glib.h>

/* The rules about a whole job add these to a finding of any kind. */
#define COMMON_PUBLIC_DETAILS "signal ranks_ended ranks_hung"

const struct finding_kind_info finding_kinds[FINDING_KIND_COUNT] = {
#define FINDING_KIND(name, ...) {__VA_ARGS__},
#include "analyzer/explain/finding_kinds.def"
#undef FINDING_KIND
};

static bool lists(const char *list, const char *name)
{
    g_auto(GStrv) names = g_strsplit(list ? list : "", " ", 0);
    return g_strv_contains((const char *const *)names, name);
}

bool finding_kind_has_public_detail(enum finding_kind kind, const char *name)
{
    return lists(COMMON_PUBLIC_DETAILS, name) || lists(finding_kinds[kind].public_details, name);
}
