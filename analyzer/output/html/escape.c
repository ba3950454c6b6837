#include "analyzer/output/html/escape.h"

#include <string.h>

#include "common/text.h"

enum { TEXT_MAX = 20000 };

static void write_text(const struct html *html, const char *text)
{
    g_autofree char *clipped = clip(text, TEXT_MAX);
    g_autofree char *safe = printable(clipped);
    g_autofree char *escaped = g_markup_escape_text(safe, -1);
    fputs(escaped, html->out);
}

void html_fill(const struct html *html, const char *markup, ...)
{
    va_list texts;
    va_start(texts, markup);
    for (const char *hole; (hole = strstr(markup, "{}")); markup = hole + 2) {
        fwrite(markup, 1, (size_t)(hole - markup), html->out);
        const char *text = va_arg(texts, const char *);
        write_text(html, text ? text : "");
    }
    va_end(texts);
    fputs(markup, html->out);
}
