#include "cli/live/live_analysis.h"

#include "analyzer/device_code/store.h"
#include "analyzer/output/text.h"
#include "analyzer/symbols/symbols.h"
#include "format/trace_layout.h"

struct report *live_analyse(const char *trace, const struct suppressions *suppressions,
                            bool as_failed, char **error)
{
    /* Until the end, the pages are a link into the scratch folder, which has the saved code. */
    g_autofree char *scratch = g_build_filename(trace, TRACE_PAGES, "..", NULL), *ignored = NULL;
    device_code_store(scratch, trace, &ignored);
    return report_create_live(trace, suppressions, as_failed, error);
}

void live_store_sources(const struct report *report)
{
    const struct trace *trace = report->traces->pdata[0];
    FOR_EACH (const struct finding, finding, report->findings)
        g_free(text_of_finding(report, finding));
    g_autofree char *path = g_build_filename(trace->path, TRACE_SOURCES, NULL), *ignored = NULL;
    if (!trace->finished)
        sources_save(symbols_sources(trace->symbols), path, &ignored);
}
