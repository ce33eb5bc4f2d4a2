// A stand-in for libcuda, for tests only: the part of the driver API that kiln
// calls, over an interpreter of PTX.
#include <optional>

#include "context.h"
#include "cublas.h"
#include "grid.h"
#include "parser.h"

constexpr u32 mostThreads = 1024, mostSharedBytes = 48 << 10, multiprocessors = 2;

// The shared memory that a kernel may ask for, from the table of compute capabilities.
static int mostOptInBytes() {
	return (gpu.sm < 80 ? 64 : gpu.sm == 80 || gpu.sm == 87 ? 163 : gpu.sm >= 90 && gpu.sm < 120 ? 227 : 99) << 10;
}

// Controls for tests.

EXPORT void standinConfigure(int sm, int version, u64 memory, int count, int hasJIT, u64 speed) {
	call(Nothing, [&](Context &) {
		gpu.sm = sm, gpu.version = version, gpu.memory = memory, gpu.count = count, gpu.hasJIT = hasJIT;
		gpu.instructionsPerSecond = speed;
	});
}

EXPORT void standinLose() {
	call(Nothing, [](Context &) { require(!gpu.retained, LaunchFailed, "unspecified launch failure"); });
}

EXPORT void standinHang() {
	call(Nothing, [](Context &) { gpu.hung = true; });
}

// Counts the context's references and objects, and those that were never freed.
EXPORT size_t standinLiveObjects() {
	size_t n;
	call(Nothing, [&](Context &c) { n = gpu.retained + gpu.leaked + c.objects(); });
	return n;
}

EXPORT void standinStartProfile(Profile::Mode mode) {
	call(Nothing, [&](Context &) { gpu.profile = Profile(), gpu.profile.mode = mode; });
}

// Writes as much of the profile as fits, in JSON, and returns its whole length.
EXPORT size_t standinProfile(char *to, size_t room) {
	string text;
	call(Nothing, [&](Context &) {
		auto field = [&](const char *name, u64 n) { text += string("\"") + name + "\":" + to_string(n) + ","; };
		const Profile &p = gpu.profile;
		text = "{";
		field("Launches", p.launches), field("Uploads", p.uploads), field("Downloads", p.downloads), field("Waits", p.waits);
		field("Overlapped", p.overlapped), field("Longest", p.longest);
		text += "\"Accesses\":[";
		for (auto &[kernel, tallies] : p.kernels)
			for (auto &[place, tally] : tallies) {
				text += text.back() == '[' ? "{" : ",{";
				field("Line", place.first), field("Requests", tally.requests), field("Cost", tally.cost), field("Least", tally.least);
				text += "\"Kernel\":\"" + kernel + "\",\"Shared\":" + (place.second == Shared ? "true}" : "false}");
			}
		text += "]}";
	});
	text.copy(to, room);
	return text.size();
}

// Errors and devices.

EXPORT Result cuGetErrorName(Result result, const char **name) {
	static const std::map<Result, const char *> names = {
		{InvalidValue, "CUDA_ERROR_INVALID_VALUE"}, {OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY"},
		{NotInitialized, "CUDA_ERROR_NOT_INITIALIZED"}, {NoDevice, "CUDA_ERROR_NO_DEVICE"},
		{InvalidDevice, "CUDA_ERROR_INVALID_DEVICE"}, {InvalidContext, "CUDA_ERROR_INVALID_CONTEXT"},
		{InvalidPTX, "CUDA_ERROR_INVALID_PTX"}, {UnsupportedPTXVersion, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"},
		{InvalidHandle, "CUDA_ERROR_INVALID_HANDLE"}, {NotFound, "CUDA_ERROR_NOT_FOUND"},
		{IllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS"}, {LaunchTimeout, "CUDA_ERROR_LAUNCH_TIMEOUT"},
		{IllegalInstruction, "CUDA_ERROR_ILLEGAL_INSTRUCTION"}, {MisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS"},
		{LaunchFailed, "CUDA_ERROR_LAUNCH_FAILED"}, {JITCompilerNotFound, "CUDA_ERROR_JIT_COMPILER_NOT_FOUND"},
		{NotReady, "CUDA_ERROR_NOT_READY"},
	};
	*name = names.count(result) ? names.at(result) : nullptr;
	return *name ? Success : InvalidValue;
}

// Unlike a real driver's, the text says what went wrong and where.
EXPORT Result cuGetErrorString(Result result, const char **text) {
	static auto &kept = *new std::set<string>;
	return call(Nothing, [&](Context &) { *text = kept.insert(gpu.explanations[result]).first->c_str(); });
}

EXPORT Result cuInit(unsigned flags) {
	return call(Nothing, [&](Context &) {
		require(flags == 0, InvalidValue, "flags must be 0");
		require(gpu.count, NoDevice, "no CUDA-capable device is detected");
		gpu.initialized = true;
	});
}

EXPORT Result cuDriverGetVersion(int *version) {
	return call(Nothing, [&](Context &) { *version = gpu.version; });
}

EXPORT Result cuDeviceGetCount(int *count) {
	return call(Initialized, [&](Context &) { *count = gpu.count; });
}

// The handle differs from the ordinal, so that confusing them fails.
constexpr int deviceHandle = 7;

template <class F> static Result onDevice(int device, F body) {
	return call(Initialized, [&](Context &) {
		require(device == deviceHandle, InvalidDevice, "no such device");
		body();
	});
}

EXPORT Result cuDeviceGet(int *device, int ordinal) {
	return onDevice(deviceHandle + ordinal, [&] { *device = deviceHandle; });
}

EXPORT Result cuDeviceGetName(char *name, int size, int device) {
	return onDevice(device, [&] { snprintf(name, size, "PTX stand-in sm_%d", gpu.sm); });
}

EXPORT Result cuDeviceTotalMem_v2(size_t *bytes, int device) {
	return onDevice(device, [&] { *bytes = gpu.memory; });
}

EXPORT Result cuDeviceGetAttribute(int *value, int attribute, int device) {
	return onDevice(device, [&] {
		const std::map<int, int> values = {{1, mostThreads}, {16, multiprocessors}, {97, mostOptInBytes()},
		                                   {75, gpu.sm / 10}, {76, gpu.sm % 10}};
		require(values.count(attribute), InvalidValue, "unknown attribute");
		*value = values.at(attribute);
	});
}

// Contexts and streams.

EXPORT Result cuDevicePrimaryCtxRetain(Context **context, int device) {
	return onDevice(device, [&] { gpu.retained++, *context = &gpu.context; });
}

EXPORT Result cuDevicePrimaryCtxRelease_v2(int device) {
	return onDevice(device, [] {
		require(gpu.retained, InvalidContext, "the context is not retained");
		if (--gpu.retained) return;
		mustNotHang();
		if (!gpu.sticky) gpu.leaked += gpu.context.objects();
		gpu.context = Context();
	});
}

EXPORT Result cuCtxPushCurrent_v2(Context *context) {
	return call(Initialized, [&](Context &c) {
		require(context == &c && gpu.retained, InvalidContext, "no such context");
		contextDepth++;
	});
}

EXPORT Result cuCtxPopCurrent_v2(Context **context) {
	return call(Initialized, [&](Context &c) {
		require(contextDepth, InvalidContext, "this thread has no current context");
		contextDepth--, *context = &c;
	});
}

EXPORT Result cuCtxSynchronize() {
	return call(CurrentContext, [&](Context &c) {
		mustNotHang();
		for (Stream &stream : c.streams) runUntil(stream, stream.queued);
	});
}

EXPORT Result cuStreamCreate(Stream **stream, unsigned flags) {
	return call(CurrentContext, [&](Context &c) {
		require(flags <= 1, InvalidValue, "unknown flags");
		*stream = &c.streams.emplace_back();
	});
}

EXPORT Result cuStreamDestroy_v2(Stream *stream) {
	return call(CurrentContext, [&](Context &c) { runUntil(*find(c.streams, stream), stream->queued), c.streams.erase(find(c.streams, stream)); });
}

// Events.

EXPORT Result cuEventCreate(Event **event, unsigned flags) {
	return call(CurrentContext, [&](Context &c) {
		require(flags == 0, InvalidValue, "unknown flags");
		*event = &c.events.emplace_back();
	});
}

EXPORT Result cuEventDestroy_v2(Event *event) {
	return call(CurrentContext, [&](Context &c) { c.events.erase(find(c.events, event)); });
}

EXPORT Result cuEventRecord(Event *event, Stream *stream) {
	return call(CurrentContext, [&](Context &c) {
		find(c.events, event);
		enqueue(stream, [=, &c] { event->milliseconds = c.milliseconds; });
		event->stream = stream, event->after = stream->queued;
	});
}

static bool isDone(const Event &e) { return !e.stream || e.stream->started >= e.after; }

// A caller that asks three times running is waiting, and the work then runs.
EXPORT Result cuEventQuery(Event *event) {
	return call(CurrentContext, [&](Context &c) {
		if (isDone(*find(c.events, event))) return;
		require(!gpu.hung && ++gpu.queries >= 3, NotReady, "device not ready");
		gpu.profile.waits += gpu.queries == 3;
		runUntil(*event->stream, event->after);
	});
}

EXPORT Result cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
	return call(CurrentContext, [&](Context &c) {
		require(find(c.events, start)->stream && find(c.events, end)->stream, InvalidHandle, "an event was never recorded");
		require(isDone(*start) && isDone(*end), NotReady, "device not ready");
		*milliseconds = end->milliseconds - start->milliseconds;
	});
}

EXPORT Result cuStreamWaitEvent(Stream *stream, Event *event, unsigned flags) {
	return call(CurrentContext, [&](Context &c) {
		require(flags == 0 && find(c.events, event)->stream, InvalidValue, "unknown flags, or an event that was never recorded");
		gpu.profile.overlapped++;
		// The other stream is as early as it can be, or else as late, by turns.
		if (gpu.profile.overlapped & 1 && !gpu.hung) runUntil(*event->stream, event->after);
		enqueue(stream, [e = *event] { runUntil(*e.stream, e.after); });
	});
}

// Memory.

EXPORT Result cuMemAlloc_v2(u64 *address, size_t size) {
	return call(CurrentContext, [&](Context &c) {
		require(size, InvalidValue, "an empty allocation");
		require(size <= gpu.memory && c.allocated <= gpu.memory - size, OutOfMemory, "out of memory");
		*address = u64(c.allocations.size()) << allocationShift;
		c.allocations.push_back({vector<u64>((size + 7) / 8, poison), size});
		c.allocated += size;
	});
}

EXPORT Result cuMemGetInfo_v2(size_t *free, size_t *total) {
	return call(CurrentContext, [&](Context &c) { *free = gpu.memory - std::min(c.allocated, gpu.memory), *total = gpu.memory; });
}

EXPORT Result cuMemFree_v2(u64 address) {
	return call(CurrentContext, [&](Context &c) {
		mustNotHang();
		u8 *memory = deviceMemory(address, 1, InvalidValue);
		Allocation &a = c.allocations[address >> allocationShift];
		require(memory == a.data(), InvalidValue, "not the start of an allocation");
		c.allocated -= a.size;
		a = Allocation();
	});
}

EXPORT Result cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
	return call(CurrentContext, [&](Context &c) {
		require(size && flags == 0, InvalidValue, "an empty allocation, or unknown flags");
		vector<u8> block(size);
		*memory = block.data();
		c.hostMemory[*memory] = std::move(block);
	});
}

EXPORT Result cuMemFreeHost(void *memory) {
	return call(CurrentContext, [&](Context &c) { require(c.hostMemory.erase(memory), InvalidValue, "not host memory"); });
}

EXPORT Result cuMemcpyHtoDAsync_v2(u64 to, const void *from, size_t size, Stream *stream) {
	return call(CurrentContext, [&](Context &) {
		deviceMemory(to, size, InvalidValue);
		require(isPageLocked(from, size), InvalidValue, "a copy from pageable memory would wait for the stream");
		gpu.profile.uploads++;
		enqueue(stream, [=] { memcpy(deviceMemory(to, size, IllegalAddress), from, size); });
	});
}

EXPORT Result cuMemcpyDtoHAsync_v2(void *to, u64 from, size_t size, Stream *stream) {
	return call(CurrentContext, [&](Context &) {
		deviceMemory(from, size, InvalidValue);
		require(isPageLocked(to, size), InvalidValue, "a copy to pageable memory would wait for the stream");
		gpu.profile.downloads++;
		enqueue(stream, [=] { memcpy(to, deviceMemory(from, size, IllegalAddress), size); });
	});
}

// Modules and launches.

static void compile(const char *text, Module &m) {
	Parser parser(text, m);
	try {
		parser.parse();
	} catch (Failure &failure) {
		failure.message = "line " + to_string(parser.lex.line) + ": " + failure.message;
		throw;
	}
	// CUDA 11.8 reads PTX 7.8, and CUDA 12.8 reads PTX 8.7.
	int newest = gpu.version >= 12080 ? 87 : gpu.version >= 12000 ? 80 : 78;
	require(m.isa <= newest, UnsupportedPTXVersion, "the .version is newer than the driver");
	require(m.sm <= gpu.sm, InvalidPTX, "the .target is newer than the GPU");
	require(!m.hopperOnly || gpu.sm == 90, InvalidPTX, "sm_90a runs on no other GPU");
	require(m.sharedBytes <= mostSharedBytes, InvalidPTX, "too much shared memory");
}

EXPORT Result cuModuleLoadDataEx(Module **module, const char *text, unsigned count, const int *options, void **values) {
	return call(CurrentContext, [&](Context &c) {
		require(gpu.hasJIT, JITCompilerNotFound, "PTX JIT compiler library not found");
		char *log = nullptr;
		size_t logSize = 0;
		for (unsigned i = 0; i < count; i++) {
			require(options[i] == 5 || options[i] == 6, InvalidValue, "unknown option");
			if (options[i] == 5) log = static_cast<char *>(values[i]);
			else logSize = unsigned(uintptr_t(values[i]));
		}
		std::list<Module> fresh(1);
		try {
			compile(text, fresh.back());
		} catch (Failure &failure) {
			if (log) snprintf(log, logSize, "%s", failure.message.c_str());
			failure.message = "a PTX JIT compilation failed";
			throw;
		}
		*module = &fresh.back();
		c.modules.splice(c.modules.end(), fresh);
	});
}

EXPORT Result cuModuleUnload(Module *module) {
	return call(CurrentContext, [&](Context &c) { c.modules.erase(find(c.modules, module)); });
}

EXPORT Result cuModuleGetFunction(Function **function, Module *module, const char *name) {
	return call(CurrentContext, [&](Context &c) {
		auto found = find(c.modules, module)->functions.find(name);
		require(found != module->functions.end() && found->second.entry, NotFound, "named symbol not found");
		found->second.name = name, *function = &found->second;
	});
}

EXPORT Result cuFuncGetAttribute(int *value, int attribute, Function *function) {
	return call(CurrentContext, [&](Context &) {
		require(attribute == 0, InvalidValue, "unknown attribute");
		*value = function->maxThreads;
	});
}

EXPORT Result cuFuncSetAttribute(Function *function, int attribute, int value) {
	return call(CurrentContext, [&](Context &) {
		require(attribute == 8, InvalidValue, "unknown attribute");
		require(value >= 0 && value + int(function->module->sharedBytes) <= mostOptInBytes(), InvalidValue, "too much shared memory");
		function->mostDynamicShared = value;
	});
}

struct KernelParams {
	Function *f;
	u32 grid[3], block[3], dynamicShared;
	void **arguments, **extra;
};

// Checks a launch, copies its arguments, and returns its work.
static std::function<void()> prepare(Context &c, const KernelParams &k) {
	Function *f = k.f;
	u32 groups = k.grid[0], size = k.block[0], dynamicShared = k.dynamicShared;
	require(k.grid[1] == 1 && k.grid[2] == 1 && k.block[1] == 1 && k.block[2] == 1 && !k.extra, InvalidValue,
	        "the stand-in runs only one-dimensional launches");
	require(dynamicShared <= (f->mostDynamicShared < 0 ? mostSharedBytes - f->module->sharedBytes : f->mostDynamicShared), InvalidValue,
	        "more dynamic shared memory than the function has been allowed");
	require(groups && groups < 1u << 31, InvalidValue, "the number of blocks is out of range");
	require(size && size <= f->maxThreads && (!f->requiredThreads || size == f->requiredThreads), InvalidValue,
	        "the block size does not suit the kernel");
	vector<u64> frame = f->module->frame;
	void **argument = k.arguments;
	for (const Parameter &p : f->parameters) memcpy(&frame[p.slot], *argument++, p.size);
	return [=, &c] {
		std::optional<Meter> meter;
		if (gpu.profile.mode == Profile::Accesses) meter.emplace(gpu.profile.kernels[f->name], size);
		u64 instructions = Grid(*f, frame, c.allocations, groups, size, dynamicShared, meter ? &*meter : nullptr).run(c.launches++ & 1);
		double milliseconds = 1e3 * instructions / gpu.instructionsPerSecond;
		c.milliseconds += milliseconds, gpu.profile.longest = std::max(gpu.profile.longest, u64(1e6 * milliseconds));
	};
}

// A graph counts as one launch.
static void launch(Stream *stream, std::function<void()> work) {
	gpu.profile.launches++;
	if (gpu.profile.mode != Profile::DryRun) enqueue(stream, std::move(work));
}

EXPORT Result cuLaunchKernel(Function *f, u32 groups, u32 gridY, u32 gridZ, u32 size, u32 sizeY, u32 sizeZ,
                             u32 dynamicShared, Stream *stream, void **arguments, void **extra) {
	return call(CurrentContext, [&](Context &c) {
		launch(stream, prepare(c, {f, {groups, gridY, gridZ}, {size, sizeY, sizeZ}, dynamicShared, arguments, extra}));
	});
}

EXPORT Result cuGraphCreate(Graph **graph, unsigned) {
	return call(CurrentContext, [&](Context &c) { *graph = &c.graphs.emplace_back(); });
}

EXPORT Result cuGraphAddKernelNode(void **node, Graph *graph, void *const *after, size_t count, const KernelParams *k) {
	return call(CurrentContext, [&](Context &c) {
		require(find(c.graphs, graph)->empty() ? count == 0 : count == 1 && *after == &graph->back(), InvalidValue,
		        "the stand-in takes only nodes that each follow the one before");
		*node = &graph->emplace_back(prepare(c, *k));
	});
}

EXPORT Result cuGraphInstantiateWithFlags(Graph **exec, Graph *graph, u64) {
	return call(CurrentContext, [&](Context &c) { *exec = &c.graphs.emplace_back(*find(c.graphs, graph)); });
}

EXPORT Result cuGraphLaunch(Graph *exec, Stream *stream) {
	return call(CurrentContext, [&](Context &c) {
		launch(stream, [nodes = *find(c.graphs, exec)] {
			for (const auto &work : nodes) work();
		});
	});
}

EXPORT Result cuGraphDestroy(Graph *graph) {
	return call(CurrentContext, [&](Context &c) { c.graphs.erase(find(c.graphs, graph)); });
}

EXPORT Result cuGraphExecDestroy(Graph *exec) { return cuGraphDestroy(exec); }
