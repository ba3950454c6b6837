#include "preload/recorder/python/api.h"

#include "preload/recorder/dispatch.h"

#define FRAMES_MAX 64

#define FUNCTIONS(F)                                                                               \
    F(int, PyGILState_Check, void)                                                                 \
    F(void, PyErr_Fetch, python_object **, python_object **, python_object **)                     \
    F(void, PyErr_Restore, python_object *, python_object *, python_object *)                      \
    F(void, PyErr_Clear, void)                                                                     \
    F(void, Py_IncRef, python_object *)                                                            \
    F(void, Py_DecRef, python_object *)                                                            \
    F(python_object *, PyEval_GetFrame, void)                                                      \
    F(python_object *, PyObject_GetAttrString, python_object *, const char *)                      \
    F(python_object *, PyMapping_GetItemString, python_object *, const char *)                     \
    F(python_object *, PySequence_GetItem, python_object *, long)                                  \
    F(int, PyUnicode_CompareWithASCIIString, python_object *, const char *)                        \
    F(long, PyUnicode_GetLength, python_object *)                                                  \
    F(long, PyLong_AsLong, python_object *)

/* A forked child has the same interpreter. */
static struct {
#define MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
    FUNCTIONS(MEMBER)
    bool found;
} api;

void python_api_find(const struct object *interpreter)
{
    bool found = true;
#define FIND(result, name, ...)                                                                    \
    api.name = (__typeof__(api.name))object_address_of(interpreter, #name);                        \
    found &= api.name != NULL;
    FUNCTIONS(FIND)
    STORE(api.found, found);
}

bool python_api_begin(python_object *saved[3])
{
    if (!LOAD(api.found) || !api.PyGILState_Check())
        return false;
    api.PyErr_Fetch(&saved[0], &saved[1], &saved[2]);
    return true;
}

void python_api_end(python_object *saved[3])
{
    api.PyErr_Restore(saved[0], saved[1], saved[2]);
}

static python_object *without_exception(python_object *result)
{
    api.PyErr_Clear();
    return result;
}

python_object *python_attribute(python_object *object, const char *name)
{
    return object ? without_exception(api.PyObject_GetAttrString(object, name)) : NULL;
}

python_object *python_item(python_object *list, long index)
{
    return list ? without_exception(api.PySequence_GetItem(list, index)) : NULL;
}

static bool runs(python_object *frame, const char *function)
{
    PYTHON_OWNED code = python_attribute(frame, "f_code");
    PYTHON_OWNED name = python_attribute(code, "co_name");
    return python_equals(name, function);
}

python_object *python_variable(const char *function, const char *name)
{
    PYTHON_OWNED frame = api.PyEval_GetFrame();
    api.Py_IncRef(frame);
    for (int depth = 0; frame && !runs(frame, function); depth++) {
        PYTHON_OWNED inner = frame;
        frame = depth < FRAMES_MAX ? python_attribute(inner, "f_back") : NULL;
    }
    PYTHON_OWNED variables = python_attribute(frame, "f_locals");
    return variables ? without_exception(api.PyMapping_GetItemString(variables, name)) : NULL;
}

void python_release(python_object **object)
{
    api.Py_DecRef(*object);
}

bool python_equals(python_object *string, const char *text)
{
    /* The comparison does not check the type, and the length does. */
    bool equal = string && api.PyUnicode_GetLength(string) >= 0 &&
                 api.PyUnicode_CompareWithASCIIString(string, text) == 0;
    api.PyErr_Clear();
    return equal;
}

long python_integer(python_object *number)
{
    long value = number ? api.PyLong_AsLong(number) : -1;
    api.PyErr_Clear();
    return value;
}
