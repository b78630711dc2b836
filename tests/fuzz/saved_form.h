/* Fuzzes saved_trace_read with one form chosen: the input follows a record of that form. */
#pragma once

#include "collect/import/saved_trace.h"

#include <stdint.h>

static inline int fuzz_saved_form(const char *record, const uint8_t *data, size_t size)
{
    g_autoptr(GString) text = g_string_new(record);
    g_string_append_len(text, (const char *)data, (gssize)size);
    g_autoptr(Input) input = input_from_bytes("input", text->str, text->len);
    g_autoptr(Symbols) symbols = symbols_new(NULL, NULL);
    g_autoptr(Capture) capture = capture_new();
    g_autoptr(GError) error = NULL;
    gboolean read = saved_trace_read(input, 0, symbols, capture, &error);
    g_assert_true(read == (error == NULL));

    GHashTableIter tallies;
    Tally *tally;
    g_hash_table_iter_init(&tallies, capture->tallies);
    while (g_hash_table_iter_next(&tallies, NULL, (gpointer *)&tally)) {
        const Counts *counts = &tally->counts;
        g_assert_true(counts->waits >= 0 && counts->wait_ns >= 0);
        g_assert_true(counts->blamed_ns >= 0 && counts->handoff_ns >= 0);
    }
    return 0;
}
