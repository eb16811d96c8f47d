#!/bin/bash
# Writes the manual page. Its commands and options are the program's own help.
# Usage: manual.sh PROGRAM PAGE
set -euo pipefail

program=$1

help_as_roff() {
    "$program" "$1" --help | sed -E '
        s/\\/\\e/g
        s/-/\\-/g
        s/^[.'\'']/\\\&&/
        /^$/d
        s/^usage: (.*)/.SS "\1"/
        s/^  (\\-\\-[^ ]+) ([^ ]*) +/.TP\n\\fB\1\\fR \\fI\2\\fR\n\\\&/'
}

version=$("$program" --version)
commands=$("$program" --help | sed -nE 's/^  ([a-z]+) .*/\1/p')
exec > "$2"

cat << END
.TH GPUFEED 1 "" "$version"
END
cat << 'END'
.SH NAME
gpufeed \- batches from one shared GPU cache, for any framework, with no copy
.SH SYNOPSIS
.B gpufeed
.IR COMMAND " [" OPTION ]...
.br
.B gpufeed \-\-version
.SH DESCRIPTION
The daemon reads and decodes a dataset once, keeps it in GPU and pinned memory,
and hands ready batches to any number of training processes.
With no GPU it does the same in host memory.
.PP
.B systemctl enable \-\-now gpufeed.socket
sets up a daemon for the whole machine, and the same with
.B \-\-user
sets up one of your own.
.SH COMMANDS
END
for command in $commands; do
    help_as_roff "$command"
done
cat << 'END'
.SH SIGNALS
.TP
.B SIGHUP
The daemon reads its configuration again, and keeps its clients.
If the file is bad, it logs why and keeps the old configuration.
.TP
.B SIGTERM
The daemon stops.
Batches that clients hold stay valid.
.SH EXIT STATUS
.TP
.B 0
Success.
.TP
.B 1
Failure.
.TP
.B 2
A bad option or configuration.
.TP
.B 3
Another daemon has the socket.
.TP
.B 70
A CUDA fault, after which the daemon must be started again.
.SH ENVIRONMENT
.TP
.B GPUFEED_SOCKET
The only socket to use.
Without it a client tries the system's daemon, and then the user's.
.SH FILES
.TP
.I /etc/gpufeed/gpufeed.yaml
The system daemon's configuration, with comments that explain it.
.B systemctl cat gpufeed
shows its path for an installation outside /usr.
.TP
.I /run/gpufeed/gpufeed.sock
The system daemon's socket.
.TP
.I $XDG_RUNTIME_DIR/gpufeed/gpufeed.sock
The socket of a user's daemon.
.SH SEE ALSO
.BR systemctl (1),
.BR journalctl (1)
END
