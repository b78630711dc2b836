#include "model/resource.h"

guint resource_hash(gconstpointer data)
{
    const Resource *resource = data;
    return ((resource->id + resource->pid) * G_GUINT64_CONSTANT(0x9e3779b97f4a7c15)) >> 32;
}

gboolean resource_equal(gconstpointer left, gconstpointer right)
{
    const Resource *a = left, *b = right;
    return a->type == b->type && a->pid == b->pid && a->id == b->id;
}
