#include "model/histogram.h"

void histogram_add(Histogram *histogram, gint64 wait_ns)
{
    histogram->counts[histogram_bucket(MAX(wait_ns, 0))]++;
}

void histogram_merge(Histogram *into, const Histogram *from)
{
    for (guint i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->counts[i] += from->counts[i];
}

gint64 histogram_floor_ns(guint bucket)
{
    return bucket ? (gint64)(4 + bucket % 4) << (bucket / 4 + HISTOGRAM_FIRST_POWER - 2) : 0;
}

gint64 histogram_quantile_ns(const Histogram *histogram, double quantile, gint64 max_ns)
{
    guint64 total = 0;
    for (guint i = 0; i < HISTOGRAM_BUCKETS; i++)
        total += histogram->counts[i];
    if (total == 1 && max_ns != UNKNOWN)
        return max_ns;
    double left = quantile * total;
    for (guint i = 0; i < HISTOGRAM_BUCKETS; i++) {
        guint32 count = histogram->counts[i];
        if (count && left <= count) {
            gint64 high_ns = histogram_floor_ns(i + 1);
            if (max_ns != UNKNOWN)
                high_ns = MIN(high_ns, max_ns);
            gint64 low_ns = MIN(histogram_floor_ns(i), high_ns);
            return low_ns + (gint64)((high_ns - low_ns) * (left / count));
        }
        left -= count;
    }
    return UNKNOWN;
}
