/*
 * A dump is a tree of tables. Each is a section that names its parent: the table by sh_link, the
 * row by sh_info. Drivers lengthen rows over time, and a field that a row lacks reads as 0.
 */
#ifndef CUTRACE_ANALYZER_DUMP_TABLES_H
#define CUTRACE_ANALYZER_DUMP_TABLES_H

#include "analyzer/dump/sections.h"

/* Section types, counted from SHT_LOUSER. */
enum table {
    TABLE_IMAGE = 7,   /* a module's cubin, relocated to where its code lies */
    TABLE_CALLERS = 8, /* of a lane */
    TABLE_DEVICES = 9,
    TABLE_CONTEXTS = 10,   /* of a device */
    TABLE_SMS = 11,        /* of a device */
    TABLE_GRIDS = 12,      /* of a device */
    TABLE_BLOCKS = 13,     /* of an SM */
    TABLE_WARPS = 14,      /* of a block */
    TABLE_LANES = 15,      /* of a warp */
    TABLE_MODULES = 16,    /* of a context */
    TABLE_PARAMETERS = 18, /* of a grid */
};

/* Byte offsets of the fields that we read. */
enum { DEVICE_NAME = 0, DEVICE_ID = 24, DEVICE_PCI_BUS = 28 };
enum { MODULE_HANDLE = 0 };
enum { GRID_ID = 0, GRID_ENTRY = 24, GRID_MODULE = 32, GRID_SIZE = 72, GRID_BLOCK_SIZE = 84 };
enum { SM_EXCEPTION = 8, SM_HAS_ERROR_PC = 12, SM_ERROR_PC = 16 };
enum { BLOCK_GRID_ID = 0, BLOCK_INDEX = 8 };
enum { WARP_ERROR_PC = 0, WARP_ACTIVE_LANES = 16, WARP_AT_TRAP = 20, WARP_HAS_ERROR_PC = 24 };
enum { LANE_PC = 0, LANE_NUMBER = 16, LANE_THREAD = 20, LANE_EXCEPTION = 32 };
enum { CALLER_RETURN_PC = 8, CALLER_LEVEL = 16 };

enum { INSTRUCTION_SIZE = 16 };

/* All zeros when there is no such row. */
struct row {
    size_t table; /* the section's index */
    size_t index;
    struct cursor data;
};

bool table_is(const struct section *section, enum table type);

/* The row that a section hangs from, provided that it is in a table of this type. */
struct row table_parent(const struct sections *core, size_t table, enum table type);

/* The first section of this type that hangs from the row, or 0. */
size_t table_child(const struct sections *core, struct row parent, enum table type);

#endif
