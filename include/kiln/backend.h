/* kiln: back ends and devices. accel.h has the rules of every call. */
#ifndef KILN_BACKEND_H
#define KILN_BACKEND_H

#include "accel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sets available to 1 if a back end (cpu, cuda, metal or webgpu) can be used, and otherwise to 0. */
kiln_status kiln_backend_available(const char *name, int32_t *available);

/* A JSON list with the keys name, available, reason and devices for each back end. */
kiln_status kiln_backend_list(kiln_buffer **json);

/* Moves a session to another back end. Its tensors stay valid, and move when next used. */
kiln_status kiln_session_set_backend(kiln_session *session, const char *name);

/* A JSON object with the keys backend, device, driver, instruction_set, threads, host_bytes,
 * device_bytes and host_fallbacks. */
kiln_status kiln_session_describe(kiln_session *session, kiln_buffer **json);

#ifdef __cplusplus
}
#endif

#endif
