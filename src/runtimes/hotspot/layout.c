#include "runtimes/hotspot/layout.h"

#define MAX_ENTRIES 4096

enum {
    FIELDS,
    FIELD_STRIDE,
    FIELD_TYPE,
    FIELD_NAME,
    FIELD_OFFSET,
    FIELD_ADDRESS,
    TYPES,
    TYPE_STRIDE,
    TYPE_NAME,
    TYPE_SIZE,
    INTS,
    INT_STRIDE,
    LONGS,
    LONG_STRIDE,
    EXPORTS,
};

static const char *const export_names[EXPORTS] = {
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
    "gHotSpotVMIntConstants",
    "gHotSpotVMIntConstantEntryArrayStride",
    "gHotSpotVMLongConstants",
    "gHotSpotVMLongConstantEntryArrayStride",
};
G_STATIC_ASSERT(EXPORTS == G_N_ELEMENTS(((JvmExports *)0)->addresses));

typedef struct {
    const Process *process;
    /* "Type::field" -> its offset, or its address if static; "Type" -> its size; constants */
    GHashTable *values;
    gboolean incomplete;
} Tables;

gboolean jvm_layout_find(const LoadedFile *file, JvmExports *exports)
{
    for (guint i = 0; i < EXPORTS; i++)
        if (!(exports->addresses[i] = reader_symbol(file, export_names[i], NULL)))
            return FALSE;
    return TRUE;
}

static char *string_at(const Tables *tables, guint64 pointer)
{
    return reader_string(tables->process, reader_word(tables->process, pointer));
}

static void read_fields(Tables *tables, const guint64 *exported)
{
    guint64 entry = exported[FIELDS];
    for (guint i = 0; i < MAX_ENTRIES; i++, entry += exported[FIELD_STRIDE]) {
        g_autofree char *type = string_at(tables, entry + exported[FIELD_TYPE]);
        g_autofree char *name = string_at(tables, entry + exported[FIELD_NAME]);
        if (!type || !name)
            return;
        guint64 value = reader_word(tables->process, entry + exported[FIELD_ADDRESS]);
        if (!value)
            value = reader_word(tables->process, entry + exported[FIELD_OFFSET]);
        g_hash_table_insert(tables->values, g_strconcat(type, "::", name, NULL),
                            GSIZE_TO_POINTER(value));
    }
}

static void read_values(Tables *tables, guint64 names, guint64 values, guint64 stride, gsize bytes)
{
    char *name;
    for (guint i = 0; i < MAX_ENTRIES && (name = string_at(tables, names + i * stride)); i++)
        g_hash_table_insert(
            tables->values, name,
            GSIZE_TO_POINTER(reader_uint(tables->process, values + i * stride, bytes)));
}

/* Where a later release has renamed it, `renamed` is the new name. */
static guint64 either(Tables *tables, const char *name, const char *renamed)
{
    gpointer value = NULL;
    if (!g_hash_table_lookup_extended(tables->values, name, NULL, &value) &&
        !g_hash_table_lookup_extended(tables->values, renamed, NULL, &value))
        tables->incomplete = TRUE;
    return GPOINTER_TO_SIZE(value);
}

static guint64 get(Tables *tables, const char *name)
{
    return either(tables, name, name);
}

static guint64 field_of(Tables *tables, guint64 address, const char *field, gsize bytes)
{
    return reader_uint(tables->process, address + get(tables, field), bytes);
}

static guint64 variable(Tables *tables, const char *name, gsize bytes)
{
    return field_of(tables, 0, name, bytes);
}

static void read_flags(Tables *tables, JvmLayout *layout)
{
    guint64 flag = variable(tables, "JVMFlag::flags", 8), stride = get(tables, "JVMFlag");
    guint64 count = MIN(variable(tables, "JVMFlag::numFlags", 8), MAX_ENTRIES);
    for (guint i = 0; i < count; i++, flag += stride) {
        g_autofree char *name = string_at(tables, flag + get(tables, "JVMFlag::_name"));
        if (!name || !g_str_has_prefix(name, "Use") ||
            !reader_uint(tables->process, field_of(tables, flag, "JVMFlag::_addr", 8), 1))
            continue;
        layout->narrow_klass |= g_str_equal(name, "UseCompressedClassPointers");
        layout->zgc |= g_str_equal(name, "UseZGC");
        if (g_str_equal(name, "UseCompactObjectHeaders"))
            layout->header_klass_shift = get(tables, "markWord::klass_shift") % 64;
    }
}

static void read_objects(Tables *tables, JvmLayout *layout)
{
    const Process *process = tables->process;
    read_flags(tables, layout);
    layout->oop_base = reader_word(
        process, either(tables, "CompressedOops::_narrow_oop._base", "CompressedOops::_base"));
    layout->oop_shift = reader_uint(
        process, either(tables, "CompressedOops::_narrow_oop._shift", "CompressedOops::_shift"), 4);
    layout->klass_base =
        reader_word(process, either(tables, "CompressedKlassPointers::_narrow_klass._base",
                                    "CompressedKlassPointers::_base"));
    layout->klass_shift =
        reader_uint(process,
                    either(tables, "CompressedKlassPointers::_narrow_klass._shift",
                           "CompressedKlassPointers::_shift"),
                    4);
    tables->incomplete |= layout->oop_shift >= 32 || layout->klass_shift >= 32;
    layout->object_klass = get(tables, "oopDesc::_metadata._klass");
    layout->monitor_object = get(tables, "ObjectMonitor::_object");
    layout->mirror_klass = variable(tables, "java_lang_Class::_klass_offset", 4);
    layout->klass.name = get(tables, "Klass::_name");
    layout->klass.super = get(tables, "Klass::_super");
    layout->symbol.length = get(tables, "Symbol::_length");
    layout->symbol.body = get(tables, "Symbol::_body");
}

static void read_methods(Tables *tables, JvmLayout *layout)
{
    layout->method.constant = get(tables, "Method::_constMethod");
    layout->method.access = get(tables, "Method::_access_flags");
    layout->constant.bytes = get(tables, "ConstMethod");
    layout->constant.pool = get(tables, "ConstMethod::_constants");
    layout->constant.flags = either(tables, "ConstMethod::_flags", "ConstMethod::_flags._flags");
    layout->constant.code_bytes = get(tables, "ConstMethod::_code_size");
    layout->constant.name = get(tables, "ConstMethod::_name_index");
    layout->constant.has_lines = either(tables, "ConstMethod::_has_linenumber_table",
                                        "ConstMethodFlags::_misc_has_linenumber_table");
    layout->pool.bytes = get(tables, "ConstantPool");
    layout->pool.holder = get(tables, "ConstantPool::_pool_holder");
    layout->pool.source = get(tables, "ConstantPool::_source_file_name_index");
}

static void read_blobs(Tables *tables, JvmLayout *layout)
{
    layout->blob.name = get(tables, "CodeBlob::_name");
    layout->blob.size = get(tables, "CodeBlob::_size");
    layout->blob.frame_words = get(tables, "CodeBlob::_frame_size");
    layout->blob.complete = get(tables, "CodeBlob::_frame_complete_offset");
    layout->nmethod.method = either(tables, "CompiledMethod::_method", "nmethod::_method");
    layout->nmethod.compile_id = get(tables, "nmethod::_compile_id");
    layout->nmethod.pcs = get(tables, "nmethod::_scopes_pcs_offset");
    if (layout->version < 25) {
        layout->blob.code = get(tables, "CodeBlob::_code_begin");
        layout->nmethod.pcs_end = get(tables, "nmethod::_dependencies_offset");
        layout->nmethod.scopes = get(tables, "CompiledMethod::_scopes_data_begin");
        layout->nmethod.metadata = get(tables, "nmethod::_metadata_offset");
    } else {
        layout->blob.code = get(tables, "CodeBlob::_code_offset");
        layout->blob.mutable_data = get(tables, "CodeBlob::_mutable_data");
        layout->blob.relocation_bytes = get(tables, "CodeBlob::_relocation_size");
        layout->nmethod.immutable_data = get(tables, "nmethod::_immutable_data");
        layout->nmethod.scopes = get(tables, "nmethod::_scopes_data_offset");
        layout->nmethod.pcs_end = layout->nmethod.scopes;
    }
    layout->pc_desc.bytes = get(tables, "PcDesc");
    layout->pc_desc.pc = get(tables, "PcDesc::_pc_offset");
    layout->pc_desc.scope = get(tables, "PcDesc::_scope_decode_offset");
    tables->incomplete |=
        layout->pc_desc.bytes > 64 || layout->pc_desc.bytes < 8 ||
        MAX(layout->pc_desc.pc, layout->pc_desc.scope) > layout->pc_desc.bytes - 4;
}

static void read_code_cache(Tables *tables, JvmLayout *layout)
{
    layout->code_start = variable(tables, "CodeCache::_low_bound", 8);
    layout->code_end = variable(tables, "CodeCache::_high_bound", 8);
    layout->call_stub_return = variable(tables, "StubRoutines::_call_stub_return_address", 8);
    guint64 queue = variable(tables, "AbstractInterpreter::_code", 8);
    layout->interpreter_start = field_of(tables, queue, "StubQueue::_stub_buffer", 8);
    layout->interpreter_end =
        layout->interpreter_start + field_of(tables, queue, "StubQueue::_buffer_limit", 4);
    layout->block_bytes = get(tables, "HeapBlock");
    guint64 array = variable(tables, "CodeCache::_heaps", 8);
    guint64 items = field_of(tables, array, "GrowableArray<int>::_data", 8);
    layout->heap_count =
        MIN(field_of(tables, array, "GrowableArrayBase::_len", 4), JVM_MAX_CODE_HEAPS);
    for (guint i = 0; i < layout->heap_count; i++) {
        guint64 heap = reader_word(tables->process, items + i * sizeof heap);
        layout->heaps[i] = (CodeHeap){
            field_of(tables, heap + get(tables, "CodeHeap::_memory"), "VirtualSpace::_low", 8),
            field_of(tables, heap + get(tables, "CodeHeap::_segmap"), "VirtualSpace::_low", 8),
            field_of(tables, heap, "CodeHeap::_log2_segment_size", 4) % 32};
    }
}

LayoutState jvm_layout_read(const Process *process, const JvmExports *exports, JvmLayout *layout)
{
    guint64 exported[EXPORTS];
    for (guint i = 0; i < EXPORTS; i++)
        exported[i] = reader_word(process, exports->addresses[i]);
    g_autoptr(GHashTable) values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Tables tables = {process, values, FALSE};
    *layout = (JvmLayout){0};
    if (exported[FIELD_STRIDE])
        read_fields(&tables, exported);
    layout->version = variable(&tables, "Abstract_VM_Version::_vm_major_version", 4);
    if (!layout->version)
        return LAYOUT_STARTING;
    /* The tables do not describe interpreter frames, or how debug information is packed. */
    if (!HOTSPOT_FRAMES_KNOWN ||
        (layout->version != 17 && layout->version != 21 && layout->version != 25))
        return LAYOUT_UNKNOWN;
    /* This is among the last things that the JVM sets before it runs Java code. */
    if (!variable(&tables, "java_lang_Class::_klass_offset", 4) && !tables.incomplete)
        return LAYOUT_STARTING;

    read_values(&tables, exported[TYPES] + exported[TYPE_NAME],
                exported[TYPES] + exported[TYPE_SIZE], exported[TYPE_STRIDE], 8);
    read_values(&tables, exported[INTS], exported[INTS] + 8, exported[INT_STRIDE], 4);
    read_values(&tables, exported[LONGS], exported[LONGS] + 8, exported[LONG_STRIDE], 8);
    read_code_cache(&tables, layout);
    read_blobs(&tables, layout);
    read_methods(&tables, layout);
    read_objects(&tables, layout);
    if (tables.incomplete)
        return LAYOUT_UNKNOWN;
    return layout->interpreter_start && layout->call_stub_return ? LAYOUT_READ : LAYOUT_STARTING;
}
