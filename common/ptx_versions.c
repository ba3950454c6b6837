#include "common/ptx_versions.h"

#include <glib.h>

/* The CUDA release that brought each PTX ISA version, as cuDriverGetVersion numbers it. */
static const struct release {
    unsigned ptx;
    int cuda;
} releases[] = {
    {63, 10000}, {64, 10010}, {65, 10020}, {70, 11000}, {71, 11010}, {72, 11020}, {73, 11030},
    {74, 11040}, {75, 11050}, {76, 11060}, {77, 11070}, {78, 11080}, {80, 12000}, {81, 12010},
    {82, 12020}, {83, 12030}, {84, 12040}, {85, 12050}, {86, 12070}, {87, 12080}, {88, 12090},
    {90, 13000}, {91, 13010}, {92, 13020}, {93, 13030}, {94, 13040}, {95, 13050},
};

static const struct release *const newest = &releases[G_N_ELEMENTS(releases) - 1];

int ptx_release(unsigned ptx)
{
    for (const struct release *release = releases; release <= newest; release++)
        if (release->ptx == ptx)
            return release->cuda;
    return 0;
}

unsigned ptx_newest_for(int driver)
{
    unsigned ptx = 0;
    for (const struct release *release = releases; release <= newest; release++)
        if (release->cuda <= driver && driver <= newest->cuda)
            ptx = release->ptx;
    return ptx;
}

int ptx_newest_known_release(void)
{
    return newest->cuda;
}

const char *release_text(struct arena *arena, long release)
{
    return arena_printf(arena, "%ld.%ld", release / 1000, release % 1000 / 10);
}
