// The tensor cores' instructions. Layouts follow "Warp Level Matrix
// Multiply-Accumulate Instructions" and "Asynchronous Warpgroup Level Matrix
// Multiply-Accumulate Instructions" in NVIDIA's PTX ISA.
#pragma once
#include "warp.h"

// Lanes 8m to 8m+7 give the rows of matrix m. Each group of four lanes receives
// one row, or one column if transposed, two elements to a lane.
inline void loadMatrices(const Inst &in, Thread *warp, u32 lanes) {
	u16 matrices[4][8][8];
	for (int lane = 0; lane < 8 * in.count; lane++)
		memcpy(matrices[lane / 8][lane % 8], operandMemory(in, warp[lane], in.count, 16), 16);
	EACH_LANE for (int m = 0; m < in.count; m++) {
		auto element = [&](int i) { return u32(in.mode ? matrices[m][i][lane / 4] : matrices[m][lane / 4][i]); };
		warp[lane].set(in, m, element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16);
	}
}

inline Run decodeLdmatrix(Statement &s) {
	s.need("m8n8"), s.need("shared"), s.need("b16");
	s.inst.count = 1 << s.needOneOf({"x1", "x2", "x4"});
	s.inst.mode = s.take("trans");
	s.destination(s.inst.count), s.address();
	return collective(s, loadMatrices, false);
}

enum FactorType : u8 { F16, BF16, TF32, S8 };

constexpr int elementsInWord[] = {2, 2, 1, 4};

inline double factorElement(u8 type, u32 word, int i) {
	static const vector<float> halves = [] {
		vector<float> all(1 << 16);
		for (u32 h = 0; h < all.size(); h++) all[h] = widen(halfFormat, h);
		return all;
	}();
	switch (type) {
	case F16: return halves[u16(word >> 16 * i)];
	case BF16: return bits<float>(word >> 16 * i << 16);
	case TF32: return bits<float>(word & 0xffffe000); // the hardware ignores the other bits
	default: return i8(word >> 8 * i);
	}
}

// Tensor cores truncate the sum of a product, and do not round it to nearest.
inline float truncated(double sum) {
	float f = sum;
	return std::isfinite(f) && std::fabs(f) > std::fabs(sum) ? bits<float>(bits<u32>(f) - 1) : f;
}

// Lane 4g+t holds word t of each 16 bytes of depth: in A of rows g and g+8 in turn, and in B of column g.
template <class Words> void readFragments(double (*matrix)[32], u8 type, int registers, int rowBlocks, Words word) {
	const int n = elementsInWord[type];
	for (u32 lane = 0; lane < warpSize; lane++)
		for (int r = 0; r < registers; r++)
			for (int i = 0; i < n; i++)
				matrix[lane / 4 + r % rowBlocks * 8][(r / rowBlocks * 4 + lane % 4) * n + i] = factorElement(type, word(lane, r), i);
}

inline double dot(const double *a, const double *b, int depth) {
	double sum = 0;
	for (int i = 0; i < depth; i++) sum += a[i] * b[i];
	return sum;
}

// The slots are D's four, A's 2n, B's n and C's four.
inline void multiplyMatrices(const Inst &in, Thread *warp, u32 lanes) {
	const int n = in.count, firstA = 4, firstB = firstA + 2 * n, firstC = firstB + n, depth = 4 * n * elementsInWord[in.mode];
	double a[16][32], b[8][32];
	readFragments(a, in.mode, 2 * n, 2, [&](u32 lane, int r) { return warp[lane].get<u32>(in, firstA + r); });
	readFragments(b, in.mode, n, 1, [&](u32 lane, int r) { return warp[lane].get<u32>(in, firstB + r); });
	EACH_LANE {
		u32 c[4];
		for (int i = 0; i < 4; i++) c[i] = warp[lane].get<u32>(in, firstC + i);
		for (int i = 0; i < 4; i++) {
			double product = dot(a[lane / 4 + i / 2 * 8], b[lane % 4 * 2 + i % 2], depth);
			if (in.mode == S8) warp[lane].set(in, i, c[i] + u32(i32(product)));
			else warp[lane].set(in, i, truncated(bits<float>(c[i]) + product));
		}
	}
}

inline Run decodeMMA(Statement &s) {
	int k = 8 << s.needOneOf({"m16n8k8", "m16n8k16", "m16n8k32"});
	if (s.modifiers.size() != 8 || s.modifiers[2] != "row" || s.modifiers[3] != "col") return nullptr;
	s.need("row"), s.need("col");
	auto factor = [&] { return s.needOneOf({"f16", "bf16", "tf32", "s8"}); };
	u8 type = s.inst.mode = factor();
	const char *sums = type == S8 ? "s32" : "f32";
	if (factor() != type || s.modifiers[2] != sums || s.modifiers[3] != sums) return nullptr;
	s.need(sums), s.need(sums);
	int n = s.inst.count = k / (4 * elementsInWord[type]);
	if (n != 1 && n != 2) return nullptr;
	if (type != F16 || n == 2) s.needSM(80);
	s.destination(4), s.source(2 * n), s.source(n), s.source(4);
	return collective(s, multiplyMatrices, false);
}

// Reads 16 of depth for one index of M or N, through a matrix descriptor. Only
// the 128-byte swizzle is known, and only in dynamic shared memory.
inline void readDescribed(double *values, Thread &t, u8 type, u64 descriptor, bool transposed, u32 outer) {
	auto field = [&](int at) { return u32(descriptor >> at & 0x3fff) << 4; };
	u32 start = field(0), leading = field(16), stride = field(32), window = 0;
	if (descriptor >> 46 != 1 << 16) throw Failure{IllegalInstruction, "a descriptor must ask for the 128-byte swizzle, with no base offset"};
	for (const Variable &v : t.group->module->variables)
		if (v.space == Shared && !v.size) window = v.address >> variableShift << variableShift;
	for (u32 k = 0; k < 16; k++) {
		u32 at = start + (transposed ? outer % 64 * 2 + outer / 64 * leading + k % 8 * 128 + k / 8 * stride : outer % 8 * 128 + outer / 8 * stride + k * 2);
		const u8 *memory = variableMemory(t, Shared, window | (at ^ (at >> 7 & 7) << 4), 2);
		if (t.group->unfenced[sharedVector(t, memory)]) throw Failure{IllegalInstruction, "wgmma sees a write to shared memory only after fence.proxy.async"};
		values[k] = factorElement(type, memory[0] | memory[1] << 8, 0);
	}
}

// wgmma's slots, after its sums, which are in Inst::sums.
enum : int { WgmmaA = 0, WgmmaB = 4, WgmmaAccumulate, WgmmaScaleA, WgmmaScaleB, WgmmaTransposeB, WgmmaTransposeA };

// A product may read its operands at any time until it is waited for. So it runs
// at the wait, and meanwhile its sums are spoilt.
inline void startProduct(const Inst &in, Thread &t) {
	if (!t.productsFenced) throw Failure{IllegalInstruction, "wgmma.mma_async needs a wgmma.fence before it"};
	AsyncProduct p{&in, {}, t.productBatches};
	for (int i = 0; i <= WgmmaTransposeA; i++) p.operands[i] = t.frame[in.slot[i]];
	for (u32 slot : *in.sums)
		if (t.pendingSums.try_emplace(slot, bits<float>(t.frame[slot])).second) t.frame[slot] = poison;
	t.products.push_back(p);
}

inline void runProduct(Thread *warp, size_t index) {
	const Inst &in = *warp->products[index].inst;
	const u64 *operands = warp->products[index].operands;
	if (operands[WgmmaScaleA] != 1 || operands[WgmmaScaleB] != 1) throw Failure{IllegalInstruction, "wgmma negates a factor"};
	double a[16][32], b[8][32];
	if (in.count) readFragments(a, in.mode, 4, 2, [&](u32 lane, int r) { return u32(warp[lane].products[index].operands[WgmmaA + r]); });
	else
		for (u32 row = 0; row < 16; row++)
			readDescribed(a[row], *warp, in.mode, operands[WgmmaA], operands[WgmmaTransposeA], warp->frame[SlotWarp] % 4 * 16 + row);
	for (size_t first = 0; first < in.sums->size(); first += 4) {
		for (u32 column = 0; column < 8; column++) readDescribed(b[column], *warp, in.mode, operands[WgmmaB], operands[WgmmaTransposeB], 2 * first + column);
		for (u32 lane = 0; lane < warpSize; lane++)
			for (int i = 0; i < 4; i++) {
				float &sum = warp[lane].pendingSums[(*in.sums)[first + i]];
				sum = truncated((operands[WgmmaAccumulate] & 1 ? sum : 0) + dot(a[lane / 4 + i / 2 * 8], b[lane % 4 * 2 + i % 2], 16));
			}
	}
}

inline void finishProducts(const Inst &in, Thread *warp, u32 lanes) {
	if (!warp->products.empty() && warp->products.back().batch == warp->productBatches)
		throw Failure{IllegalInstruction, "wgmma.wait_group does not cover a product that was not committed"};
	size_t n = 0;
	for (; n < warp->products.size() && warp->products[n].batch + warp->get<u32>(in, 0) < warp->productBatches; n++) runProduct(warp, n);
	EACH_LANE {
		Thread &t = warp[lane];
		t.products.erase(t.products.begin(), t.products.begin() + n);
		if (!t.products.empty()) continue;
		for (auto [slot, sum] : t.pendingSums) t.frame[slot] = sum != sum ? 0x7fffffff : bits<u32>(sum);
		t.pendingSums.clear(), t.productsFenced = false;
	}
}

inline Run decodeWgmma(Statement &s) {
	if (!s.hopperOnly) reject("wgmma needs sm_90a");
	if (s.take("wait_group")) return s.source(), collective(s, finishProducts, false);
	s.need("sync"), s.need("aligned");
	if (s.take("fence")) return [](const Inst &, Thread &t) { t.productsFenced = true; };
	if (s.take("commit_group")) return [](const Inst &, Thread &t) { t.productBatches++; };
	s.need("mma_async"), s.need("f32");
	u8 type = s.inst.mode = s.needOneOf({"f16", "bf16"});
	if (s.needOneOf({"f16", "bf16"}) != type || s.operands.size() < 2) return nullptr;
	s.inst.sums = std::make_shared<vector<u32>>(s.operands[s.operandsTaken++].slots);
	s.need(("m64n" + to_string(2 * s.inst.sums->size()) + "k16").c_str());
	bool inRegisters = s.inst.count = s.operands[1].kind == Operand::Vector;
	s.source(inRegisters ? 4 : 1);
	s.slotsTaken = WgmmaB;
	s.source(), s.source(), s.source(), s.source();
	if (!inRegisters) s.slotsTaken = WgmmaTransposeA, s.source();
	s.slotsTaken = WgmmaTransposeB, s.source();
	return startProduct;
}

inline Run decodeFence(Statement &s) {
	s.need("proxy"), s.need("async"), s.take("shared::cta"), s.needSM(90);
	return [](const Inst &, Thread &t) {
		for (u32 written : t.unfenced) t.group->unfenced[written] = false;
		t.unfenced.clear();
	};
}
