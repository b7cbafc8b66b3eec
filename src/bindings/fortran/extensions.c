/* Open MPI's extensions for fault tolerance. As in C, they only let a binary load. */
#include "abi/abi.h"
#include "bindings/fortran/symbols.h"

#if !ABI_IS_STANDARD && !defined(ABI_IS_MPICH)
/* The further arguments are the parameters that come before ierror. */
#define UNSUPPORTED(c_name, name, ...)                  \
    EXPORTED int PMPIX_##c_name(void);                  \
    static void refuse_##name(__VA_ARGS__, int *ierror) \
    {                                                   \
        int error = PMPIX_##c_name();                   \
        if (ierror)                                     \
            *ierror = error;                            \
    }                                                   \
    FORTRAN_ALIAS(refuse_##name, mpix_##name##_);       \
    FORTRAN_ALIAS(refuse_##name, pmpix_##name##_);      \
    FORTRAN_ALIAS(refuse_##name, mpix_##name##_f08_);   \
    FORTRAN_ALIAS(refuse_##name, pmpix_##name##_f08_)

UNSUPPORTED(Comm_ack_failed, comm_ack_failed, int *comm UNUSED, int *wanted UNUSED, int *acknowledged UNUSED);
UNSUPPORTED(Comm_agree, comm_agree, int *comm UNUSED, int *flag UNUSED);
UNSUPPORTED(Comm_failure_ack, comm_failure_ack, int *comm UNUSED);
UNSUPPORTED(Comm_failure_get_acked, comm_failure_get_acked, int *comm UNUSED, int *group UNUSED);
UNSUPPORTED(Comm_get_failed, comm_get_failed, int *comm UNUSED, int *group UNUSED);
UNSUPPORTED(Comm_iagree, comm_iagree, int *comm UNUSED, int *flag UNUSED, int *request UNUSED);
UNSUPPORTED(Comm_is_revoked, comm_is_revoked, int *comm UNUSED, int *flag UNUSED);
UNSUPPORTED(Comm_revoke, comm_revoke, int *comm UNUSED);
UNSUPPORTED(Comm_shrink, comm_shrink, int *comm UNUSED, int *shrunk UNUSED);
#endif
