/*
 * A successful launch in few bytes. Rows wait in the progress page, and once a process has made
 * many launches they go to the flow channel as they are, since an event costs more than the rest
 * of recording a launch.
 */
#ifndef CUTRACE_FORMAT_LAUNCH_ROWS_H
#define CUTRACE_FORMAT_LAUNCH_ROWS_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "format/events.h"

/* Stored traces hold the positions in this list. */
#define ROW_CALLS(C)                                                                               \
    C(cuLaunchKernel)                                                                              \
    C(cuLaunchKernel_ptsz)                                                                         \
    C(cuLaunchKernelEx)                                                                            \
    C(cuLaunchKernelEx_ptsz)                                                                       \
    C(cuLaunchCooperativeKernel)                                                                   \
    C(cuLaunchCooperativeKernel_ptsz)                                                              \
    C(cuGraphLaunch)                                                                               \
    C(cuGraphLaunch_ptsz)

#define ROW_CALL_ID(name) ROW_##name,
enum row_call { ROW_CALLS(ROW_CALL_ID) ROW_CALL_COUNT };

/* Its arguments follow, padded to 8 bytes. */
struct launch_row {
    uint64_t time, launch;
    uint32_t subject; /* the kernel or the graph */
    uint32_t stream, stack, shared, grid_x;
    uint16_t grid_y, grid_z, block_x, block_y;
    uint8_t block_z, call, flags, args_size;
};

_Static_assert(sizeof(struct launch_row) == 48, "a row's layout has changed");

static inline uint32_t row_size(uint32_t args_size)
{
    return (uint32_t)sizeof(struct launch_row) + ((args_size + 7) & ~7U);
}

/* Reads the row at byte *at and steps past it. False at the end, and at a damaged row. */
static inline bool rows_next(struct words rows, size_t *at, struct event_launch *event)
{
#define ROW_CALL_NAME(name) #name,
    static const char *const calls[] = {ROW_CALLS(ROW_CALL_NAME)};
    size_t left = rows.count * sizeof *rows.data - *at;
    struct launch_row row;
    if (!rows.data || left < sizeof row)
        return false;
    const uint8_t *start = (const uint8_t *)rows.data + *at;
    memcpy(&row, start, sizeof row);
    if (row.call >= ROW_CALL_COUNT || row_size(row.args_size) > left)
        return false;
    *at += row_size(row.args_size);
    bool graph = row.call >= ROW_cuGraphLaunch;
    *event = (struct event_launch){.call = calls[row.call],
                                   .launch = row.launch,
                                   .kernel = graph ? 0 : row.subject,
                                   .graph = graph ? row.subject : 0,
                                   .stream = row.stream,
                                   .grid_x = row.grid_x,
                                   .grid_y = row.grid_y,
                                   .grid_z = row.grid_z,
                                   .block_x = row.block_x,
                                   .block_y = row.block_y,
                                   .block_z = row.block_z,
                                   .shared = row.shared,
                                   .flags = row.flags,
                                   .stack = row.stack,
                                   .args = {start + sizeof row, row.args_size},
                                   .time = row.time};
    return true;
}

#endif
