/* What the launcher asked for. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/trace_layout.h"
#include "preload/preload.h"

static bool has_option(const char *options, const char *wanted)
{
    for (const char *word = options; word && *word; word += strspn(word, ",")) {
        size_t length = strcspn(word, ",");
        if (length == strlen(wanted) && memcmp(word, wanted, length) == 0)
            return true;
        word += length;
    }
    return false;
}

bool settings_read(void)
{
    static bool read;
    struct settings *settings = &preload.settings;
    /* A library that needs no libc starts before it, and so before there is an environment. */
    if (!read && environ) {
        read = true;
        const char *pages = getenv(ENV_PAGES), *options = getenv(ENV_OPTIONS);
        if (pages && strlen(pages) < sizeof settings->pages)
            memcpy(settings->pages, pages, strlen(pages));
        settings->mode = has_option(options, "mode=light")  ? MODE_LIGHT
                         : has_option(options, "mode=deep") ? MODE_DEEP
                                                            : MODE_STANDARD;
        settings->marks = !has_option(options, "marks=off");
        settings->counters = settings->marks && !has_option(options, "marks=on");
        settings->cupti = has_option(options, "cupti=on")     ? CUPTI_SETTING_ON
                          : has_option(options, "cupti=auto") ? CUPTI_SETTING_AUTO
                                                              : CUPTI_SETTING_OFF;
        settings->all_calls = has_option(options, "all-calls");
        settings->kernel_times = has_option(options, "kernel-times");
    }
    return settings->pages[0];
}
