#include "analyzer/explain/lookup.h"

#include <glib.h>

const struct code_text *explain_code_at(size_t index)
{
    static const struct code_text *const tables[] = {codes_start, codes_objects, codes_running};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        for (const struct code_text *row = tables[i]; row->meaning; row++)
            if (index-- == 0)
                return row;
    return NULL;
}
