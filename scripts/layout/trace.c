// Linked into a throw-away copy of the program, this notes the first call of each function.
//
// FOLDER/functions has their offsets. Each gets a breakpoint, which takes itself out and adds its offset to
// FOLDER/COMMAND.calls. The daemon is started from the same file, so it is traced too, and at full speed.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BREAKPOINT = 0xcc, PAGE = 4096 };

extern unsigned char __ehdr_start[], etext[];
static unsigned char *original;
static char calls[4096];

static void tapproof_trace_call(int, siginfo_t *, void *);

__attribute__((constructor(101))) static void tapproof_trace_start(int count, char **words) {
  size_t length = etext - __ehdr_start;
  FILE *functions = fopen(FOLDER "/functions", "r");
  struct sigaction action = {.sa_sigaction = tapproof_trace_call, .sa_flags = SA_SIGINFO | SA_NODEFER};
  original = malloc(length);
  if (count < 2 || !functions || !original || sigaction(SIGTRAP, &action, NULL)) abort();
  snprintf(calls, sizeof calls, FOLDER "/%s.calls", words[1]);
  for (size_t offset; fscanf(functions, "%zx", &offset) == 1;) {
    if (mprotect(__ehdr_start + offset / PAGE * PAGE, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
    original[offset] = __ehdr_start[offset];
    __ehdr_start[offset] = BREAKPOINT;
  }
  fclose(functions);
}

static void tapproof_trace_call(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)info;
  int interrupted = errno;
  size_t offset = (unsigned char *)--((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] - __ehdr_start;
  __ehdr_start[offset] = original[offset];
  char line[24];
  int length = snprintf(line, sizeof line, "%zx\n", offset);
  // It is opened each time, since the daemon closes what it did not open itself.
  int file = open(calls, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0 || write(file, line, length) != length) abort();
  close(file);
  errno = interrupted;
}
