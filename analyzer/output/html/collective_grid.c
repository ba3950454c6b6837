#include "analyzer/output/html/collective_grid.h"

#include <inttypes.h>
#include <string.h>

static void write_cell(const struct html *html, struct grid_cell cell, bool is_subject)
{
    const char *state = call_state_name(cell.state);
    HTML(html, "<td class=\"{}{}\">", state, is_subject ? " subject" : "");
    if (cell.call) {
        g_autofree char *text = logged_call_describe(cell.call);
        char *arguments = strchr(text, '(');
        if (arguments) {
            *arguments++ = 0;
            arguments[strlen(arguments) - 1] = 0;
        }
        HTML(html, "<b>{}</b> {} <small>{}</small>", text + strlen("nccl"),
             arguments ? arguments : "", state);
    } else if (cell.state != CALL_ABSENT || is_subject) {
        HTML(html, "<small>{}</small>", cell.state == CALL_ABSENT ? "not called" : "not kept");
    }
    HTML(html, "</td>");
}

static int count_columns(const struct collective *collective)
{
    int columns = (int)(collective->sequence - collective->first_column) + 1;
    FOR_EACH (const struct grid_row, row, collective->rows)
        for (int i = columns; i < GRID_COLUMNS; i++)
            columns = row->cells[i].call ? i + 1 : columns;
    return columns;
}

void collective_grid_write(const struct html *html, const struct collective *collective)
{
    if (!collective->rows->len)
        return;
    int columns = count_columns(collective);
    fprintf(
        html->out,
        "<h3>The collectives of communicator %u</h3>\n<div class=\"grid\"><table>\n<tr><td></td>",
        collective->communicator);
    for (int i = 0; i < columns; i++)
        fprintf(html->out, "<th scope=\"col\">%" PRIu64 "</th>", collective->first_column + i);
    HTML(html, "</tr>\n");
    FOR_EACH (const struct grid_row, row, collective->rows) {
        HTML(html, "<tr><th scope=\"row\">{}</th>", rank_set_describe(row->ranks));
        for (int i = 0; i < columns; i++)
            write_cell(html, row->cells[i], collective->first_column + i == collective->sequence);
        HTML(html, "</tr>\n");
    }
    HTML(html, "</table></div>\n");
}
