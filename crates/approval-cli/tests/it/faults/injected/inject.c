// Runs a program, lists the calls by which it changes anything, and breaks one of them.
//
//     inject TRACE FAULT N BYTES PROGRAM [ARGUMENT]...
//
// ptrace stops each thread at the kernel's door, so it sees the calls that skip libc too, and counts across threads.
// Calls on the index count -1, -2 and so on, because their number varies with the records' hashes.
// Each line of TRACE is a kind, a result, a size, a path, and for a rename the old path. Children run untraced.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

// The registers of x86-64.
#define NUMBER(r) (r).orig_rax
#define RESULT(r) (r).rax
#define ARGUMENT(r, n) (*(unsigned long long *[]){&(r).rdi, &(r).rsi, &(r).rdx, &(r).r10}[n])
#define IS(a, b) (strcmp(a, b) == 0)
#define THREADS 256

struct call {
    pid_t thread;
    int is_inside, is_fatal, error;
    const char *kind;
    long size;
    char path[PATH_MAX], old[PATH_MAX];
};

static struct call calls[THREADS];
static const char *fault;
static long target, bytes, seen, seen_index, was_reached, network = -1;
static pid_t program;
static FILE *trace;

static void die(const char *what) {
    perror(what);
    exit(125);
}

static void peek(pid_t thread, unsigned long address, void *into, size_t size) {
    struct iovec here = {into, size}, there = {(void *)address, size};
    if (process_vm_readv(thread, &here, 1, &there, 1, 0) < 0) die("inject: process_vm_readv");
}

static void link_of(pid_t thread, int fd, char *path) {
    char name[64];
    snprintf(name, sizeof name, fd == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", thread, fd);
    ssize_t length = readlink(name, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
}

static void path_at(pid_t thread, int folder, unsigned long address, char *path) {
    char name[PATH_MAX] = "";
    peek(thread, address, name, sizeof name - 1);
    path[0] = 0;
    if (name[0] != '/') link_of(thread, folder, path), strcat(path, "/");
    strncat(path, name, PATH_MAX - 1 - strlen(path));
}

// Leaves `kind` null for a call that changes nothing outside the process.
static void classify(struct call *call, struct user_regs_struct *registers) {
    unsigned long a = ARGUMENT(*registers, 0), b = ARGUMENT(*registers, 1);
    unsigned long c = ARGUMENT(*registers, 2), d = ARGUMENT(*registers, 3);
    pid_t thread = call->thread;
    struct sockaddr peer;
    struct stat found;
#define ON_FILE(name) call->kind = name, link_of(thread, a, call->path); break
#define ON_PATH(name, folder, address) call->kind = name, path_at(thread, folder, address, call->path); break
    switch (NUMBER(*registers)) {
    case SYS_write: case SYS_pwrite64: case SYS_sendto: call->size = c; ON_FILE("write");
    case SYS_writev: case SYS_pwritev: case SYS_pwritev2: case SYS_sendmsg: ON_FILE("write");
    case SYS_fsync: case SYS_fdatasync: ON_FILE("sync");
    case SYS_ftruncate: case SYS_fallocate: ON_FILE("truncate");
    case SYS_rename: case SYS_link: path_at(thread, AT_FDCWD, a, call->old); ON_PATH("rename", AT_FDCWD, b);
    case SYS_renameat: case SYS_renameat2: case SYS_linkat: path_at(thread, a, b, call->old); ON_PATH("rename", c, d);
    case SYS_mkdir: ON_PATH("create", AT_FDCWD, a);
    case SYS_mkdirat: ON_PATH("create", a, b);
    case SYS_open: if (!(b & O_CREAT)) return; ON_PATH("create", AT_FDCWD, a);
    case SYS_openat: if (!(c & O_CREAT)) return; ON_PATH("create", a, b);
    case SYS_unlink: case SYS_rmdir: ON_PATH("remove", AT_FDCWD, a);
    case SYS_unlinkat: ON_PATH("remove", a, b);
    case SYS_connect:
        peek(thread, b, &peer, sizeof peer);
        if (peer.sa_family != AF_UNIX) network = a;
        return;
    case SYS_prctl:
        // Only root could read the paths of a program that has made itself undumpable.
        if (a == PR_SET_DUMPABLE) ARGUMENT(*registers, 1) = 1;
        return;
    default: return;
    }
    int exists = lstat(call->path, &found) == 0;
    if (IS(call->kind, "write") && call->path[0] != '/') {
        // The rest are the pipes and counters by which the program wakes itself.
        call->kind = (long)a == network && call->path[0] == 's' ? "send" : a == 1 ? "print" : NULL;
    } else if (IS(call->kind, "create") ? exists : IS(call->kind, "remove") ? !exists : !strncmp(call->path, "/dev/pts/", 9)) {
        call->kind = NULL;
    }
}

static void enter(struct call *call, struct user_regs_struct *registers) {
    *call = (struct call){.thread = call->thread, .is_inside = 1};
    classify(call, registers);
    if (!call->kind) return;
    int is_index = strstr(call->path, "/index.sqlite") != NULL;
    int is_target = (is_index ? --seen_index : ++seen) == target;
    was_reached |= is_target;
    int needs_room = !IS(call->kind, "remove") && !IS(call->kind, "truncate") && call->path[0] == '/';
    if (IS(fault, "full") && was_reached && needs_room) call->error = ENOSPC;
    if (is_target && (IS(fault, "eio") || IS(fault, "kill"))) call->error = EIO;
    if (is_target && (IS(fault, "short") || IS(fault, "tear")) && bytes < call->size) ARGUMENT(*registers, 2) = bytes;
    call->is_fatal = is_target && (IS(fault, "kill") || IS(fault, "tear"));
    if (call->error) NUMBER(*registers) = -1;
}

static void leave(struct call *call, struct user_regs_struct *registers) {
    call->is_inside = 0;
    if (!call->kind) return;
    if (call->error) RESULT(*registers) = -call->error;
    // The caller may count on a register that the kernel leaves alone.
    if (call->size) ARGUMENT(*registers, 2) = call->size;
    fprintf(trace, "%s\t%ld\t%ld\t%s\t%s\n", call->kind, (long)RESULT(*registers), call->size, call->path, call->old);
}

static void step(pid_t thread) {
    struct call *call = calls;
    while (call->thread && call->thread != thread) {
        if (++call == calls + THREADS) die("inject: too many threads");
    }
    call->thread = thread;
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, thread, 0, &registers)) return;
    call->is_inside ? leave(call, &registers) : enter(call, &registers);
    ptrace(PTRACE_SETREGS, thread, 0, &registers);
    if (call->is_fatal && !call->is_inside) kill(program, SIGKILL);
}

static int follow(void) {
    for (;;) {
        int status;
        pid_t thread = waitpid(-1, &status, __WALL);
        if (thread < 0) die("inject: waitpid");
        if (!WIFSTOPPED(status)) {
            if (thread == program) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            continue;
        }
        int signal = WSTOPSIG(status), event = status >> 16;
        if (syscall(SYS_tgkill, program, thread, 0)) {
            ptrace(PTRACE_DETACH, thread, 0, 0);
            continue;
        }
        if (signal == (SIGTRAP | 0x80)) step(thread);
        if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK) fprintf(trace, "spawn\t0\t0\t\t\n");
        ptrace(PTRACE_SYSCALL, thread, 0, (signal & 0x7f) == SIGTRAP || signal == SIGSTOP ? 0 : signal);
    }
}

int main(int count, char **words) {
    if (count < 6 || !(trace = fopen(words[1], "we"))) die("inject: TRACE FAULT N BYTES PROGRAM");
    fault = words[2], target = atol(words[3]), bytes = atol(words[4]);
    if ((program = fork()) == 0) {
        if (ptrace(PTRACE_TRACEME, 0, 0, 0)) die("inject: ptrace");
        execv(words[5], words + 5);
        die("inject: execv");
    }
    long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
    if (waitpid(program, NULL, 0) < 0 || ptrace(PTRACE_SETOPTIONS, program, 0, options)) die("inject: ptrace");
    ptrace(PTRACE_SYSCALL, program, 0, 0);
    return follow();
}
