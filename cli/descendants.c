#include "cli/descendants.h"

void descendants_prepare(const struct workspace *workspace)
{
    (void)workspace;
}

void descendants_finish(const struct workspace *workspace, json_t *manifest, pid_t command,
                        int status)
{
    (void)workspace, (void)manifest, (void)command, (void)status;
}

void descendants_note_signal(int signal, pid_t sender)
{
    (void)signal, (void)sender;
}
