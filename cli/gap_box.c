#include "cli/gap_box.h"

#include "cli/error.h"
#include "format/run.h"

#include <glib.h>
#include <string.h>
#include <sys/shm.h>

struct gap_box *gap_box_create(const struct workspace *workspace, char ***environment)
{
    int id = shmget(IPC_PRIVATE, sizeof(struct gap_box), 0600);
    if (id < 0)
        return NULL;
    struct gap_box *box = shmat(id, NULL, 0);
    /* Linux keeps it, and lets others attach, for as long as one process has it. */
    shmctl(id, IPC_RMID, NULL);
    if ((intptr_t)box == -1)
        return NULL;
    g_strlcpy(box->pages, workspace->pages, sizeof box->pages);
    g_autofree char *text = g_strdup_printf("%d", id);
    *environment = g_environ_setenv(*environment, ENV_GAP_BOX, text, true);
    return box;
}

void gap_box_destroy(struct gap_box *box)
{
    if (box)
        shmdt(box);
}

bool gap_box_store(const struct gap_box *box, const struct workspace *workspace, char **error)
{
    uint32_t count = box ? __atomic_load_n(&box->count, __ATOMIC_ACQUIRE) : 0;
    for (uint32_t i = 0; i < MIN(count, GAP_BOX_LINES + 1); i++) {
        g_autofree char *line =
            i < GAP_BOX_LINES ? g_strndup(box->lines[i], GAP_LINE_SIZE)
                              : g_strdup_printf("processes that went unrecorded besides: %u\n",
                                                count - GAP_BOX_LINES);
        g_autofree char *path =
            g_strdup_printf("%s/" TRACE_PAGES "/0-%02u" GAP_SUFFIX, workspace->trace, i);
        if (!g_file_set_contents_full(path, line, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL))
            return FAIL(error, "%s", *line ? g_strchomp(line) : "a process went unrecorded");
    }
    return true;
}
