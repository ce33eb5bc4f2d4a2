/* The module kiln._direct: an op on NumPy arrays in one entry to the library, where ctypes would make eight. */
#define Py_LIMITED_API 0x030B0000
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>
#include <string.h>

#include "kiln/tensor.h"

enum {
  MOST = 16,          /* inputs, outputs or attributes */
  COPIED_BYTES = 4096, /* of a result that is cheaper to copy than to own */
  NUMPY_BYTES = 1 << 20, /* of a result that NumPy may allocate; kiln's own blocks spare larger ones their page faults */
  COPIED_INPUT = 1 << 14, /* elements of an input that is not contiguous, and that NumPy may copy */
  SLOT_BITS = 8 /* of each cache's index */
};

/* What bind and link were given. The library is linked late, so that it starts at its first use. */
static PyObject *run_slowly, *default_session, *code_of, *dtype_of, *option_of, *raise_for;
static __typeof__(kiln_op_run_arrays) *run_arrays;
static __typeof__(kiln_tensor_free) *free_tensor;
static PyObject *session_name, *number_name, *brief_name;

static PyObject *bind(PyObject *module, PyObject *args) {
  (void)module;
  if (!PyArg_ParseTuple(args, "OOOOOO", &run_slowly, &default_session, &code_of, &dtype_of, &option_of, &raise_for)) return NULL;
  Py_INCREF(args); /* and so the functions */
  Py_RETURN_NONE;
}

static PyObject *link_library(PyObject *module, PyObject *args) {
  unsigned long long run, release;
  (void)module;
  if (!PyArg_ParseTuple(args, "KK", &run, &release)) return NULL;
  run_arrays = (__typeof__(run_arrays))(uintptr_t)run;
  free_tensor = (__typeof__(free_tensor))(uintptr_t)release;
  Py_RETURN_NONE;
}

static uint64_t mixed(uint64_t hash, uint64_t word) { return ((hash ^ hash >> 29) + word) * 0x9e3779b97f4a7c15u; }

static size_t slot_of(uint64_t hash) { return (size_t)(hash >> (64 - SLOT_BITS)); }

static void replace(PyObject **slot, PyObject *object) {
  PyObject *old = *slot;
  *slot = object;
  Py_XDECREF(old);
}

/* A call into Python takes longer than a small op, so these three remember its answers, by the arguments' identity. */
static kiln_dtype code_for(PyArray_Descr *descr) {
  static struct {
    PyObject *descr;
    kiln_dtype code;
  } known[1 << SLOT_BITS];
  size_t slot = slot_of(mixed(0, (uintptr_t)descr));
  if (known[slot].descr == (PyObject *)descr) return known[slot].code;
  PyObject *answer = PyObject_CallFunctionObjArgs(code_of, descr, NULL);
  if (!answer) return 0;
  kiln_dtype code = known[slot].code = (kiln_dtype)PyLong_AsLong(answer);
  replace(&known[slot].descr, Py_NewRef((PyObject *)descr));
  Py_DECREF(answer);
  return code;
}

static PyArray_Descr *descr_for(kiln_dtype code) {
  static PyObject *known[KILN_UINT16 + 1];
  if (!known[code]) known[code] = PyObject_CallFunction(dtype_of, "i", code);
  return (PyArray_Descr *)Py_XNewRef(known[code]);
}

static PyObject *option_for(PyObject *name, PyObject *value) {
  static struct {
    PyObject *option, *parts[1 + KILN_MAX_RANK]; /* the name and the items */
  } known[1 << SLOT_BITS];
  PyObject *parts[1 + KILN_MAX_RANK] = {name};
  int list = PyList_CheckExact(value), tuple = PyTuple_CheckExact(value);
  Py_ssize_t count = list || tuple ? Py_SIZE(value) : 1;
  int immutable = count <= KILN_MAX_RANK;
  uint64_t hash = mixed(0, (uintptr_t)name);
  for (Py_ssize_t i = 0; immutable && i < count; i++) {
    PyObject *item = parts[1 + i] = list ? PyList_GetItem(value, i) : tuple ? PyTuple_GetItem(value, i) : value;
    immutable = PyLong_CheckExact(item) || PyFloat_CheckExact(item) || PyBool_Check(item) || PyUnicode_CheckExact(item);
    hash = mixed(hash, (uintptr_t)item);
  }
  if (!immutable) return PyObject_CallFunctionObjArgs(option_of, name, value, NULL);
  __typeof__(*known) *slot = &known[slot_of(hash)];
  if (memcmp(slot->parts, parts, sizeof parts) == 0) return Py_NewRef(slot->option);
  PyObject *items = PyTuple_New(count); /* which no other thread can change meanwhile */
  if (!items) return NULL;
  for (Py_ssize_t i = 0; i < count; i++) PyTuple_SetItem(items, i, Py_NewRef(parts[1 + i]));
  PyObject *option = PyObject_CallFunctionObjArgs(option_of, name, items, NULL);
  if (option) {
    for (size_t i = 0; i <= KILN_MAX_RANK; i++) replace(&slot->parts[i], Py_XNewRef(parts[i]));
    replace(&slot->option, Py_NewRef(option));
  }
  Py_DECREF(items);
  return option;
}

/* A call's arguments, and the objects that they point into. */
typedef struct {
  kiln_array inputs[MOST];
  const char *options[MOST + 1];
  PyObject *held[2 * MOST];
  size_t input_count, option_count, held_count;
  uint64_t key;    /* a hash of all that its time depends on */
  uint64_t shapes; /* and one of its inputs' exact shapes */
} call;

static void mix(call *c, uint64_t word) { c->key = mixed(c->key, word); }

static uint64_t size_class(npy_intp n) { return n == 0 ? 0 : 64 - __builtin_clzll((unsigned long long)n); }

/* These two return 1, or 0 for what is not taken as it is, or -1 with an exception. */
static int add_input(call *c, PyObject *object) {
  if (c->input_count == MOST) return 0;
  kiln_array *input = &c->inputs[c->input_count++];
  input->dtype = 0;
  if (object == Py_None) return 1;
  if (!PyArray_CheckExact(object)) return 0;
  PyArrayObject *array = (PyArrayObject *)object;
  if (PyArray_NDIM(array) > KILN_MAX_RANK || !PyArray_ISNOTSWAPPED(array)) return 0;
  if (!PyArray_ISCARRAY_RO(array)) {
    if (PyArray_SIZE(array) > COPIED_INPUT) return 0;
    if (!(array = (PyArrayObject *)PyArray_NewCopy(array, NPY_CORDER))) return -1;
    c->held[c->held_count++] = (PyObject *)array;
  }
  if (!(input->dtype = code_for(PyArray_DESCR(array)))) return -1;
  npy_intp length = 1;
  input->rank = (size_t)PyArray_NDIM(array);
  for (size_t axis = 0; axis < input->rank; axis++) {
    length *= input->shape[axis] = PyArray_DIM(array, (int)axis);
    mix(c, size_class(input->shape[axis]));
    c->shapes = mixed(c->shapes, (uint64_t)input->shape[axis]);
  }
  input->data = PyArray_DATA(array);
  input->size = (size_t)(length * PyArray_ITEMSIZE(array));
  mix(c, size_class(length) << 8 | (uint64_t)input->dtype << 16);
  return 1;
}

static int add_option(call *c, PyObject *name, PyObject *value) {
  if (value == Py_None) return 1;
  if (c->option_count == MOST) return 0;
  PyObject *option = option_for(name, value);
  if (!option) return -1;
  c->options[c->option_count++] = PyBytes_AsString(c->held[c->held_count++] = option);
  mix(c, (uint64_t)PyObject_Hash(option));
  return 1;
}

static PyObject *new_array(const kiln_array *like, void *data) {
  npy_intp shape[KILN_MAX_RANK];
  for (size_t axis = 0; axis < like->rank; axis++) shape[axis] = (npy_intp)like->shape[axis];
  PyArray_Descr *descr = descr_for(like->dtype);
  return descr ? PyArray_NewFromDescr(&PyArray_Type, descr, (int)like->rank, shape, NULL, data, data ? NPY_ARRAY_CARRAY : 0, NULL) : NULL;
}

static void end_owner(PyObject *owner) {
  free_tensor(PyCapsule_GetPointer(owner, NULL));
  Py_XDECREF((PyObject *)PyCapsule_GetContext(owner));
}

/* to_numpy takes over the output's owner, also if it fails. An owner keeps its session alive. */
static PyObject *to_numpy(kiln_array *output, PyObject *session) {
  PyObject *owner = NULL;
  if (output->owner) {
    if (!(owner = PyCapsule_New(output->owner, NULL, end_owner))) return NULL;
    output->owner = NULL;
    PyCapsule_SetContext(owner, Py_NewRef(session));
  }
  PyObject *array = new_array(output, owner ? output->data : NULL);
  if (!array) {
    Py_XDECREF(owner);
  } else if (!owner) {
    memcpy(PyArray_DATA((PyArrayObject *)array), output->data, output->size);
  } else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0) {
    Py_CLEAR(array);
  }
  return array;
}

static PyObject *collect(kiln_array *outputs, size_t count, PyObject *session) {
  PyObject *result = count == 1 ? to_numpy(outputs, session) : PyTuple_New((Py_ssize_t)count);
  for (size_t i = 0; count != 1 && result && i < count; i++) {
    PyObject *array = to_numpy(&outputs[i], session);
    if (!array || PyTuple_SetItem(result, (Py_ssize_t)i, array) < 0) Py_CLEAR(result);
  }
  for (size_t i = 0; !result && i < count; i++) free_tensor(outputs[i].owner);
  return result;
}

static int alike(const kiln_array *a, const kiln_array *b) {
  return a->dtype == b->dtype && a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

/* compute expects the output that such a call last had, and lets the kernel write into NumPy's own array. */
static PyObject *compute(call *c, PyObject *session, kiln_session *handle, const char *name) {
  static struct {
    uint64_t hash;
    kiln_array output;
  } past[1 << SLOT_BITS];
  uint64_t room[2][COPIED_BYTES / 8], hash = mixed(c->key, c->shapes) | 1;
  kiln_array outputs[MOST], expected;
  for (size_t i = 0; i < MOST; i++) outputs[i].data = i < 2 ? room[i] : NULL, outputs[i].size = i < 2 ? sizeof room[i] : 0;
  __typeof__(*past) *slot = &past[slot_of(hash)];
  PyObject *array = NULL;
  if (slot->hash == hash) {
    expected = slot->output;
    if (!(array = new_array(&expected, NULL))) return NULL;
    outputs->data = PyArray_DATA((PyArrayObject *)array), outputs->size = expected.size;
  }

  size_t count;
  kiln_status status;
  c->options[c->option_count] = NULL;
  Py_BEGIN_ALLOW_THREADS;
  status = run_arrays(handle, name, c->options, c->inputs, c->input_count, outputs, MOST, &count);
  Py_END_ALLOW_THREADS;
  if (status == KILN_OK && count == 1) {
    if (array && alike(outputs, &expected)) return array;
    if (outputs->size <= NUMPY_BYTES) slot->hash = hash, slot->output = *outputs;
  }
  PyObject *result = status == KILN_OK ? collect(outputs, count, session) : PyObject_CallFunction(raise_for, "i", status);
  Py_XDECREF(array);
  return result;
}

static void start(call *c, PyObject *name) {
  c->input_count = c->option_count = c->held_count = 0;
  c->key = (uint64_t)PyObject_Hash(name), c->shapes = 0;
}

/* finish returns what run_on does. taken is from the last argument that was added. */
static PyObject *finish(call *c, int taken, PyObject *session, PyObject *number, PyObject *name, PyObject *brief) {
  PyObject *result = taken == 0 ? Py_NewRef(Py_None) : NULL;
  if (taken == 1 && (result = PyLong_FromUnsignedLongLong(c->key))) {
    int known = brief == Py_None ? 1 : PySet_Contains(brief, result);
    if (known != 0) Py_CLEAR(result);
    const char *text = known == 1 ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    kiln_session *handle = text ? PyLong_AsVoidPtr(number) : NULL;
    if (!PyErr_Occurred() && text) result = compute(c, session, handle, text);
  }
  while (c->held_count > 0) Py_DecRef(c->held[--c->held_count]);
  return result;
}

/* run_on(session, handle, name, inputs, attrs, brief) is described in _direct.pyi. */
static PyObject *run_on(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  (void)module;
  if (count != 6 || !run_arrays || !PyUnicode_Check(args[2]) || !PyTuple_Check(args[3]) || !PyDict_Check(args[4])) return PyErr_BadArgument(), NULL;
  call c;
  start(&c, args[2]);
  int taken = 1;
  PyObject *name, *value;
  for (Py_ssize_t i = 0; taken == 1 && i < Py_SIZE(args[3]); i++) taken = add_input(&c, PyTuple_GetItem(args[3], i));
  for (Py_ssize_t at = 0; taken == 1 && PyDict_Next(args[4], &at, &name, &value);) taken = add_option(&c, name, value);
  return finish(&c, taken, args[0], args[1], args[2], args[5]);
}

static int is_session(PyObject *keyword) {
  return keyword == session_name || (PyUnicode_GetLength(keyword) == 7 && PyUnicode_Compare(keyword, session_name) == 0);
}

/* run_briefly is run_on with the arguments of run, on the session's own handle. */
static PyObject *run_briefly(PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  call c;
  start(&c, args[0]);
  int taken = 1;
  PyObject *given = Py_None, *session = NULL, *number = NULL, *brief = NULL;
  for (Py_ssize_t i = 1; taken == 1 && i < count; i++) taken = add_input(&c, args[i]);
  for (Py_ssize_t i = 0; taken == 1 && keywords && i < Py_SIZE(keywords); i++) {
    PyObject *keyword = PyTuple_GetItem(keywords, i);
    if (is_session(keyword)) {
      given = args[count + i];
    } else {
      taken = add_option(&c, keyword, args[count + i]);
    }
  }
  if (taken == 1) {
    session = given == Py_None ? PyObject_CallNoArgs(default_session) : Py_NewRef(given);
    number = session ? PyObject_GetAttr(session, number_name) : NULL;
    brief = number ? PyObject_GetAttr(session, brief_name) : NULL;
    if (!brief) taken = -1;
  }
  PyObject *result = finish(&c, taken, session, number, args[0], brief);
  Py_XDECREF(brief);
  Py_XDECREF(number);
  Py_XDECREF(session);
  return result;
}

static PyObject *run(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  (void)module;
  if (run_arrays && count > 0 && PyUnicode_CheckExact(args[0])) {
    PyObject *result = run_briefly(args, count, keywords);
    if (!result || (result != Py_None && !PyLong_CheckExact(result))) return result;
    Py_DECREF(result);
  }
  PyObject *positional = PyTuple_New(count), *named = PyDict_New(), *result = NULL;
  int failed = !positional || !named;
  for (Py_ssize_t i = 0; !failed && i < count; i++) failed = PyTuple_SetItem(positional, i, Py_NewRef(args[i]));
  for (Py_ssize_t i = 0; !failed && keywords && i < Py_SIZE(keywords); i++) failed = PyDict_SetItem(named, PyTuple_GetItem(keywords, i), args[count + i]);
  if (!failed) result = PyObject_Call(run_slowly, positional, named);
  Py_XDECREF(positional);
  Py_XDECREF(named);
  return result;
}

static PyMethodDef methods[] = {
    {"bind", bind, METH_VARARGS, NULL},
    {"link", link_library, METH_VARARGS, NULL},
    {"run_on", (PyCFunction)(void (*)(void))run_on, METH_FASTCALL, NULL},
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL | METH_KEYWORDS,
     "run($module, name, /, *inputs, session=None, **attrs)\n--\n\n"
     "Run an op, and return its output as an array, or a tuple of them unless it has just one."},
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__direct(void) {
  static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "kiln._direct", .m_size = -1, .m_methods = methods};
  session_name = PyUnicode_InternFromString("session");
  number_name = PyUnicode_InternFromString("_number");
  brief_name = PyUnicode_InternFromString("_brief");
  return PyErr_Occurred() || PyArray_ImportNumPyAPI() < 0 ? NULL : PyModule_Create(&definition);
}
