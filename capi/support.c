#include "support.h"

#include <pthread.h>
#include <stdlib.h>

/* A call runs on its caller's thread from start to end, so each thread has its own message. It is no
 * __thread array, for which dlopen would have to find room in the small static block that Go's runtime uses. */
static pthread_key_t message;

static volatile int forked;

static void after_fork(void) { forked = 1; }

__attribute__((constructor)) static void start(void) {
  pthread_key_create(&message, free);
#ifndef _WIN32
  pthread_atfork(NULL, NULL, after_fork);
#endif
}

const char *kiln_last_error(void) {
  const char *text = pthread_getspecific(message);
  if (forked) return "this process was forked after kiln was loaded, and has none of its threads; start it by exec or spawn";
  return text != NULL ? text : "";
}

void support_keep_error(char *text) {
  free(pthread_getspecific(message));
  pthread_setspecific(message, text);
}

int support_forked(void) { return forked; }

const char *support_version(void) { return KILN_VERSION; }

void support_report(kiln_progress progress, void *context, int64_t done, int64_t total) { progress(context, done, total); }
