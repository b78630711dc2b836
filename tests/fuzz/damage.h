/* Ways to damage one value of a JSON document that leave it valid JSON. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* Where a value stands: under `key` in an object, or at `index` in a list. */
typedef struct {
    json_t *parent;
    const char *key; /* NULL in a list */
    gsize index;
    GQuark field; /* "tallies[].counts.waits", the same for each item of a list */
} Place;

typedef enum {
    DAMAGE_REMOVE,
    DAMAGE_NULL,
    DAMAGE_LEAST,
    DAMAGE_SMALL,
    DAMAGE_GREAT,
    DAMAGE_COUNT,
} Damage;

static inline json_t *place_value(const Place *place)
{
    return place->key ? json_object_get(place->parent, place->key)
                      : json_array_get(place->parent, place->index);
}

/* Adds every Place within `parent`, outer ones first. */
static inline void places_add(GArray *places, json_t *parent, const char *field)
{
    const char *key;
    json_t *value;
    gsize index;
    json_object_foreach (parent, key, value) {
        g_autofree char *inner = g_strconcat(field, ".", key, NULL);
        g_array_append_vals(places, &(Place){parent, key, 0, g_quark_from_string(inner)}, 1);
        places_add(places, value, inner);
    }
    json_array_foreach (parent, index, value) {
        g_autofree char *inner = g_strconcat(field, "[]", NULL);
        g_array_append_vals(places, &(Place){parent, NULL, index, g_quark_from_string(inner)}, 1);
        places_add(places, value, inner);
    }
}

/* Takes the value. NULL removes the one that is there. */
static inline void place_set(const Place *place, json_t *value)
{
    if (place->key && value)
        json_object_set_new(place->parent, place->key, value);
    else if (place->key)
        json_object_del(place->parent, place->key);
    else if (value)
        json_array_set_new(place->parent, place->index, value);
    else
        json_array_remove(place->parent, place->index);
}

/* What stands in for `value`: nothing, null, or an extreme of its own type. */
static inline json_t *damaged(json_t *value, Damage damage)
{
    if (damage <= DAMAGE_NULL)
        return damage == DAMAGE_NULL ? json_null() : NULL;
    guint size = damage - DAMAGE_LEAST;
    const char *text = json_string_value(value);
    if (text && g_str_has_prefix(text, "0x"))
        return json_string((const char *[]){"0x0", "0x1", "0xffffffffffffffff"}[size]);
    if (text)
        return json_string((const char *[]){"", "<", "\033%s::(/\n\xc3\xa9"}[size]);
    if (json_is_real(value))
        return json_real((double[]){0, 1e-300, 1e15}[size]);
    if (json_is_boolean(value))
        return json_boolean(!json_is_true(value));
    if (json_is_object(value))
        return json_object();
    if (!json_is_array(value))
        return json_integer((json_int_t[]){0, G_MAXINT32, G_MAXINT64 / 8}[size]);
    json_t *list = json_array();
    for (guint i = 0; i < size && json_array_size(value); i++)
        json_array_append_new(list, json_deep_copy(json_array_get(value, 0)));
    return list;
}
