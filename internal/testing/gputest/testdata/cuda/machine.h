// The decoded form of a PTX module, and the state that it runs on.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using std::string;
using std::to_string;
using std::vector;

// The values of CUresult that the stand-in returns.
enum Result : int {
	Success = 0, InvalidValue = 1, OutOfMemory = 2, NotInitialized = 3, NoDevice = 100, InvalidDevice = 101,
	InvalidContext = 201, InvalidPTX = 218, UnsupportedPTXVersion = 222, InvalidHandle = 400, NotFound = 500,
	JITCompilerNotFound = 221, NotReady = 600,
	IllegalAddress = 700, LaunchTimeout = 702, IllegalInstruction = 715, MisalignedAddress = 716, LaunchFailed = 719,
};

// Thrown by the decoder and by a running kernel.
struct Failure {
	Result result;
	string message;
};

// Fresh memory is filled with a word that is a NaN as f32, f64, f16 and bf16,
// and far out of range as an index.
constexpr u64 poison = 0x7ffd7ffd7ffd7ffd;

template <class To, class From> To bits(From from) {
	To to{};
	memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
	return to;
}

enum Space : u8 { Generic, Global, Shared, Local, Const, Param };

// A device address holds its allocation's number above the offset, and the
// address of a variable its number, so every access is checked against the one
// object that it started from. Numbers below firstAllocation are the windows
// that cvta maps the other spaces into.
constexpr int allocationShift = 38, variableShift = 20, firstAllocation = 8;

struct Allocation {
	vector<u64> words;
	u64 size = 0;
	u8 *data() { return reinterpret_cast<u8 *>(words.data()); }
};

struct Variable {
	Space space;
	u32 address; // aligned as declared and no better
	u32 size;    // 0 for the dynamic shared array
	u32 offset; // in bytes, in the storage of its space
};

struct Thread;
struct Inst;
using Run = void (*)(const Inst &, Thread &);
using Collective = void (*)(const Inst &, Thread *warp, u32 lanes);

// Operands are slots of the thread's frame, which also holds the constants,
// parameters and local arrays. Only the bits of an operand's type are defined.
struct Inst {
	Run run = nullptr;
	u32 guard = 0;
	bool negated = false;
	Space space = Generic;
	u8 count = 0; // elements, or matrices
	u8 mode = 0;  // which variant; each opcode has its own meanings
	u32 slot[14] = {};
	i32 offset = 0; // of an address, or the target of a jump
	u32 line = 0;
	Collective collective = nullptr;
	std::shared_ptr<vector<u32>> sums = nullptr; // wgmma's, which are too many for slot
};

// The first slots of every frame.
enum : u32 { SlotTrue, SlotSink, SlotTid, SlotNtid, SlotCtaid, SlotNctaid, SlotLane, SlotWarp, FirstFreeSlot };

struct Parameter {
	u32 slot, size;
};

struct Function {
	string name; // of an entry, once it has been asked for
	bool entry = false;
	i32 start = -1;
	vector<Parameter> results, parameters;
	u32 maxThreads = 1024, requiredThreads = 0;
	int mostDynamicShared = -1; // until it is set, what the static arrays leave of 48 KiB
	struct Module *module = nullptr;
};

struct Module {
	int sm = 0, isa = 0;
	bool hopperOnly = false;
	vector<Inst> code;
	vector<u64> frame = vector<u64>(FirstFreeSlot, 1); // as a thread starts
	vector<Variable> variables;
	vector<u8> constants;
	u32 sharedBytes = 0; // static
	std::map<string, Function> functions;
};

struct Group {
	Module *module;
	vector<Allocation> *allocations;
	vector<u64> shared;
	u32 dynamicShared;
	class Meter *meter; // null unless accesses are counted
	vector<bool> unfenced = {}; // the same of all its threads; empty unless the module may have wgmma
};

struct AsyncCopy {
	u8 *to;
	u8 data[16];
	u32 size, batch;
};

struct AsyncProduct {
	const Inst *inst;
	u64 operands[10];
	u32 batch;
};

enum State : u8 { Running, AtCollective, AtBarrier, Exited };

// PTX has one flag for carries and borrows, but GPUs store a borrow inverted,
// so a chain that mixes them is refused.
enum Flag : u8 { NoFlag, CarryFlag, BorrowFlag };

struct Thread {
	u64 *frame;
	const Inst *next;
	Group *group;
	State state;
	Flag flag;
	bool carry;
	u32 jumps, batches, productBatches;
	vector<const Inst *> returns;
	vector<AsyncCopy> copies;
	vector<AsyncProduct> products;
	std::unordered_map<u32, float> pendingSums; // by slot
	bool productsFenced;
	vector<u32> unfenced; // the vectors of shared memory that it wrote since its last proxy fence

	template <class T> T get(const Inst &in, int i) const { return bits<T>(frame[in.slot[i]]); }

	template <class T> void set(const Inst &in, int i, T value) {
		if constexpr (std::is_same_v<T, float>) // GPUs make only one NaN
			frame[in.slot[i]] = value != value ? 0x7fffffff : bits<u32>(value);
		else if constexpr (std::is_same_v<T, double>)
			frame[in.slot[i]] = bits<u64>(value);
		else
			frame[in.slot[i]] = u64(value);
	}
};

[[noreturn, gnu::noinline]] inline void badAccess(Result result, Space space, u64 address, u64 size) {
	static const char *const spaces[] = {"generic", "global", "shared", "local", "constant", "parameter"};
	u64 offset = address & ((1ull << (space <= Global ? allocationShift : variableShift)) - 1);
	throw Failure{result, string(result == IllegalAddress ? "out-of-bounds " : "misaligned ") + spaces[space] +
	                          " access of " + to_string(size) + " bytes at offset " + to_string(offset)};
}

// Returns null unless the range lies inside one live allocation.
inline u8 *globalRange(vector<Allocation> &allocations, u64 address, u64 size) {
	u64 number = address >> allocationShift, offset = address - (number << allocationShift);
	if (number >= allocations.size() || size > allocations[number].size || offset > allocations[number].size - size)
		return nullptr;
	return allocations[number].data() + offset;
}

inline size_t sharedVector(const Thread &t, const u8 *memory) { return (memory - reinterpret_cast<u8 *>(t.group->shared.data())) / 16; }

inline void noteSharedWrite(Thread &t, const u8 *memory) {
	if (t.group->unfenced.empty()) return;
	t.unfenced.push_back(sharedVector(t, memory));
	t.group->unfenced[t.unfenced.back()] = true;
}

inline void noteAccess(const Thread &t, Space space, u64 address, u32 size); // in meter.h

inline u8 *variableMemory(Thread &t, Space space, u64 address, u32 size) {
	Module &m = *t.group->module;
	u32 number = (u32(address) >> variableShift) - 1;
	if (number >= m.variables.size()) badAccess(IllegalAddress, space, address, size);
	const Variable &v = m.variables[number];
	u64 offset = u32(u32(address) - v.address);
	if (v.space != space || offset + size > (v.size ? v.size : t.group->dynamicShared)) badAccess(IllegalAddress, space, offset, size);
	void *storage = space == Shared ? t.group->shared.data() : space == Local ? t.frame : (void *)m.constants.data();
	return static_cast<u8 *>(storage) + v.offset + offset;
}

// Checks an access, whose size is a power of two, and returns its memory.
inline u8 *locate(Thread &t, Space space, u64 address, u32 size) {
	if (space == Generic) {
		u64 window = address >> allocationShift;
		space = window >= Shared && window <= Const ? Space(window) : Global;
	}
	if (address & (size - 1)) badAccess(MisalignedAddress, space, address, size);
	if (space == Global) {
		u8 *memory = globalRange(*t.group->allocations, address, size);
		if (!memory) badAccess(IllegalAddress, space, address, size);
		if (t.group->meter) noteAccess(t, Global, address, size);
		return memory;
	}
	u8 *memory = variableMemory(t, space, address, size);
	if (space == Shared && t.group->meter) noteAccess(t, Shared, memory - reinterpret_cast<u8 *>(t.group->shared.data()), size);
	return memory;
}
