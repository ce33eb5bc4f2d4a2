/* kiln: versions, statuses, sessions and buffers.
 *
 * These rules hold in every header.
 *
 * Statuses. Every call but kiln_last_error returns one. A result arrives through the last
 * parameters. After a failure, a handle that would have been returned is NULL.
 *
 * Handles are opaque, and are never addresses. The caller owns each that it is given, and frees it
 * once. Freeing NULL does nothing. Any other use of a handle that is NULL, freed or of another kind
 * gives KILN_ERR_HANDLE. Handles may be freed in any order, and used from any number of threads.
 *
 * Memory. Inputs are read during the call and not kept, unless the function says that it borrows
 * them. An output array comes with its capacity in elements, and one that is too short gives
 * KILN_ERR_BUFFER. A pointer may be NULL where its count is 0.
 *
 * Options are a list of "name=value" strings that ends in NULL, or NULL for none. An unknown name is
 * an error. A list of numbers is written "2,2,1".
 *
 * The library cannot be unloaded, nor used in a child that fork made after it was loaded. */
#ifndef KILN_ACCEL_H
#define KILN_ACCEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_VERSION "0.1.0"

typedef int32_t kiln_status;

enum {
  KILN_OK = 0,
  KILN_ERR_ARGUMENT = 1,    /* a bad value or option, or a NULL pointer */
  KILN_ERR_HANDLE = 2,      /* NULL, freed, of another kind, or of a session that has been freed */
  KILN_ERR_BUFFER = 3,      /* an output array is too short */
  KILN_ERR_SHAPE = 4,       /* shapes or lengths that do not fit */
  KILN_ERR_DTYPE = 5,       /* the wrong element type */
  KILN_ERR_MEMORY = 6,      /* beyond the session's limit or the device's */
  KILN_ERR_UNAVAILABLE = 7, /* a back end or randomness is missing, or a strict session has no kernel */
  KILN_ERR_DEVICE = 8,      /* a GPU was lost, or did not compile a kernel */
  KILN_ERR_CANCELLED = 9,   /* see kiln_session_cancel */
  KILN_ERR_FORMAT = 10,     /* a damaged file, key, ciphertext or point */
  KILN_ERR_FILE = 11,       /* a file could not be opened or written */
  KILN_ERR_INVALID = 12,    /* a signature or proof does not verify */
  KILN_ERR_FORKED = 13,     /* the process is a child of the one that loaded the library */
  KILN_ERR_INTERNAL = 14    /* a fault in kiln, or an input pointer to memory that is not there */
};

/* The message of the calling thread's last failure, in UTF-8, or "". It is valid until that thread's next call. */
const char *kiln_last_error(void);

/* The library's KILN_VERSION, as a string that is never freed. */
kiln_status kiln_version(const char **version);

/* Bytes that the caller owns. */
typedef struct kiln_bytes {
  const void *data;
  size_t size;
} kiln_bytes;

/* Bytes that the library owns: a result whose size is not known beforehand. */
typedef struct kiln_buffer kiln_buffer;

/* The bytes are aligned for any element type, are followed by a 0 that size does not count, and
 * are valid until the buffer is freed. */
kiln_status kiln_buffer_data(kiln_buffer *buffer, void **data, size_t *size);
kiln_status kiln_buffer_free(kiln_buffer *buffer);

/* A session runs work on one back end. */
typedef struct kiln_session kiln_session;

/* Options: backend (cpu, cuda, metal, webgpu or auto; by default $KILN_BACKEND, or else auto),
 * device, threads, memory_limit (bytes), and strict (true makes a round trip through the host an error). */
kiln_status kiln_session_create(const char *const *options, kiln_session **session);

/* Another handle on a session, which can be cancelled by itself, and records if this one does. What is made through it outlives it. */
kiln_status kiln_session_derive(kiln_session *session, kiln_session **derived);

/* Makes the calls that run through this handle, now and later, give KILN_ERR_CANCELLED. It may be
 * called from another thread, but not from a signal handler. */
kiln_status kiln_session_cancel(kiln_session *session);

/* Waits for the work that is queued on a GPU. */
kiln_status kiln_session_sync(kiln_session *session);

/* Freeing the handle from kiln_session_create ends the session. Its tensors and evaluators then give
 * KILN_ERR_HANDLE, and must still be freed. */
kiln_status kiln_session_free(kiln_session *session);

/* Is told how much of some work is done. Calls may come from any thread, but never overlap. */
typedef void (*kiln_progress)(void *context, int64_t done, int64_t total);

#ifdef __cplusplus
}
#endif

#endif
