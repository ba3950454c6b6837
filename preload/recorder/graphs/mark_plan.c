/* Decides which of a graph's nodes get a mark, and reads back how far a replay has come. */
#include <stdlib.h>

#include "preload/recorder/graphs/marks.h"

/*
 * With the launch, which stands for a late mark, 7 nodes make 8 suspects. A side mark costs the
 * replay 0.3 us, though, and a long chain of empty nodes needs 8 to stay within 5%.
 */
#define NODES_PER_MARK 7
#define NODES_PER_MARK_IF_LARGE 8
#define LARGE_GRAPH 256

/* One replay's marks must fit in the driver's queue, with those that forks and joins add. */
#define MARKS_PER_GRAPH (MARK_ENTRIES_MAX - 100)

/* Each side branch takes a connection to the GPU, and so does the branch beside it. */
#define SIDE_LANES_MAX 3

#define NO_LANE UINT32_MAX

/* What planning knows of a vertex. A rank is a position in the topology's order, from 1. */
struct place {
    uint32_t rank, first_dependent, last_dependency;
    bool follows_all, precedes_all; /* of the vertices before it, and of those after it */
    bool continued;                 /* a dependent has taken over its lane */
    uint32_t unmarked;              /* work since the last mark, on the longest path to it */
};

/* The graph narrows to one vertex wherever that follows or precedes every other. */
static void find_narrows(const struct topology *topology, struct place *places)
{
    for (uint32_t rank = 1; rank <= topology->count; rank++) {
        uint32_t v = topology->order[rank - 1];
        places[v] = (struct place){.rank = rank, .first_dependent = UINT32_MAX};
        FOR_EACH_EDGE_TO (edge, topology, v) {
            struct place *from = &places[edge->from];
            if (from->first_dependent > rank)
                from->first_dependent = rank;
            if (places[v].last_dependency < from->rank)
                places[v].last_dependency = from->rank;
        }
    }
    for (uint32_t i = 0, reach = 0; i < topology->count; i++) {
        struct place *place = &places[topology->order[i]];
        place->follows_all = reach <= place->rank;
        if (reach < place->first_dependent)
            reach = place->first_dependent;
    }
    for (uint32_t i = topology->count, reach = UINT32_MAX; i-- > 0;) {
        struct place *place = &places[topology->order[i]];
        place->precedes_all = reach >= place->rank;
        if (reach > place->last_dependency)
            reach = place->last_dependency;
    }
}

static uint32_t continue_lane(const struct topology *topology, struct place *places,
                              const struct mark *after, uint32_t v, uint32_t least_rank)
{
    FOR_EACH_EDGE_TO (edge, topology, v) {
        if (!places[edge->from].continued && places[edge->from].rank >= least_rank) {
            places[edge->from].continued = true;
            return after[edge->from].lane;
        }
    }
    return NO_LANE;
}

/* Lanes start afresh where the graph narrows. A stretch that needs too many gets none. */
static void assign_lanes(const struct topology *topology, struct place *places, struct mark *after,
                         uint32_t limit)
{
    uint32_t lanes = 0, stretch = 0; /* which begins after the vertex of that rank */
    for (uint32_t i = 0; i < topology->count; i++) {
        uint32_t v = topology->order[i];
        bool narrows = places[v].follows_all && places[v].precedes_all;
        after[v].lane = narrows ? 0 : continue_lane(topology, places, after, v, stretch);
        if (after[v].lane == NO_LANE)
            after[v].lane = lanes++;
        if (!narrows && i + 1 < topology->count)
            continue;
        for (; lanes > limit && stretch < (narrows ? i : i + 1); stretch++)
            after[topology->order[stretch]].lane = NO_LANE;
        stretch = i + 1;
        lanes = 1;
    }
}

static void place_mark(const struct topology *topology, const struct place *places,
                       struct mark *after, uint32_t v)
{
    if (after[v].lane != NO_LANE && topology->vertices[v].type != CU_GRAPH_NODE_TYPE_GRAPH)
        after[v].value = places[v].rank;
}

/* A child graph ends only when its marks have, so a small one is marked from outside. */
static uint32_t room_needed(const struct topology *topology, uint32_t v, uint32_t spacing)
{
    uint32_t work = 0;
    for (uint32_t i = v; i <= topology->vertices[v].partner && work < spacing; i++)
        work += vertex_is_work(&topology->vertices[i]);
    return work;
}

/* A node that can start before the one ahead of it has ended is one more suspect. */
static bool has_overlap(const struct topology *topology)
{
    for (uint32_t i = 0; i < topology->edge_count; i++)
        if (topology->edges[i].partial)
            return true;
    return false;
}

static uint32_t nodes_per_mark(const struct topology *topology)
{
    uint32_t usual = topology->work < LARGE_GRAPH || has_overlap(topology)
                         ? NODES_PER_MARK
                         : NODES_PER_MARK_IF_LARGE;
    uint32_t least = topology->work / MARKS_PER_GRAPH + 1;
    return usual > least ? usual : least;
}

/* A mark goes in only when more work follows, so that the replay's end never waits for one. */
static void place_side_marks(const struct topology *topology, struct place *places,
                             struct mark *after)
{
    uint32_t spacing = nodes_per_mark(topology);
    for (uint32_t i = 0; i < topology->count; i++) {
        uint32_t v = topology->order[i], needed = room_needed(topology, v, spacing), unmarked = 0;
        FOR_EACH_EDGE_TO (edge, topology, v) {
            uint32_t before = places[edge->from].unmarked;
            if (needed && before + needed > spacing)
                place_mark(topology, places, after, edge->from);
            if (!after[edge->from].value && unmarked < before)
                unmarked = before;
        }
        places[v].unmarked = unmarked + vertex_is_work(&topology->vertices[v]);
    }
}

/* Gives the number of lanes. */
static uint32_t summarise(const struct topology *topology, struct mark_plan *plan)
{
    uint32_t lanes = 0;
    plan->entries = 1;
    for (uint32_t i = 0; i < topology->count; i++) {
        uint32_t v = topology->order[i];
        struct mark mark = plan->after[v];
        if (!mark.value)
            continue;
        plan->entries++;
        plan->last_values[mark.lane] = mark.value;
        plan->in_children |= topology->vertices[v].parent != NO_VERTEX;
        if (lanes <= mark.lane)
            lanes = mark.lane + 1;
    }
    return lanes;
}

struct mark_plan *mark_plan_create(const struct topology *topology, const struct context *context)
{
    bool in_line = preload->settings.mode == MODE_DEEP;
    if (topology->work <= (in_line ? 1 : NODES_PER_MARK + 1))
        return NULL;
    struct mark_plan *plan = calloc(1, sizeof *plan + topology->count * sizeof *plan->after);
    struct place *places = calloc(topology->count, sizeof *places);
    uint32_t lanes = 0;
    if (plan && places) {
        plan->in_line = in_line;
        find_narrows(topology, places);
        assign_lanes(topology, places, plan->after, in_line ? LANES_MAX : SIDE_LANES_MAX);
        if (!in_line)
            place_side_marks(topology, places, plan->after);
        for (uint32_t v = 0; in_line && v < topology->count; v++)
            place_mark(topology, places, plan->after, v);
        lanes = summarise(topology, plan);
    }
    free(places);
    if (lanes && mark_words_take(&plan->words, context, lanes))
        return plan;
    free(plan);
    return NULL;
}

void mark_plan_destroy(struct mark_plan *plan)
{
    if (plan && !plan->keeps_words)
        mark_words_give(&plan->words);
    free(plan);
}

enum graph_marks graph_marks_of(const struct graph *graph)
{
    const struct mark_plan *plan = graph->topology->marks;
    return !plan ? GRAPH_UNMARKED : plan->in_line ? GRAPH_MARKS_IN_LINE : GRAPH_MARKS_BESIDE;
}

/* How sure it is that a vertex has finished, and that it has not started. */
struct belief {
    enum __attribute__((packed)) { NOT_FINISHED, PROBABLY_FINISHED, FINISHED } finished;
    enum __attribute__((packed)) { NOT_HELD, OVERLAPS_HELD, HELD } held;
    bool mark_missing;
};

static void read_marks(const struct topology *topology, struct belief *beliefs)
{
    const struct mark_plan *plan = topology->marks;
    uint32_t words[LANES_MAX];
    for (uint32_t lane = 0; lane < plan->words.count; lane++)
        words[lane] = LOAD(plan->words.host[lane]);
    for (uint32_t v = 0; v < topology->count; v++) {
        struct mark mark = plan->after[v];
        if (!mark.value)
            continue;
        /* On a side branch the clearing can lag too, and leave what the replay before wrote. */
        bool may_be_stale = !plan->in_line &&
                            (plan->in_children || words[mark.lane] == plan->last_values[mark.lane]);
        if (words[mark.lane] < mark.value)
            beliefs[v].mark_missing = true;
        else
            beliefs[v].finished = may_be_stale ? PROBABLY_FINISHED : FINISHED;
    }
}

/* Backwards from the marks that have landed, and forwards from those that have not. */
static void spread(const struct topology *topology, struct belief *beliefs)
{
    const struct mark_plan *plan = topology->marks;
    for (uint32_t i = topology->count; i-- > 0;) {
        const struct belief *to = &beliefs[topology->order[i]];
        FOR_EACH_EDGE_TO (edge, topology, topology->order[i]) {
            unsigned finished = edge->partial && to->finished ? PROBABLY_FINISHED : to->finished;
            if (beliefs[edge->from].finished < finished)
                beliefs[edge->from].finished = finished;
        }
    }
    for (uint32_t i = 0; i < topology->count; i++) {
        struct belief *to = &beliefs[topology->order[i]];
        FOR_EACH_EDGE_TO (edge, topology, topology->order[i]) {
            const struct belief *from = &beliefs[edge->from];
            if (from->held || (from->mark_missing && (!edge->partial || plan->in_line)))
                to->held = HELD;
            else if (from->mark_missing && !to->held)
                to->held = OVERLAPS_HELD;
        }
    }
}

static enum node_progress conclude(struct belief belief, bool in_line)
{
    if (belief.finished)
        return belief.finished == FINISHED ? NODE_FINISHED : NODE_UNLIKELY;
    if (belief.held == HELD)
        return in_line ? NODE_WAITING : NODE_UNLIKELY;
    return NODE_COULD_HAVE_STARTED;
}

uint8_t *graph_progress(const struct graph *graph)
{
    const struct topology *topology = graph->topology;
    struct belief *beliefs = topology->marks ? calloc(topology->count, sizeof *beliefs) : NULL;
    uint8_t *progress = beliefs ? malloc(topology->count) : NULL;
    if (progress) {
        read_marks(topology, beliefs);
        spread(topology, beliefs);
        for (uint32_t v = 0; v < topology->count; v++)
            progress[v] = (uint8_t)conclude(beliefs[v], topology->marks->in_line);
    }
    free(beliefs);
    return progress;
}
