#include "daemon/cli/terminal.h"

#include "base/memory.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* The second screen, with no cursor and no wrapping; and back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define HOME_AND_CLEAR "\033[H\033[J"

enum {
    /* For a terminal that does not tell, such as a serial line. */
    USUAL_WIDTH = 80,
    USUAL_HEIGHT = 24,
};

static void measure(struct terminal *terminal)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    terminal->width = size.ws_col ? size.ws_col : USUAL_WIDTH;
    terminal->height = size.ws_row ? size.ws_row : USUAL_HEIGHT;
    terminal->must_redraw = true;
}

static void enter(struct terminal *terminal)
{
    if (terminal->keys >= 0) {
        struct termios settings = terminal->settings;
        settings.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        settings.c_cc[VMIN] = 1;
        tcsetattr(terminal->keys, TCSANOW, &settings);
    }
    fputs(ENTER, stdout);
    fflush(stdout);
    measure(terminal);
}

static void leave(const struct terminal *terminal)
{
    fputs(LEAVE, stdout);
    fflush(stdout);
    if (terminal->keys >= 0) {
        tcsetattr(terminal->keys, TCSANOW, &terminal->settings);
    }
}

bool terminal_open(struct terminal *terminal, struct error *error)
{
    static const int wanted[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t index = 0; index < COUNT_OF(wanted); index++) {
        sigaddset(&signals, wanted[index]);
    }
    *terminal = (struct terminal){.signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
    if (terminal->signals < 0) {
        return fail_system(error, errno, "cannot watch for signals");
    }
    sigprocmask(SIG_BLOCK, &signals, NULL);
    terminal->keys = tcgetattr(STDIN_FILENO, &terminal->settings) == 0 ? STDIN_FILENO : -1;

    /* A frame that comes in one write does not flicker. */
    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    enter(terminal);
    return true;
}

void terminal_close(struct terminal *terminal)
{
    leave(terminal);
    close(terminal->signals);
}

static void take_signals(struct terminal *terminal)
{
    struct signalfd_siginfo signal;
    while (read(terminal->signals, &signal, sizeof signal) > 0) {
        if (signal.ssi_signo == SIGWINCH) {
            measure(terminal);
        } else if (signal.ssi_signo == SIGTSTP) {
            leave(terminal);
            raise(SIGSTOP);
            enter(terminal);
        } else {
            terminal->must_leave = true;
        }
    }
}

static void take_keys(struct terminal *terminal)
{
    char keys[64] = "";
    bool has_hung_up = read(terminal->keys, keys, sizeof keys - 1) <= 0;
    terminal->must_leave |= has_hung_up || strpbrk(keys, "qQ");
}

void terminal_wait(struct terminal *terminal, int milliseconds)
{
    struct pollfd sources[] = {{terminal->keys, POLLIN, 0}, {terminal->signals, POLLIN, 0}};
    poll(sources, COUNT_OF(sources), milliseconds);
    if (sources[0].revents) {
        take_keys(terminal);
    }
    take_signals(terminal);
}

void terminal_show(const struct terminal *terminal, const char *lines)
{
    fputs(HOME_AND_CLEAR, stdout);
    /* A newline after the last row would scroll. */
    for (size_t row = 0; row < terminal->height && *lines; row++) {
        size_t length = strcspn(lines, "\n");
        printf("%s%.*s", row ? "\n" : "", (int)length, lines);
        lines += length + (lines[length] == '\n');
    }
    fflush(stdout);
}
