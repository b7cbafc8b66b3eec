/* Tells the agent where a rank has crashed. The handler takes only signals that the program has left to the default,
 * and leaves the death itself to the kernel, so that the status and the core dump are as without it. */
#include "runtime/runtime.h"

#include "base/settings.h"
#include "job/link.h"

#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

/* The unwinder may wait for a lock that another thread holds. */
enum { UNWIND_SECONDS = 2 };

struct unwinding {
    uintptr_t handler_return, previous;
    int depth, sent;
};

static pid_t rank_pid;

/* The name that sanitizers leave alone. On a signal stack, AddressSanitizer's vfork overwrites memory without end. */
__attribute__((returns_twice)) pid_t plain_vfork(void) __asm__("__vfork");

static int find_file(struct dl_phdr_info *object, size_t size UNUSED, void *argument)
{
    struct stack_frame *frame = argument;
    const ElfW(Phdr) *segment = object->dlpi_phdr, *end = segment + object->dlpi_phnum;
    uint64_t offset = frame->offset - object->dlpi_addr;
    while (segment < end && (segment->p_type != PT_LOAD || offset - segment->p_vaddr >= segment->p_memsz))
        segment++;
    if (segment == end)
        return 0;
    static char path[PATH_MAX];
    struct stat file;
    const char *name = *object->dlpi_name ? object->dlpi_name : "/proc/self/exe";
    (void)snprintf(frame->file, sizeof frame->file, "%.*s", FRAME_PATH_MAX, realpath(name, path) ? path : name);
    frame->file_size = stat(frame->file, &file) == 0 ? file.st_size : -1;
    frame->offset = offset;
    return 1;
}

static _Unwind_Reason_Code send_frame(struct _Unwind_Context *context, void *argument)
{
    struct unwinding *unwinding = argument;
    int is_interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &is_interrupted), previous = unwinding->previous;
    unwinding->previous = address;
#ifdef __arm__ /* whose unwinder does not mark the frame that a signal has interrupted */
    is_interrupted = previous == (unwinding->handler_return & ~(uintptr_t)1);
#endif
    if (!address || (!unwinding->depth && !is_interrupted))
        return _URC_NO_REASON;
    /* Any other address is that of the instruction after a call. */
    struct stack_frame frame = {.depth = unwinding->depth++, .offset = address - !is_interrupted};
    if (address == previous) /* a recursion */
        return _URC_NO_REASON;
    dl_iterate_phdr(find_file, &frame);
    job_send_stack_frame(&frame);
    return ++unwinding->sent < FRAMES_MAX ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void stop_unwinding(int signal UNUSED)
{
    _exit(0);
}

/* A damaged stack can crash the unwinder. So a child runs it, which shares the stack but has handlers of its own. */
static void unwind_in_child(uintptr_t handler_return)
{
    pid_t child = plain_vfork();
    if (child == 0) {
        sigset_t none;
        sigemptyset(&none);
        for (int signal = 1; signal < SIGRTMIN; signal++)
            sigaction(signal, &(struct sigaction){.sa_handler = stop_unwinding}, NULL);
        sigprocmask(SIG_SETMASK, &none, NULL);
        alarm(UNWIND_SECONDS);
        _Unwind_Backtrace(send_frame, &(struct unwinding){.handler_return = handler_return});
        _exit(0);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
}

/* After a call through a bad pointer there is no code to unwind, so this steps back into the caller. */
static void undo_bad_call(mcontext_t *registers UNUSED, uintptr_t fault UNUSED)
{
#if defined(__x86_64__)
    if ((uintptr_t)registers->gregs[REG_RIP] == fault) {
        registers->gregs[REG_RIP] = *(greg_t *)registers->gregs[REG_RSP] - 1;
        registers->gregs[REG_RSP] += sizeof(greg_t);
    }
#elif defined(__aarch64__)
    if (registers->pc == fault)
        registers->pc = registers->regs[30] - 1;
#elif defined(__arm__)
    if (registers->arm_pc == fault)
        registers->arm_pc = registers->arm_lr - 2;
#endif
}

static void on_crash(int signal, siginfo_t *info, void *context)
{
    /* A later handler may pass on what it cannot handle, perhaps with only the first argument. */
    struct sigaction action;
    sigaction(signal, NULL, &action);
    bool is_fault = action.sa_sigaction == on_crash && (action.sa_flags & SA_SIGINFO) && info->si_code > 0 &&
                    !(signal == SIGBUS && info->si_code == BUS_MCEERR_AO);
    static atomic_int first_thread;
    static mcontext_t saved;
    int first = 0, thread = (int)syscall(SYS_gettid);
    if (getpid() == rank_pid && !atomic_compare_exchange_strong(&first_thread, &first, thread)) {
        if (first != thread)
            sleep(2 * UNWIND_SECONDS);
    } else if (getpid() == rank_pid) {
        mcontext_t *registers = is_fault && signal == SIGSEGV ? &((ucontext_t *)context)->uc_mcontext : &saved;
        saved = *registers;
        if (registers != &saved)
            undo_bad_call(registers, (uintptr_t)info->si_addr);
        unwind_in_child((uintptr_t)__builtin_return_address(0));
        *registers = saved;
    }
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (is_fault) /* It comes again by itself. */
        return;
    sigset_t held; /* until a handler that has called this one has finished its own report */
    sigemptyset(&held);
    sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, NULL);
    (void)raise(signal);
}

void crash_handler_start(void)
{
    if (!job_has_agent() || !settings.backtrace)
        return;
    rank_pid = getpid();
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK}, old;
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(signals[i], &action, NULL);

    /* For an overflow of this thread's stack. It is large since the program's handlers may come to run on it too. */
    static char room[256 << 10];
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
}
