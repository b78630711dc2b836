/* One CPython, as the files of this folder share it. */
#pragma once

#include "runtimes/reader.h"

#define PYTHON "python"
#define PYTHON_MAX_CACHED 65536 /* entries in a table, which is then emptied */

/* The fields of a frame that its chain copies. */
enum {
    FIELD_CODE,
    FIELD_INSTRUCTION,
    FIELD_OWNER,
};

/* Offsets of fields, and sizes. */
typedef struct {
    guint64 interpreter, threads;                     /* in the runtime, and in an interpreter */
    guint64 next_thread, thread_id, top;              /* in a thread's state */
    guint64 cframe_frame, cframe_previous;            /* up to 3.12 */
    guint64 previous, code, instruction, owner;       /* in a frame */
    guint64 file, name, lines, first_line, bytecodes; /* in a code object */
    guint64 own_bytecodes; /* there too: each thread's copy, in a free-threaded 3.14 */
    guint64 object_bytes, type, type_name;
    guint64 size, bytes_data;                     /* in a bytes object */
    guint64 text_state, text_length, ascii_bytes; /* in a str */
} PythonLayout;

typedef struct {
    Process process;
    const char *module;
    guint64 runtime, runtime_bytes, code_type, type_type; /* _PyRuntime, PyCode_Type, PyType_Type */
    guint64 version_at;                                   /* Py_Version */
    guint32 version;                                      /* as PY_VERSION_HEX; 0 before 3.11 */
    gboolean known, free_threaded;
    PythonLayout layout;
    struct chain_recipe recipe;
    GHashTable *codes;   /* the address of a code object -> frames.c's Code */
    GHashTable *threads; /* a walk's outermost stack pointer -> its thread's last known state */
    GHashTable *locks;   /* the address of a PyMutex that was waited for -> its StackLock */
} Python;

static inline guint python_minor(const Python *python)
{
    return python->version >> 16 & 0xff;
}

/* layout.c: sets the layout and the recipe. FALSE for a version or build that is not known. */
gboolean python_read_layout(Python *python);

/* frames.c: puts Python frames in the place of the interpreter's own. */
void python_add_frames(Python *python, Walk *walk);
void python_free_code(gpointer code);
/* The line of an instruction, by a code object's co_linetable; 0 if it has none. */
int python_line(const guint8 *table, gsize bytes, int first_line, guint64 instruction);

/* locks.c */
void python_name_lock(Python *python, Walk *walk);
