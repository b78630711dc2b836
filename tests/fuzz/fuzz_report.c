/* Any bytes as a saved report or capture. */
#include "damage.h"
#include "saved_file.h"

#include <stdint.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t max_bytes);

/* One of `field`, or of any if that is 0. */
static const Place *any_place(GRand *random, const GArray *places, GQuark field)
{
    const Place *chosen = NULL;
    for (guint i = 0, seen = 0; i < places->len; i++) {
        const Place *place = &g_array_index(places, Place, i);
        if ((!field || place->field == field) && !g_rand_int_range(random, 0, (int)++seen))
            chosen = place;
    }
    return chosen;
}

/* Changed bytes are seldom JSON, and so seldom reach the analysis: most changes are to one value.
 */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t max_bytes, unsigned seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    json_auto_t *document = json_loadb((const char *)data, bytes, 0, NULL);
    g_autoptr(GArray) places = g_array_new(FALSE, FALSE, sizeof(Place));
    places_add(places, document, "");
    if (!places->len || !g_rand_int_range(random, 0, 4))
        return LLVMFuzzerMutate(data, bytes, max_bytes);

    const Place *place = any_place(random, places, 0);
    if (g_rand_boolean(random))
        place_set(place, damaged(place_value(place), g_rand_int_range(random, 0, DAMAGE_COUNT)));
    else
        place_set(place, json_deep_copy(place_value(any_place(random, places, place->field))));
    return MIN(json_dumpb(document, (char *)data, max_bytes, JSON_COMPACT), max_bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    exercise_saved_file((const char *)data, bytes);
    return 0;
}
