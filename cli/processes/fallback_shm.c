#include "cli/processes/fallback_shm.h"

#include "common/error.h"
#include "format/trace_layout.h"

#include <glib.h>
#include <string.h>
#include <sys/shm.h>

struct fallback_shm *fallback_shm_create(const struct workspace *workspace, char ***environment)
{
    int id = shmget(IPC_PRIVATE, sizeof(struct fallback_shm), 0600);
    if (id < 0)
        return NULL;
    struct fallback_shm *box = shmat(id, NULL, 0);
    /* Linux keeps it, and lets others attach, for as long as one process has it. */
    shmctl(id, IPC_RMID, NULL);
    if ((intptr_t)box == -1)
        return NULL;
    g_strlcpy(box->pages, workspace->pages, sizeof box->pages);
    g_autofree char *text = g_strdup_printf("%d", id);
    *environment = g_environ_setenv(*environment, ENV_FALLBACK_SHM, text, true);
    return box;
}

void fallback_shm_destroy(struct fallback_shm *box)
{
    if (box)
        shmdt(box);
}

bool fallback_shm_store(const struct fallback_shm *box, const struct workspace *workspace,
                        char **error)
{
    uint32_t count = box ? __atomic_load_n(&box->count, __ATOMIC_ACQUIRE) : 0;
    for (uint32_t i = 0; i < MIN(count, FALLBACK_SHM_LINES + 1); i++) {
        g_autofree char *line =
            i < FALLBACK_SHM_LINES ? g_strndup(box->lines[i], GAP_LINE_SIZE)
                                   : g_strdup_printf("processes that went unrecorded besides: %u\n",
                                                     count - FALLBACK_SHM_LINES);
        g_autofree char *path =
            g_strdup_printf("%s/" TRACE_PAGES "/0-%02u" GAP_SUFFIX, workspace->trace, i);
        if (!g_file_set_contents_full(path, line, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL))
            return FAIL(error, "%s", *line ? g_strchomp(line) : "a process went unrecorded");
    }
    return true;
}
