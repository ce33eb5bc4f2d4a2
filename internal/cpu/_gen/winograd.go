package main

const winogradParams = "dst, src, points *%s, runs, n, dstStride, srcStride, dstStep, srcStep int"

// winogradKernel emits, for so many runs a step apart and each of their n elements, a map from 6 elements that
// are a stride apart to some others. points has a, b, their squares, their cubes, a²b² and −(a² + b²).
func winogradKernel(m machine, body func(point func(int) vec, in [6]vec, store func(vec))) {
	const dst, src, runs, dstStride, srcStride, dstStep, srcStep, to, from, n, at gpr = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
	for r, name := range []string{"dst", "src", "runs", "dstStride", "srcStride", "dstStep", "srcStep"} {
		m.arg(gpr(r), name)
	}
	m.arg(at, "points")
	point := func(i int) vec { return vec(8 + i) }
	for i := range 8 {
		m.broadcast(point(i), at, i*m.elementSize())
	}
	countDown(m, "run", runs, 1, func() {
		m.move(to, dst)
		m.move(from, src)
		m.arg(n, "n")
		countDown(m, "vector", n, m.lanes(), func() {
			in := [6]vec{0, 1, 2, 3, 4, 5}
			m.move(at, from)
			for _, v := range in {
				m.load(v, at, 0)
				m.add(at, srcStride)
			}
			m.move(at, to)
			body(point, in, func(v vec) {
				m.store(at, 0, v)
				m.add(at, dstStride)
			})
			m.addImm(to, vectorBytes(m))
			m.addImm(from, vectorBytes(m))
		})
		m.add(dst, dstStep)
		m.add(src, srcStep)
	})
}

// winogradInput evaluates, by package conv's inputTransform.
func winogradInput(m machine) {
	const even, odd vec = 6, 7
	winogradKernel(m, func(point func(int) vec, d [6]vec, store func(vec)) {
		end := func(low, middle, high vec) {
			m.copy(even, high)
			m.fma(even, point(6), low)
			m.fma(even, point(7), middle)
			store(even)
		}
		end(d[0], d[2], d[4])
		for own := range 2 {
			m.fmul(even, point(3-own), d[2])
			m.fsub(even, d[4], even)
			m.fmul(odd, point(3-own), d[1])
			m.fsub(odd, d[3], odd)
			m.fmul(odd, odd, point(own))
			m.fadd(d[0], even, odd)
			store(d[0])
			m.fsub(d[0], even, odd)
			store(d[0])
		}
		end(d[1], d[3], d[5])
	})
}

// winogradOutput interpolates, by package conv's outputTransform.
func winogradOutput(m machine) {
	winogradKernel(m, func(point func(int) vec, p [6]vec, store func(vec)) {
		sums, differences := [2]vec{6, 7}, [2]vec{p[1], p[3]}
		for i := range 2 {
			m.fadd(sums[i], p[1+2*i], p[2+2*i])
			m.fsub(differences[i], p[1+2*i], p[2+2*i])
		}
		m.fadd(p[0], p[0], sums[0])
		m.fadd(p[0], p[0], sums[1])
		store(p[0])
		for power, terms := range [][2]vec{differences, sums} {
			m.fmul(p[0], point(2*power), terms[0])
			m.fma(p[0], point(2*power+1), terms[1])
			store(p[0])
		}
		m.fma(p[5], point(4), differences[0])
		m.fma(p[5], point(5), differences[1])
		store(p[5])
	})
}
