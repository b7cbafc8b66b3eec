/* Moves the data of an access, together or alone, and under its locks. */
#include "file/transfer.h"

#include "file/locking.h"
#include "file/representation.h"
#include "file/view.h"

static int transfer_alone(struct file *file, struct file_access *access)
{
    int error = access->flags & FILE_SHARED ? view_check_range(&file->view, access->position, access->file_bytes) : 0;
    if (error || !access->bytes)
        return error;
    int64_t offset = access->position * file->view.etype_size;
    bool locks = locking_is_needed(file);
    if (locks && (error = locking_begin(file, access->writes, offset, access->file_bytes)))
        return error;
    error = representation_transfer(file, access->writes, offset, access->base, access->type, access->bytes,
                                    access->file_bytes, &access->moved);
    return locks ? locking_end(file, access->writes, error) : error;
}

int transfer_data(struct file *file, struct file_access *access)
{
    if (access->gathers)
        return two_phase_transfer(file, access->writes, access->position * file->view.etype_size, access->base,
                                  access->type, access->bytes, &access->moved);
    int error = transfer_alone(file, access);
    return access->flags & FILE_ALL ? file_agree(file, error) : error;
}
