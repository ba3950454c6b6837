#include "analyzer/findings/error_links.h"

#include "format/api.h"

const GPtrArray *finding_error_links(const struct finding *finding)
{
    return finding->error_links;
}

static void add_link(const struct finding *finding, uint32_t error, bool follows)
{
    struct error_link link = {error, follows};
    g_ptr_array_add(finding->error_links, arena_copy(finding->arena, &link, sizeof link));
}

void finding_add_cause_error(const struct finding *finding, uint32_t error)
{
    add_link(finding, error, false);
}

/* A test that runs out of memory after another did has not been wronged by it. */
void finding_add_follow_on_error(const struct finding *finding, uint32_t error, int code)
{
    add_link(finding, error, code != finding->code || api_error_is_sticky(code));
}

void finding_join_errors(const struct finding *cause, const struct finding *effect)
{
    FOR_EACH (const struct error_link, link, effect->error_links)
        add_link(cause, link->error, true);
}
