// A sweep never cuts a blocking call short, and the program's own signals still do.
//@ build: gcc -O2 stripped
//@ build: gcc -O2 -D_FORTIFY_SOURCE=3 -D_FILE_OFFSET_BITS=64
//@ ok: sleep usleep nanosleep clock_nanosleep thrd_sleep poll ppoll select pselect epoll_wait epoll_pwait
//@ ok: sem_timedwait sigtimedwait recv_with_timeout read_with_timeout raw_sleep pause sigsuspend
//@ ok: pipe_write pipe_writev pipe_fwrite socket_send recv_waitall own_signal_interrupts
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <threads.h>
#include <time.h>

#include "sweep.h"

#define WAIT_MS 100
static const struct timespec wait_time = {0, WAIT_MS * 1000000};
static int ends[2], has_returned;

// The call must end by its timeout, not by an interruption.
#define TIMES_OUT(name, ...)                                   \
    SCENARIO(name) {                                           \
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0); \
        pthread_t sweeper = start_sweeper();                   \
        CHECK((__VA_ARGS__));                                  \
        stop_sweeper(sweeper);                                 \
    }

static int watch_with_epoll(void) {
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){.events = EPOLLIN});
    return epoll;
}

static int socket_with_timeout(void) {
    struct timeval timeout = {0, WAIT_MS * 1000};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    return ends[0];
}

static int wait_on_semaphore(void) {
    sem_t semaphore;
    struct timespec deadline;
    sem_init(&semaphore, 0, 0);
    clock_gettime(CLOCK_REALTIME, &deadline);
    long nanoseconds = deadline.tv_nsec + wait_time.tv_nsec;
    deadline =
        (struct timespec){deadline.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return sem_timedwait(&semaphore, &deadline);
}

static sigset_t no_signals;
static struct epoll_event event;
static struct pollfd ignored[2] = {{.fd = -1}, {.fd = -1}};
static char data[4 * MIB];

TIMES_OUT(sleep, sleep(1) == 0)
TIMES_OUT(usleep, usleep(WAIT_MS * 1000) == 0)
TIMES_OUT(nanosleep, nanosleep(&wait_time, NULL) == 0)
TIMES_OUT(clock_nanosleep, clock_nanosleep(CLOCK_MONOTONIC, 0, &wait_time, NULL) == 0)
TIMES_OUT(thrd_sleep, thrd_sleep(&wait_time, NULL) == 0)
TIMES_OUT(raw_sleep, syscall(SYS_nanosleep, &wait_time, NULL) == 0)
TIMES_OUT(poll, poll(ignored, opaque(1), WAIT_MS) == 0)
TIMES_OUT(ppoll, ppoll(ignored, opaque(1), &wait_time, &no_signals) == 0)
TIMES_OUT(select, select(0, NULL, NULL, NULL, &(struct timeval){0, WAIT_MS * 1000}) == 0)
TIMES_OUT(pselect, pselect(0, NULL, NULL, NULL, &wait_time, &no_signals) == 0)
TIMES_OUT(epoll_wait, epoll_wait(watch_with_epoll(), &event, 1, WAIT_MS) == 0)
TIMES_OUT(epoll_pwait, epoll_pwait(watch_with_epoll(), &event, 1, WAIT_MS, &no_signals) == 0)
TIMES_OUT(sem_timedwait, wait_on_semaphore() < 0 && errno == ETIMEDOUT)
TIMES_OUT(sigtimedwait, sigtimedwait(&no_signals, NULL, &wait_time) < 0 && errno == EAGAIN)
TIMES_OUT(recv_with_timeout, recv(socket_with_timeout(), data, opaque(1), 0) < 0 && errno == EAGAIN)
TIMES_OUT(read_with_timeout, read(socket_with_timeout(), data, opaque(1)) < 0 && errno == EAGAIN)

static volatile int was_signalled;
static void on_signal(int number) { was_signalled = number; }

static void *sweep_then_signal(void *sleeper) {
    await_sweeps(5);
    while (!is_raised(&has_returned)) {
        pthread_kill((pthread_t)sleeper, SIGUSR1);
        usleep(1000);
    }
    return NULL;
}

#define ENDS_BY_SIGNAL(name, call)                                                  \
    SCENARIO(name) {                                                                \
        signal(SIGUSR1, on_signal);                                                 \
        pthread_t sender = start_thread(sweep_then_signal, (void *)pthread_self()); \
        CHECK(call < 0 && errno == EINTR && was_signalled);                         \
        raise_flag(&has_returned);                                                  \
        join_thread(sender);                                                        \
    }

ENDS_BY_SIGNAL(pause, pause())
ENDS_BY_SIGNAL(sigsuspend, sigsuspend(&no_signals))
ENDS_BY_SIGNAL(own_signal_interrupts, poll(NULL, 0, -1))

// Lets a transfer begin, sweeps while it is half done, and then finishes it.
static void *transfer_slowly(void *is_sender) {
    static char chunk[4 * KIB];
    for (size_t done = 0; done < sizeof data;) {
        ssize_t count =
            is_sender ? write(ends[1], chunk, sizeof chunk) : read(ends[0], chunk, sizeof chunk);
        CHECK(count > 0);
        if (done == 0) await_sweeps(3);
        done += count;
    }
    return NULL;
}

#define TRANSFERS_ALL(name, open_ends, is_receiver, ...)                       \
    SCENARIO(name) {                                                           \
        CHECK(open_ends == 0);                                                 \
        pthread_t peer = start_thread(transfer_slowly, (void *)(is_receiver)); \
        CHECK((__VA_ARGS__) == sizeof data);                                   \
        join_thread(peer);                                                     \
    }

static FILE *unbuffered(int descriptor) {
    FILE *stream = fdopen(descriptor, "w");
    setvbuf(stream, NULL, _IONBF, 0);
    return stream;
}

#define SOCKETS socketpair(AF_UNIX, SOCK_STREAM, 0, ends)
TRANSFERS_ALL(pipe_write, pipe(ends), 0, write(ends[1], data, sizeof data))
TRANSFERS_ALL(pipe_writev, pipe(ends), 0, writev(ends[1], &(struct iovec){data, sizeof data}, 1))
TRANSFERS_ALL(pipe_fwrite, pipe(ends), 0, fwrite(data, 1, sizeof data, unbuffered(ends[1])))
TRANSFERS_ALL(socket_send, SOCKETS, 0, send(ends[1], data, sizeof data, 0))
TRANSFERS_ALL(recv_waitall, SOCKETS, 1, recv(ends[0], data, opaque(sizeof data), MSG_WAITALL))
