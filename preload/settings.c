/* What the launcher asked for. */
#include <stdlib.h>
#include <string.h>

#include "format/fallback_shm.h"
#include "format/trace_layout.h"
#include "preload/preload.h"

static bool variable_is(const char *name, const char *value)
{
    const char *actual = getenv(name);
    return actual && strcmp(actual, value) == 0;
}

bool settings_read(void)
{
    static bool read;
    struct settings *settings = &preload.settings;
    if (!read) {
        read = true;
        const char *pages = getenv(ENV_PAGES);
        if (pages && strlen(pages) < sizeof settings->pages)
            memcpy(settings->pages, pages, strlen(pages));
        settings->mode = variable_is(ENV_MODE, "light")  ? MODE_LIGHT
                         : variable_is(ENV_MODE, "deep") ? MODE_DEEP
                                                         : MODE_STANDARD;
        settings->marks = !variable_is(ENV_MARKS, "off");
        settings->all_calls = variable_is(ENV_ALL_CALLS, "1");
        const char *box = getenv(ENV_FALLBACK_SHM);
        fallback_shm_id = box ? (int)strtol(box, NULL, 10) : -1;
    }
    return settings->pages[0];
}
