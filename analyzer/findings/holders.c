#include "analyzer/findings/holders.h"

#include <inttypes.h>

#include "common/text.h"

enum { LINES_SHOWN = 5, SHARE_SHOWN = 100 };

bool holder_is_growing(const struct holder *holder)
{
    return holder->leaked > holder->bytes / 4;
}

guint holders_shown(const struct holders *holders)
{
    uint64_t total = 0;
    FOR_EACH (const struct holder, holder, holders->lines)
        total += holder->bytes;
    guint count = 0;
    FOR_EACH (const struct holder, holder, holders->lines)
        count += count < LINES_SHOWN && holder->bytes > total / SHARE_SHOWN;
    return count;
}

uint64_t holders_bytes_not_shown(const struct holders *holders)
{
    uint64_t rest = 0, total = 0;
    for (guint i = 0, shown = holders_shown(holders); i < holders->lines->len; i++) {
        uint64_t bytes = ((const struct holder *)holders->lines->pdata[i])->bytes;
        total += bytes;
        rest += i < shown ? 0 : bytes;
    }
    return rest > total / SHARE_SHOWN ? rest : 0;
}

char *holder_name(const struct holder *holder)
{
    if (holder->owner)
        return g_strdup_printf("%s's %s", holder->owner,
                               holder->kind == HOLDER_CACHE ? "cache" : "pool");
    if (!holder->site)
        return g_strdup("no known line");
    g_autofree char *site = frame_describe(holder->site);
    const struct frame *other = holder->caller ? holder->caller : holder->callee;
    if (!other)
        return g_steal_pointer(&site);
    g_autofree char *place = holder->caller ? frame_place(other) : frame_describe(other);
    return g_strdup_printf("%s, %s %s", site, holder->caller ? "under" : "in", place);
}

char *holder_describe(const struct holder *holder)
{
    static const char *const nouns[] = {"buffer", "tensor", "block"};
    g_autofree char *size = format_size(holder->bytes), *name = holder_name(holder);
    if (holder->kind == HOLDER_CACHE)
        return g_strdup_printf("%s in %s, with no tensor in it", size, name);
    return g_strdup_printf("%s in %" PRIu64 " %s%s %s %s%s", size, holder->count,
                           nouns[holder->kind], plural(holder->count),
                           holder->owner ? "of" : "from", name,
                           holder_is_growing(holder) ? ", still growing" : "");
}
