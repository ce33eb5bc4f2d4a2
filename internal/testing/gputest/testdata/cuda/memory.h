// Loads, stores, atomics and asynchronous copies.
#pragma once
#include "arithmetic.h"

inline u8 *operandMemory(const Inst &in, Thread &t, int i, u32 size) {
	if (in.space == Param) return reinterpret_cast<u8 *>(t.frame + in.slot[i]) + in.offset;
	return locate(t, in.space, t.get<u64>(in, i) + in.offset, size);
}

template <class T> void load(const Inst &in, Thread &t) {
	const u8 *memory = operandMemory(in, t, in.count, in.count * sizeof(T));
	for (int i = 0; i < in.count; i++) {
		T value;
		memcpy(&value, memory + i * sizeof value, sizeof value);
		t.set(in, i, value);
	}
}

template <class T> void store(const Inst &in, Thread &t) {
	u8 *memory = operandMemory(in, t, 0, in.count * sizeof(T));
	if (in.space == Shared) noteSharedWrite(t, memory);
	for (int i = 0; i < in.count; i++) memcpy(memory + i * sizeof(T), &t.frame[in.slot[1 + i]], sizeof(T));
}

inline Run decodeLoadStore(Statement &s) {
	bool loads = s.opcode == "ld";
	Space space = s.inst.space = s.space();
	if (loads && space == Global) s.take("nc"), s.take("L1::no_allocate");
	s.take("volatile");
	s.inst.count = 1 << (1 + s.oneOf({"v2", "v4"}));
	Type type = s.type();
	u32 size = s.inst.count * type.width / 8;
	if (size == 0 || size > 16 || (!loads && space == Const)) return nullptr;
	if (loads) s.destination(s.inst.count);
	const Operand &address = s.address();
	if (!loads) s.source(s.inst.count);
	if (space == Param ? address.offset < 0 || address.offset % size || address.offset + size > address.parameterSize
	                   : address.parameterSize != 0)
		reject("the access does not fit a parameter");
	return forNumber(Type{type.kind == 's' ? 's' : 'u', type.width}, [loads](auto zero) -> Run {
		return loads ? load<decltype(zero)> : store<decltype(zero)>;
	});
}

enum Combination : u8 { Add, Min, Max, And, Or, Xor, Exchange, CompareAndSwap };

template <class T> T combine(u8 how, T old, T b) {
	switch (how) {
	case Add: return T(u64(old) + u64(b));
	case Min: return b < old ? b : old;
	case Max: return b > old ? b : old;
	case And: return old & b;
	case Or: return old | b;
	case Xor: return old ^ b;
	default: return b;
	}
}

template <class T> void atomic(const Inst &in, Thread &t) {
	u8 *memory = operandMemory(in, t, 1, sizeof(T));
	T old, b = t.get<T>(in, 2);
	memcpy(&old, memory, sizeof old);
	T value = in.mode != CompareAndSwap ? combine(in.mode, old, b) : old == b ? t.get<T>(in, 3) : old;
	memcpy(memory, &value, sizeof value);
	t.set(in, 0, old);
}

inline Run decodeAtomic(Statement &s) {
	s.oneOf({"relaxed", "acquire", "release", "acq_rel"});
	s.oneOf({"cta", "gpu", "sys"});
	if ((s.inst.space = s.space()) > Shared) return nullptr;
	s.inst.mode = s.needOneOf({"add", "min", "max", "and", "or", "xor", "exch", "cas"});
	if (s.opcode == "atom") s.destination();
	else s.inst.slot[s.slotsTaken++] = SlotSink;
	s.address(), s.source();
	if (s.inst.mode == CompareAndSwap) s.source();
	return forInt(s.type(), [](auto zero) -> Run { return atomic<decltype(zero)>; });
}

inline Run decodeCvta(Statement &s) {
	using T = u64;
	bool toSpace = s.take("to");
	Space space = s.inst.space = s.space();
	s.need("u64");
	if (space == Generic || space == Param) return nullptr;
	if (space == Global) return s.scalars(1, COMPUTE(a));
	return s.scalars(1, toSpace ? COMPUTE(u32(a)) : COMPUTE(u64(in.space) << allocationShift | u32(a)));
}

// A copy may land at any time until it is waited for. So its destination is
// spoilt at once, and holds the data only after the wait.
inline void startCopy(const Inst &in, Thread &t) {
	u32 size = t.get<u32>(in, 2), taken = t.get<u32>(in, 3);
	if ((size != 16 && (in.mode || (size != 4 && size != 8))) || taken > size)
		throw Failure{IllegalInstruction, "cp.async of " + to_string(taken) + " bytes into " + to_string(size)};
	AsyncCopy copy{locate(t, Shared, t.get<u64>(in, 0) + i32(in.slot[4]), size), {}, size, t.batches};
	u64 from = t.get<u64>(in, 1) + in.offset;
	if (from % size) badAccess(MisalignedAddress, Global, from, size);
	if (taken) {
		const u8 *memory = globalRange(*t.group->allocations, from, taken);
		if (!memory) badAccess(IllegalAddress, Global, from, taken);
		memcpy(copy.data, memory, taken);
		if (t.group->meter) noteAccess(t, Global, from, size);
	}
	const u64 spoilt[] = {poison, poison};
	memcpy(copy.to, spoilt, size);
	t.copies.push_back(copy);
}

inline void landCopies(Thread &t, u32 pendingBatches) {
	size_t n = 0;
	for (; n < t.copies.size() && t.copies[n].batch + pendingBatches < t.batches; n++)
		memcpy(t.copies[n].to, t.copies[n].data, t.copies[n].size), noteSharedWrite(t, t.copies[n].to);
	t.copies.erase(t.copies.begin(), t.copies.begin() + n);
}

inline Run decodeCopy(Statement &s) {
	s.need("async"), s.needSM(80);
	if (s.take("commit_group")) return [](const Inst &, Thread &t) { t.batches++; };
	if (s.take("wait_all")) return [](const Inst &, Thread &t) { t.batches++, landCopies(t, 0); };
	if (s.take("wait_group")) return s.source(), [](const Inst &in, Thread &t) { landCopies(t, t.get<u32>(in, 0)); };
	s.inst.mode = s.needOneOf({"ca", "cg"});
	s.need("shared"), s.need("global");
	s.inst.slot[4] = s.address().offset;
	s.address(), s.source();
	s.inst.slot[3] = s.inst.slot[2];
	if (s.more()) s.source();
	return startCopy;
}
