// Runs a launch. Each thread goes as far as it can before the next starts, and
// each warp likewise, in a direction that keeps changing. That is as far from
// lockstep as a GPU may get, so a missing barrier reads stale or poisoned data.
#pragma once
#include "meter.h"
#include "warp.h"

class Grid {
public:
	Grid(const Function &f, vector<u64> frame, vector<Allocation> &allocations, u32 groups, u32 size, u32 dynamicShared, Meter *meter)
	    : entry(&f.module->code[f.start]), start(std::move(frame)), groups(groups), size(size),
	      warps((size + warpSize - 1) / warpSize), group{f.module, &allocations, {}, dynamicShared, meter},
	      frames(size * start.size()), threads(warps * warpSize) {
		start[SlotNtid] = size, start[SlotNctaid] = groups;
	}

	// Returns how many instructions ran.
	u64 run(bool backwards) {
		u32 index = 0;
		try {
			for (u32 i = 0; i < groups; i++) {
				index = backwards ? groups - 1 - i : i;
				runGroup(index, backwards ^ (i & 1));
			}
		} catch (Failure &failure) {
			failure.message += ", on line " + to_string(current->next[-1].line) + " in thread " +
			                   to_string(current - threads.data()) + " of block " + to_string(index);
			throw;
		}
		return instructions;
	}

private:
	const Inst *entry;
	vector<u64> start;
	u32 groups, size, warps;
	Group group;
	vector<u64> frames;
	vector<Thread> threads;
	Thread *current = nullptr;
	u64 instructions = 0;

	void runGroup(u32 index, bool backwards) {
		group.shared.assign((group.module->sharedBytes + group.dynamicShared + 7) / 8, poison);
		if (group.module->hopperOnly) group.unfenced.assign(group.shared.size() / 2 + 1, false);
		start[SlotCtaid] = index;
		for (u32 i = 0; i < threads.size(); i++) {
			Thread &t = threads[i];
			t.state = i < size ? Running : Exited;
			t.next = nullptr;
		}
		do {
			for (u32 i = 0; i < warps; i++) runWarp(&threads[warpSize * (backwards ? warps - 1 - i : i)], backwards);
			backwards = !backwards;
		} while (releaseBarrier());
	}

	// Starting a thread just before it first runs keeps its frame in the cache.
	void begin(Thread &t) {
		u32 i = &t - threads.data();
		t.frame = &frames[i * start.size()];
		memcpy(t.frame, start.data(), 8 * start.size());
		t.frame[SlotTid] = i, t.frame[SlotLane] = i % warpSize, t.frame[SlotWarp] = i / warpSize;
		t.next = entry, t.group = &group, t.flag = NoFlag, t.jumps = t.batches = t.productBatches = 0;
		t.returns.clear(), t.copies.clear(), t.products.clear(), t.pendingSums.clear();
		t.productsFenced = false, t.unfenced.clear();
	}

	void runWarp(Thread *warp, bool backwards) {
		do {
			for (u32 i = 0; i < warpSize; i++) {
				Thread &t = *(current = &warp[backwards ? warpSize - 1 - i : i]);
				if (t.state == Running && !t.next) begin(t);
				if (t.state == Running && group.meter) group.meter->run(t);
				u64 count = 0;
				for (; t.state == Running; count++) {
					const Inst &in = *t.next++;
					if ((t.frame[in.guard] & 1) != in.negated) in.run(in, t);
				}
				instructions += count;
			}
		} while (releaseCollective(warp));
		if (group.meter) group.meter->settle();
	}

	// Runs one collective at which every lane of its mask has arrived.
	bool releaseCollective(Thread *warp) {
		for (u32 leader = 0; leader < warpSize; leader++) {
			if (warp[leader].state != AtCollective) continue;
			current = &warp[leader];
			const Inst &in = current->next[-1];
			u32 mask = needsWholeWarp(in) ? ~0u : current->get<u32>(in, maskSlot), lanes = 0, exited = 0;
			if (!(mask >> leader & 1)) throw Failure{IllegalInstruction, "a lane is not in its own member mask"};
			for (u32 lane = 0; lane < warpSize; lane++) {
				lanes |= u32(warp[lane].state == AtCollective && warp[lane].next == current->next) << lane;
				exited |= u32(warp[lane].state == Exited && !needsWholeWarp(in)) << lane;
			}
			lanes &= mask;
			if (mask & ~(lanes | exited)) continue;
			in.collective(in, warp, lanes);
			EACH_LANE warp[lane].state = Running;
			return true;
		}
		return false;
	}

	// As on a GPU, threads that have exited do not hold a barrier up.
	bool releaseBarrier() {
		const Inst *barrier = nullptr;
		for (Thread &t : threads) {
			if (t.state == Exited) continue;
			current = &t;
			if (t.state == AtCollective) throw Failure{LaunchFailed, "deadlock: part of a warp never arrives"};
			if (barrier && barrier != t.next) throw Failure{LaunchFailed, "deadlock: threads wait at different barriers"};
			barrier = t.next;
			t.state = Running;
		}
		return barrier;
	}
};
