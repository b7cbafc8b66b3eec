/* Fortran's special addresses. A program may have its own copy of each, which then takes the place of the one here. */
#include "bindings/fortran/blocks.h"
#include "bindings/fortran/call.h"

/* The names that the three old forms have in common blocks. */
struct old_addresses {
    const void *bottom, *in_place, *automatic, *unweighted, *weights_empty, *errcodes, *argv, *argvs;
    void *status, *statuses;
};

/* gfortran aligns its common blocks to at most this. */
#define COMMON EXPORTED __attribute__((aligned(32)))
/* clang-format off */
#define BLOCK(name) {#name, &(name), sizeof(name)}
/* clang-format on */

#ifdef ABI_IS_MPICH
struct {
    int bottom, in_place, status[MPI_F_STATUS_SIZE];
} mpipriv1_ COMMON;
struct {
    int statuses[MPI_F_STATUS_SIZE], errcodes;
} mpipriv2_ COMMON;
COMMON char mpiprivc_[2];
COMMON int mpifcmb5_, mpifcmb9_, mpifcmba_;

static const struct old_addresses old = {&mpipriv1_.bottom, &mpipriv1_.in_place, &mpifcmba_,    &mpifcmb5_,
                                         &mpifcmb9_,        &mpipriv2_.errcodes, &mpiprivc_[1], &mpiprivc_[0],
                                         mpipriv1_.status,  mpipriv2_.statuses};
static const struct common_block blocks[] = {BLOCK(mpipriv1_), BLOCK(mpipriv2_), BLOCK(mpiprivc_),
                                             BLOCK(mpifcmb5_), BLOCK(mpifcmb9_), BLOCK(mpifcmba_)};
#elif ABI_IS_STANDARD
/* With no underscore in them, -ff2c and -fsecond-underscore leave these names alone. As they are not in .bss, GNU ld
 * makes no copy of them in a library, where a version script could hide it. */
#define INITIALIZED COMMON __attribute__((section(".data")))
INITIALIZED int tuttibottom_, tuttiinplace_, tuttibufferautomatic_, tuttiunweighted_, tuttiweightsempty_,
    tuttierrcodesignore_, tuttidargs_, tuttistatusignore_[MPI_F_STATUS_SIZE], tuttistatusesignore_[MPI_F_STATUS_SIZE];
INITIALIZED char tuttiargvnull_, tuttiargvsnull_;
/* These make a program export its own, whose sizes compiled.c reads. */
COMMON float tuttireal_;
COMMON double tuttidouble_;

static const struct old_addresses old = {
    &tuttibottom_,         &tuttiinplace_,  &tuttibufferautomatic_, &tuttiunweighted_,  &tuttiweightsempty_,
    &tuttierrcodesignore_, &tuttiargvnull_, &tuttiargvsnull_,       tuttistatusignore_, tuttistatusesignore_};
static const struct common_block blocks[] = {
    BLOCK(tuttibottom_),       BLOCK(tuttiinplace_),        BLOCK(tuttibufferautomatic_), BLOCK(tuttiunweighted_),
    BLOCK(tuttiweightsempty_), BLOCK(tuttierrcodesignore_), BLOCK(tuttiargvnull_),        BLOCK(tuttiargvsnull_),
    BLOCK(tuttistatusignore_), BLOCK(tuttistatusesignore_)};
#else
COMMON int mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_buffer_automatic_, mpi_fortran_unweighted_,
    mpi_fortran_weights_empty_, mpi_fortran_errcodes_ignore_, mpi_fortran_status_ignore_[MPI_F_STATUS_SIZE],
    mpi_fortran_statuses_ignore_[MPI_F_STATUS_SIZE];
COMMON char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;

static const struct old_addresses old = {&mpi_fortran_bottom_,           &mpi_fortran_in_place_,
                                         &mpi_fortran_buffer_automatic_, &mpi_fortran_unweighted_,
                                         &mpi_fortran_weights_empty_,    &mpi_fortran_errcodes_ignore_,
                                         &mpi_fortran_argv_null_,        &mpi_fortran_argvs_null_,
                                         mpi_fortran_status_ignore_,     mpi_fortran_statuses_ignore_};
static const struct common_block blocks[] = {BLOCK(mpi_fortran_bottom_),           BLOCK(mpi_fortran_in_place_),
                                             BLOCK(mpi_fortran_buffer_automatic_), BLOCK(mpi_fortran_unweighted_),
                                             BLOCK(mpi_fortran_weights_empty_),    BLOCK(mpi_fortran_errcodes_ignore_),
                                             BLOCK(mpi_fortran_argv_null_),        BLOCK(mpi_fortran_argvs_null_),
                                             BLOCK(mpi_fortran_status_ignore_),    BLOCK(mpi_fortran_statuses_ignore_)};
#endif

/* Those of mpi_f08, from its module. */
#define MODULE_VARIABLE(name) extern EXPORTED char f08_##name __asm__("__mpi_f08_link_constants_MOD_mpi_" #name)
MODULE_VARIABLE(buffer_automatic);
MODULE_VARIABLE(unweighted);
MODULE_VARIABLE(weights_empty);
MODULE_VARIABLE(errcodes_ignore);
MODULE_VARIABLE(argv_null);
MODULE_VARIABLE(argvs_null);
extern EXPORTED int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE;
extern EXPORTED MPI_F08_status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;

__attribute__((constructor)) static void tell_c(void)
{
    MPI_F_STATUS_IGNORE = old.status;
    MPI_F_STATUSES_IGNORE = old.statuses;
    MPI_F08_STATUS_IGNORE = &MPIR_F08_MPI_STATUS_IGNORE_OBJ;
    MPI_F08_STATUSES_IGNORE = &MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
}

static void *original(const void *address)
{
    if (likely(fortran_blocks_are_unique))
        return (void *)address;
    return fortran_block_original(blocks, COUNT_OF(blocks), (void *)address);
}

void *fortran_address(void *address)
{
    address = original(address);
    if (address == old.bottom || address == &MPIR_F08_MPI_BOTTOM)
        return MPI_BOTTOM;
    if (address == old.in_place || address == &MPIR_F08_MPI_IN_PLACE)
        return MPI_IN_PLACE;
    return address == old.automatic || address == &f08_buffer_automatic ? MPI_BUFFER_AUTOMATIC : address;
}

MPI_Status *fortran_status(void *status)
{
    status = original(status);
    bool is_ignored = status == old.status || status == old.statuses || status == &MPIR_F08_MPI_STATUS_IGNORE_OBJ ||
                      status == &MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
    return is_ignored ? MPI_STATUS_IGNORE : status;
}

int *fortran_weights(int *weights)
{
    weights = original(weights);
    if (weights == old.unweighted || (void *)weights == &f08_unweighted)
        return MPI_UNWEIGHTED;
    return weights == old.weights_empty || (void *)weights == &f08_weights_empty ? MPI_WEIGHTS_EMPTY : weights;
}

int *fortran_errcodes(int *codes)
{
    return original(codes) == old.errcodes || (void *)codes == &f08_errcodes_ignore ? MPI_ERRCODES_IGNORE : codes;
}

bool fortran_is_no_arguments(const void *arguments)
{
    arguments = original(arguments);
    return arguments == old.argv || arguments == old.argvs || arguments == &f08_argv_null ||
           arguments == &f08_argvs_null;
}
