#include "support.h"

#include <string.h>

/* A call runs on its caller's thread from start to end, so each thread has its own message. */
static __thread char message[2048];

const char *kiln_last_error(void) { return message; }

void support_set_error(const char *text, size_t size) {
  if (size >= sizeof message) {
    size = sizeof message - 1;
    while (size > 0 && (text[size] & 0xc0) == 0x80) size--; /* not inside a character */
  }
  memcpy(message, text, size);
  message[size] = 0;
}

static volatile int forked;

int support_forked(void) { return forked; }

#ifndef _WIN32
#include <pthread.h>

static void after_fork(void) { forked = 1; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, after_fork); }
#endif

const char *support_version(void) { return KILN_VERSION; }

void support_report(kiln_progress progress, void *context, int64_t done, int64_t total) { progress(context, done, total); }
