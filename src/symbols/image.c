#include "symbols/image.h"

#define PAGE_BYTES 4096
#define MAX_IMAGE_BYTES (G_GUINT64_CONSTANT(256) << 20)

static gboolean is_same_file(const Mapping *a, const Mapping *b)
{
    return a == b || (a->inode && a->inode == b->inode && a->device == b->device);
}

ElfFile *image_copy(Target *target, int pid, const GArray *maps, const Mapping *code)
{
    const Mapping *all = (const Mapping *)maps->data, *first = code, *end = code;
    while (first->file_offset && first > all && is_same_file(first - 1, code))
        first--;
    Elf64_Ehdr header;
    if (first->file_offset || !target_read(target, pid, first->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;

    guint64 bytes = 0;
    for (end = first; end < all + maps->len && is_same_file(end, code); end++)
        bytes = MAX(bytes, MIN(end->file_offset, MAX_IMAGE_BYTES) +
                               MIN(end->end - end->start, MAX_IMAGE_BYTES + 1));
    if (bytes > MAX_IMAGE_BYTES || bytes < sizeof header)
        return NULL;
    guint8 *image = g_malloc0(bytes);
    /* Backwards, since a page that two segments share is unrelocated in the earlier one. The gaps
     * between segments cannot be read. */
    for (const Mapping *mapping = end; mapping-- > first;)
        target_read(target, pid, mapping->start, image + mapping->file_offset,
                    mapping->end - mapping->start);
    /* A core may have only this page, which has the build id. */
    target_read(target, pid, first->start, image, MIN(bytes, PAGE_BYTES));
    if (code->inode) { /* section headers are not loaded */
        header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
        memcpy(image, &header, sizeof header);
    }
    return elffile_of_image(image, bytes);
}
