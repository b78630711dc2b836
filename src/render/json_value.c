#include "render/json_value.h"

json_t *jsonvalue_text(const char *text)
{
    if (!text)
        return json_null();
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

json_t *jsonvalue_figure(gint64 figure)
{
    return figure < 0 ? json_null() : json_integer(figure);
}

json_t *jsonvalue_address(guint64 address)
{
    return address ? json_sprintf("0x%" G_GINT64_MODIFIER "x", address) : json_null();
}

static json_t *frame_value(const Frame *frame)
{
    /* The rarer fields are left out where they say nothing: frames are most of a report. */
    return json_pack("{so so so so so so* so* so* so*}",                              //
                     "function", jsonvalue_text(frame->function),                     //
                     "file", jsonvalue_text(frame->file),                             //
                     "line", jsonvalue_figure(frame->line > 0 ? frame->line : -1),    //
                     "module", jsonvalue_text(frame->module),                         //
                     "offset", jsonvalue_address(frame->offset),                      //
                     "inlined", frame->inlined ? json_true() : NULL,                  //
                     "tail_call", frame->tail_call ? json_true() : NULL,              //
                     "args", frame->args ? jsonvalue_text(frame->args) : NULL,        //
                     "source", frame->source ? jsonvalue_text(frame->source) : NULL); //
}

json_t *jsonvalue_stack(const Stack *stack)
{
    json_t *frames = json_array();
    for (guint i = 0; stack && i < stack->depth_frames; i++)
        json_array_append_new(frames, frame_value(&stack->frames[i]));
    return frames;
}

json_t *jsonvalue_quality(const Quality *quality)
{
    return json_pack("{so so so so so so so so}",                                             //
                     "events", jsonvalue_figure(quality->events),                             //
                     "lost_events", jsonvalue_figure(quality->lost_events),                   //
                     "stacks", jsonvalue_figure(quality->stacks),                             //
                     "lost_stacks", jsonvalue_figure(quality->lost_stacks),                   //
                     "unordered_timestamps", jsonvalue_figure(quality->unordered_timestamps), //
                     "state_bugs", jsonvalue_figure(quality->state_bugs),                     //
                     "switches", jsonvalue_figure(quality->switches),                         //
                     "switch_bugs", jsonvalue_figure(quality->switch_bugs));
}

/* JSON escapes only the C0 controls. A terminal also obeys C1 controls and bidirectional overrides,
 * so all that is not ASCII is escaped too. */
void jsonvalue_write(json_t *document, GString *out)
{
    char *text = json_dumps(document, JSON_INDENT(1) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    g_string_append(out, text);
    g_string_append_c(out, '\n');
    free(text);
    json_decref(document);
}
