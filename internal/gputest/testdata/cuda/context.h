// The one GPU of the stand-in and its primary context. Work on a stream runs
// only when something waits for it, so a caller that forgets to is caught.
#pragma once
#include <functional>
#include <list>
#include <mutex>
#include <set>

#include "meter.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

struct Stream {
	vector<std::function<void()>> queue;
};

struct Context {
	vector<Allocation> allocations = vector<Allocation>(firstAllocation);
	u64 allocated = 0;
	std::list<Stream> streams;
	std::list<Module> modules;
	std::map<void *, vector<u8>> hostMemory;
	u32 launches = 0;
	Result sticky = Success;

	size_t objects() const {
		size_t n = streams.size() + modules.size() + hostMemory.size();
		for (const Allocation &a : allocations) n += a.size != 0;
		return n;
	}
};

// What a test has asked to have counted.
struct Profile {
	enum Mode { Calls, Accesses, DryRun } mode = Calls;
	u64 launches = 0, uploads = 0, downloads = 0, waits = 0;
	std::map<string, Tallies> kernels;
};

struct GPU {
	std::mutex mutex;
	int sm = 90, version = 12080, count = 1;
	u64 memory = 1ull << 30;
	bool initialized = false;
	int retained = 0;
	size_t leaked = 0;
	Context context;
	Profile profile;
	std::map<int, string> explanations; // the latest for each result
};

inline GPU &gpu = *new GPU; // never destroyed: other threads may outlive exit
inline thread_local int contextDepth;

inline void require(bool condition, Result result, const char *why) {
	if (!condition) throw Failure{result, why};
}

// What must hold before a function of the API does anything.
enum Needs { Nothing, Initialized, CurrentContext };

template <class F> Result call(Needs needs, F body) {
	std::lock_guard lock(gpu.mutex);
	try {
		require(needs == Nothing || gpu.initialized, NotInitialized, "cuInit has not been called");
		if (needs == CurrentContext) {
			require(contextDepth && gpu.retained, InvalidContext, "this thread has no current context");
			if (gpu.context.sticky) return gpu.context.sticky;
		}
		body(gpu.context);
		return Success;
	} catch (const Failure &failure) {
		gpu.explanations[failure.result] = failure.message;
		if (failure.result >= IllegalAddress) gpu.context.sticky = failure.result;
		return failure.result;
	}
}

template <class T> typename std::list<T>::iterator find(std::list<T> &objects, const T *object) {
	for (auto i = objects.end(); i != objects.begin();)
		if (&*--i == object) return i;
	throw Failure{InvalidHandle, "no such stream or module"};
}

inline void drain(Stream &stream) {
	auto queue = std::move(stream.queue);
	stream.queue.clear();
	for (auto &work : queue) work();
}

inline void enqueue(Stream *stream, std::function<void()> work) {
	if (find(gpu.context.streams, stream)->queue.size() == 256) drain(*stream);
	stream->queue.push_back(std::move(work));
}

inline u8 *deviceMemory(u64 address, u64 size, Result otherwise) {
	u8 *memory = globalRange(gpu.context.allocations, address, size);
	require(memory, otherwise, "the range is not inside a live allocation");
	return memory;
}
