#include "analyzer/symbols/inductor_graph.h"

#include <stdbool.h>
#include <string.h>

#include "common/cursor.h"

enum token_kind { TOKEN_END, TOKEN_STRING, TOKEN_NUMBER, TOKEN_OTHER };

struct token {
    enum token_kind kind;
    struct cursor text;
    uint64_t number;
};

struct scanner {
    struct cursor cursor;
    GArray *memo; /* of struct token: what later opcodes may refer back to */
    struct token last;
};

static struct token read_string(struct scanner *scanner, size_t width)
{
    uint64_t size = cursor_number(&scanner->cursor, width);
    return (struct token){TOKEN_STRING, cursor_take(&scanner->cursor, size), 0};
}

static struct token recall(struct scanner *scanner, size_t width)
{
    uint64_t index = cursor_number(&scanner->cursor, width);
    return index < scanner->memo->len ? g_array_index(scanner->memo, struct token, index)
                                      : (struct token){0};
}

static struct token skip(struct scanner *scanner, uint64_t size)
{
    cursor_take(&scanner->cursor, size);
    return (struct token){.kind = TOKEN_OTHER};
}

/* Protocols 4 and 5, as far as the entries use them. Any other opcode ends the scan. */
static struct token read_opcode(struct scanner *scanner, uint8_t opcode)
{
    static const char without_argument[] = "()]}NRabesut\x81\x85\x86\x87\x88\x89\x8f\x90\x91\x93";
    struct cursor *cursor = &scanner->cursor;
    switch (opcode) {
    case 0x8c: /* SHORT_BINUNICODE */
        return read_string(scanner, 1);
    case 'X': /* BINUNICODE */
        return read_string(scanner, 4);
    case 'K': /* BININT1 */
    case 'M': /* BININT2 */
    case 'J': /* BININT */
        return (struct token){TOKEN_NUMBER, .number = cursor_number(cursor, opcode == 'K'   ? 1
                                                                            : opcode == 'M' ? 2
                                                                                            : 4)};
    case 'h': /* BINGET */
        return recall(scanner, 1);
    case 'j': /* LONG_BINGET */
        return recall(scanner, 4);
    case 0x80: /* PROTO */
        return skip(scanner, 1);
    case 0x8a: /* LONG1 */
    case 'C':  /* SHORT_BINBYTES */
        return skip(scanner, cursor_number(cursor, 1));
    case 'B': /* BINBYTES */
        return skip(scanner, cursor_number(cursor, 4));
    default:
        return opcode && strchr(without_argument, opcode) ? skip(scanner, 0) : (struct token){0};
    }
}

static struct token next_token(struct scanner *scanner)
{
    enum { MEMOIZE = 0x94, FRAME = 0x95 };
    for (;;) {
        uint8_t opcode = (uint8_t)cursor_number(&scanner->cursor, 1);
        if (opcode == MEMOIZE) {
            g_array_append_val(scanner->memo, scanner->last);
        } else if (opcode == FRAME) {
            skip(scanner, 8);
        } else {
            scanner->last = read_opcode(scanner, opcode);
            return scanner->cursor.failed ? (struct token){0} : scanner->last;
        }
    }
}

static bool is_string(struct token token, const char *text)
{
    return token.kind == TOKEN_STRING && token.text.left == strlen(text) &&
           memcmp(token.text.at, text, token.text.left) == 0;
}

static char *text_of(struct token token)
{
    return g_utf8_make_valid(token.text.left ? (const char *)token.text.at : "",
                             (gssize)token.text.left);
}

char *inductor_graph_key(const void *pickle, size_t size)
{
    g_autoptr(GArray) memo = g_array_new(FALSE, FALSE, sizeof(struct token));
    struct scanner scanner = {.cursor = {pickle, size, false}, .memo = memo};
    struct token token;
    while ((token = next_token(&scanner)).kind && !is_string(token, "cache_key"))
        continue;
    token = token.kind ? next_token(&scanner) : token;
    return token.kind == TOKEN_STRING ? text_of(token) : NULL;
}

/* From a match whose groups are the file, the line, the function and the code. */
static const struct graph_line *take_line(struct arena *arena, const GMatchInfo *match)
{
    struct graph_line *line = ARENA_NEW(arena, struct graph_line);
    g_autofree char *number = g_match_info_fetch(match, 2);
    line->file = arena_adopt(arena, g_match_info_fetch(match, 1), g_free);
    line->number = (unsigned)g_ascii_strtoull(number, NULL, 10);
    line->function = arena_adopt(arena, g_match_info_fetch(match, 3), g_free);
    line->code = arena_adopt(arena, g_strstrip(g_match_info_fetch(match, 4)), g_free);
    return line;
}

/* Each run of nodes follows a comment that says where it came from, or that this is not known. */
static void read_nodes(struct arena *arena, struct inductor_graph *graph, struct token listing)
{
    g_autoptr(GRegex) place =
        g_regex_new("^# File: (.+?):(\\d+) in (\\S+), code: (.*)", 0, 0, NULL);
    g_autofree char *text = text_of(listing);
    const struct graph_line *line = NULL;
    for (char *rest = text; rest;) {
        const char *row = g_strchug(strsep(&rest, "\n"));
        g_autoptr(GMatchInfo) match = NULL;
        if (g_str_has_prefix(row, "class ") && g_hash_table_size(graph->nodes))
            return; /* a subgraph, whose names may be the same */
        if (g_str_has_prefix(row, "# File: ") || g_str_has_prefix(row, "# No stacktrace"))
            line = g_regex_match(place, row, 0, &match) ? take_line(arena, match) : NULL;
        else if (line && *row && *row != '#')
            g_hash_table_insert(graph->nodes,
                                arena_adopt(arena, g_strndup(row, strcspn(row, ": ")), g_free),
                                (void *)line);
    }
}

/* The innermost frame of a traceback in Python's words. */
static const struct graph_line *last_frame(struct arena *arena, const GRegex *frame,
                                           struct token traceback)
{
    g_autofree char *text = text_of(traceback);
    const char *last = g_strrstr(text, "  File \"");
    g_autoptr(GMatchInfo) match = NULL;
    return last && g_regex_match(frame, last, 0, &match) ? take_line(arena, match) : NULL;
}

/* A list of pairs, which ends where the name of the next field comes. */
static void read_spans(struct arena *arena, struct inductor_graph *graph, struct scanner *scanner)
{
    g_autoptr(GRegex) frame =
        g_regex_new("^  File \"(.+)\", line (\\d+), in (\\S+)\n(.*)", 0, 0, NULL);
    for (struct token token; (token = next_token(scanner)).kind && token.kind != TOKEN_STRING;) {
        if (token.kind != TOKEN_NUMBER)
            continue;
        struct token traceback = next_token(scanner);
        struct graph_span span = {(unsigned)token.number, traceback.kind == TOKEN_STRING
                                                              ? last_frame(arena, frame, traceback)
                                                              : NULL};
        g_ptr_array_add(graph->spans, arena_copy(arena, &span, sizeof span));
    }
}

struct inductor_graph *inductor_graph_parse(struct arena *arena, const void *pickle, size_t size)
{
    struct inductor_graph *graph = ARENA_NEW(arena, struct inductor_graph);
    *graph =
        (struct inductor_graph){arena_table(arena, g_str_hash, g_str_equal), arena_list(arena)};
    g_autoptr(GArray) memo = g_array_new(FALSE, FALSE, sizeof(struct token));
    struct scanner scanner = {.cursor = {pickle, size, false}, .memo = memo};
    for (struct token token; (token = next_token(&scanner)).kind;) {
        if (is_string(token, "cache_linemap"))
            read_spans(arena, graph, &scanner);
        else if (is_string(token, "inductor_post_grad_graph_str") &&
                 (token = next_token(&scanner)).kind == TOKEN_STRING)
            read_nodes(arena, graph, token);
    }
    return graph;
}
