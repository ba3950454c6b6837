/* The launcher's end of format/gap_box.h. */
#ifndef CUTRACE_CLI_GAP_BOX_H
#define CUTRACE_CLI_GAP_BOX_H

#include "cli/workspace.h"
#include "format/gap_box.h"

/* Names it in the command's environment. NULL where the system allows none. It ends with us. */
struct gap_box *gap_box_create(const struct workspace *workspace, char ***environment);
void gap_box_destroy(struct gap_box *box);

/* Makes a gap file of it in the collected trace. */
bool gap_box_store(const struct gap_box *box, const struct workspace *workspace, char **error);

#endif
