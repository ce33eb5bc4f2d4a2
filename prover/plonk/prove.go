package plonk

import (
	"cmp"
	"fmt"
	"hash"
	"math/big"
	"slices"
	"sync"

	fiatshamir "github.com/consensys/gnark-crypto/fiat-shamir"
	"github.com/consensys/gnark/backend"
	gnark "github.com/consensys/gnark/backend/plonk"
	"github.com/consensys/gnark/backend/witness"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/prover/internal/curves"
	"github.com/kiln/kiln/tensor"
)

// The scheme is that of Gabizon, Williamson and Ciobotaru, "PLONK", with the transcript that gnark's verifier has.
// Commitments are those of Belling, Soleimanian and Bégassat, "Recursion over public-coin interactive proof systems".

// prover makes one proof.
type prover[V ~[]S, S, P comparable] struct {
	*algebra[S]
	*circuit[S]
	key        *key[V, S, P]
	config     backend.ProverConfig
	transcript *fiatshamir.Transcript
	proof      proof[S, P]

	mu        sync.Mutex // the solver may run hints side by side
	hashes    []S        // of the commitments
	committed [][]S

	wires                    [3][]S
	z                        []S
	gamma, beta, alpha, zeta S
}

func (k *key[V, S, P]) prove(s *tensor.Session, w witness.Witness, opts []backend.ProverOption) (gnark.Proof, error) {
	config, err := backend.NewProverConfig(opts...)
	if err := cmp.Or(err, s.Err()); err != nil {
		return nil, fault.In("plonk.Prove", err)
	}
	if config.ChallengeHash == nil || config.KZGFoldingHash == nil {
		return nil, fault.In("plonk.Prove", fmt.Errorf("an option's hash is nil: %w", tensor.ErrArgument))
	}
	if config.HashToFieldFn == nil {
		config.HashToFieldFn = k.fr.NewHash([]byte("BSB22-Plonk"))
	}
	scope := s.Scope()
	defer scope.Close()
	p := &prover[V, S, P]{
		algebra: newAlgebra(scope, k.fr, k.n, k.root), circuit: k.prepared, key: k, config: config,
		transcript: fiatshamir.NewTranscript(config.ChallengeHash, "gamma", "beta", "alpha", "zeta"),
		hashes:     make([]S, len(k.commitments)), committed: make([][]S, len(k.commitments)),
	}
	p.proof.commitments = make([]P, len(k.commitments))
	solved, err := curves.Solve[V](k.ccs, w, config, p.commitHint)
	if err != nil {
		return nil, err
	}
	p.rounds(k.solutionOf(solved))
	if p.err != nil {
		return nil, fault.In("plonk.Prove", p.err)
	}
	proof := k.export(new(p.proof))
	if err := k.verify(proof, w, config); err != nil {
		return nil, fault.In("plonk.Prove", fmt.Errorf("pk: the key is another circuit's, or damaged: its verifying key refuses the proof: %w: %w", err, tensor.ErrArgument))
	}
	return proof, nil
}

func (k *key[V, S, P]) verify(proof gnark.Proof, w witness.Witness, config backend.ProverConfig) error {
	public, err := w.Public()
	if err != nil {
		return err
	}
	return gnark.Verify(proof, k.vk, public, backend.WithVerifierHashToFieldFunction(config.HashToFieldFn),
		backend.WithVerifierChallengeHashFunction(config.ChallengeHash), backend.WithVerifierKZGFoldingHashFunction(config.KZGFoldingHash))
}

// commitHint is the hint of a commitment. It takes that one's number and its values, and gives its hash.
func (p *prover[V, S, P]) commitHint(_ *big.Int, inputs, outputs []*big.Int) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i, k := inputs[0].Int64(), p.key
	p.committed[i] = make([]S, p.n)
	gates, blinds := p.committed[i][k.public:], p.random(2)
	// Neither of these two gates selects a committed value.
	gates[k.commitments[i].CommitmentIndex], gates[k.system.GetNbConstraints()-1] = blinds[0], blinds[1]
	for j, gate := range k.commitments[i].Committed {
		p.SetBigInt(&gates[gate], inputs[1+j])
	}
	p.proof.commitments[i] = p.commit(k.lagrange, p.committed[i])
	p.hashes[i], err = p.Digest(p.config.HashToFieldFn, k.g1.Marshal(&p.proof.commitments[i]))
	p.BigInt(&p.hashes[i], outputs[0])
	return cmp.Or(p.err, err)
}

func (p *prover[V, S, P]) random(n int) []S {
	scalars, err := p.Random(n)
	if err != nil {
		p.fail(err)
		return make([]S, n)
	}
	return scalars
}

func (p *prover[V, S, P]) commit(bases *curves.Bases[P, S], scalars []S) (sum P) {
	if p.err == nil {
		sum, p.err = bases.MSM(p.c, scalars)
	}
	return sum
}

// challenge binds more to a transcript, and returns the challenge of that name.
func (p *prover[V, S, P]) challenge(t *fiatshamir.Transcript, name string, bound ...[]byte) S {
	for _, data := range bound {
		p.fail(t.Bind(name, data))
	}
	data, err := t.ComputeChallenge(name)
	p.fail(err)
	return p.FromBytes(data)
}

func marshalAll[T any](marshal func(*T) []byte, values ...T) (all [][]byte) {
	for i := range values {
		all = append(all, marshal(&values[i]))
	}
	return all
}

func (p *prover[V, S, P]) points(points ...P) [][]byte {
	return marshalAll(p.key.g1.Marshal, points...)
}

func (p *prover[V, S, P]) rounds(solved *solution[V]) {
	k, proof := p.key, &p.proof
	p.wires, *solved = [3][]S{solved.L, solved.R, solved.O}, solution[V]{}
	public := slices.Clone(p.wires[0][:k.public])
	if p.circuit == nil {
		p.circuit = k.newCircuit(p.algebra)
	}

	var blinds [3][]S
	scratch := make([]S, p.n)
	for i, values := range p.wires {
		blinds[i] = p.random(2)
		proof.wires[i] = k.g1.Plus(p.commitWire(values, scratch), p.commitBlind(blinds[i]))
	}
	p.gamma = p.challenge(p.transcript, "gamma", slices.Concat(p.points(k.digests...), marshalAll(p.Marshal, public...), p.points(proof.wires[:]...))...)
	p.beta = p.challenge(p.transcript, "beta")

	p.z = p.grandProduct(scratch)
	for _, values := range slices.Concat(p.wires[:], p.committed, [][]S{p.z}) {
		p.interpolate(values)
	}
	for i := range p.wires {
		p.wires[i] = p.blind(p.wires[i], blinds[i])
	}
	p.z = p.blind(p.z, p.random(extraPowers))
	proof.z = p.commit(k.powers, p.z)
	p.alpha = p.challenge(p.transcript, "alpha", append(p.points(proof.commitments...), p.points(proof.z)...)...)
	if p.err != nil {
		return
	}

	parts := p.split(p.quotient(p.constants(public, scratch)))
	for i, part := range parts {
		proof.quotient[i] = p.commit(k.powers, part)
	}
	p.zeta = p.challenge(p.transcript, "zeta", p.points(proof.quotient[:]...)...)
	p.open(parts)
}

// commitWire commits to the values of the rows, which are often small. Every wire that is
// not used has the first one's value, so those are summed first, and multiplied once. scalars is scratch space.
func (p *prover[V, S, P]) commitWire(values, scalars []S) P {
	common, g1 := p.wires[0][0], p.key.g1
	fill := func(ifCommon S, others []S) {
		p.each(p.n, func(start, end int) {
			copy(scalars[start:end], others[start:])
			for i := start; i < end; i++ {
				if values[i] == common {
					scalars[i] = ifCommon
				}
			}
		})
	}
	clear(scalars)
	fill(p.One, scalars)
	sum := g1.Times(p.commit(p.key.lagrange, scalars), common)
	fill(p.Int(0), values)
	return g1.Plus(sum, p.commit(p.key.lagrange, scalars))
}

// commitBlind commits to b·(Xⁿ − 1).
func (p *prover[V, S, P]) commitBlind(b []S) (sum P) {
	k := p.key
	for i, c := range b {
		sum = k.g1.Plus(sum, k.g1.Times(k.high[i], c), k.g1.Times(k.low[i], p.Neg(c)))
	}
	return sum
}

// grandProduct fills z with its values, and returns it: 1, and then the products of each row's
// (wire + β·label + γ) over its (wire + β·σ(label) + γ), for all three wires.
func (p *prover[V, S, P]) grandProduct(z []S) []S {
	n, labels := p.n, p.labels
	for i, c := range labels.columns {
		labels.columns[i] = p.Product(c, p.beta)
	}
	// A task finds its ratios from its own first row. One inversion does for it, as the
	// denominator up to a row is the whole one over that from the row on.
	totals := make([]S, ints.CeilDiv(n, grain))
	p.each(n, func(start, end int) {
		var factor, sum S
		times := func(product *S, row int, wire func(int) uint32) {
			for i, values := range p.wires {
				p.Add(&factor, labels.at(&factor, wire(i*n+row)), p.Add(&sum, &values[row], &p.gamma))
				p.Mul(product, product, &factor)
			}
		}
		below := p.One
		for row := end - 1; row >= start; row-- {
			times(&below, row, func(wire int) uint32 { return p.sigma[wire] })
			z[row] = below
		}
		above := p.Power(below, -1)
		for row := start; row < end; row++ {
			p.Mul(&z[row], &z[row], &above)
			times(&above, row, func(wire int) uint32 { return uint32(wire) })
		}
		totals[start/grain] = above
	})
	for i := 1; i < len(totals); i++ {
		totals[i] = p.Product(totals[i], totals[i-1])
	}
	p.each(n, func(start, end int) {
		if start > 0 {
			p.Scale(z[start:end], z[start:end], &totals[start/grain-1])
		}
	})
	return z
}

// constants returns the polynomial of the gates' constants, with the public inputs and the commitments' hashes in their rows.
// It is in the memory of values.
func (p *prover[V, S, P]) constants(public, values []S) []S {
	clear(values[copy(values, public):])
	for i, c := range p.key.commitments {
		values[p.key.public+c.CommitmentIndex] = p.hashes[i]
	}
	p.interpolate(values)
	p.accumulate(values, term[S]{p.One, p.polynomials[selectorK]})
	return values
}

// split cuts the quotient in three, and blinds the parts in a way that cancels in their sum. That is
// what gnark does only on request, for statistical zero knowledge.
func (p *prover[V, S, P]) split(t []S) (parts [3][]S) {
	size, blinds := p.n+2, p.random(2)
	t = slices.Insert(slices.Insert(t, 2*size, blinds[1]), size, blinds[0])
	parts = [3][]S(slices.Collect(slices.Chunk(t, size+1)))
	for i, b := range blinds {
		parts[i+1][0] = p.Minus(parts[i+1][0], b)
	}
	return parts
}

// open proves the values at ζ of the linearised identity and of what it was linearised by, and that of z at ωζ.
func (p *prover[V, S, P]) open(parts [3][]S) {
	k, proof, fixed := p.key, &p.proof, p.polynomials
	proof.shifted.ClaimedValue = p.evaluate(p.z, p.Product(p.zeta, p.root))
	opened := slices.Concat(p.wires[:], fixed[:permutation3], fixed[selectorQcp:])
	var values []S
	for _, polynomial := range opened {
		values = append(values, p.evaluate(polynomial, p.zeta))
	}

	sum := make([]S, p.n+extraPowers)
	var digest P
	weights := p.linearisation(values)
	polynomials := slices.Concat(fixed[permutation3:selectorQcp], [][]S{p.z}, parts[:], p.committed)
	var terms []term[S]
	for i, commitment := range slices.Concat(k.digests[permutation3:selectorQcp], []P{proof.z}, proof.quotient[:], proof.commitments) {
		terms, digest = append(terms, term[S]{weights[i], polynomials[i]}), k.g1.Plus(digest, k.g1.Times(commitment, weights[i]))
	}
	p.accumulate(sum, terms...)
	proof.opening.ClaimedValues = append([]S{p.evaluate(sum, p.zeta)}, values...)

	fold := p.foldingChallenge(p.config.KZGFoldingHash, slices.Concat([]P{digest}, proof.wires[:], k.digests[:permutation3], k.digests[selectorQcp:]))
	terms = nil
	for i, polynomial := range opened {
		terms = append(terms, term[S]{p.Power(fold, i+1), polynomial})
	}
	p.accumulate(sum, terms...)
	sum, _ = p.divide(sum, p.zeta)
	proof.opening.H = p.commit(k.powers, sum)
	shifted, _ := p.divide(p.z, p.Product(p.zeta, p.root))
	proof.shifted.H = p.commit(k.powers, shifted)
}

// linearisation returns the weights of σ₃, the five selectors, z, the quotient's parts and the committed
// polynomials, from the values at ζ of the wires, σ₁, σ₂ and the commitments' selectors.
func (p *prover[V, S, P]) linearisation(values []S) []S {
	l, r, o := values[0], values[1], values[2]
	factor := func(wire S, label ...S) S { return p.Sum(wire, p.Product(p.beta, p.Product(label...)), p.gamma) }
	vanishing := p.Minus(p.Power(p.zeta, p.n), p.One)
	firstRow := p.Product(vanishing, p.Power(p.Product(p.Int(p.n), p.Minus(p.zeta, p.One)), -1))
	after := p.Product(p.alpha, factor(l, values[3]), factor(r, values[4]), p.beta, p.proof.shifted.ClaimedValue)
	before := p.Product(p.alpha, factor(l, p.zeta), factor(r, p.zeta, p.Shift), factor(o, p.zeta, p.Shift, p.Shift))
	weights := []S{after, l, r, p.Product(l, r), o, p.One, p.Minus(p.Product(p.alpha, p.alpha, firstRow), before)}
	for i := range 3 {
		weights = append(weights, p.Neg(p.Product(vanishing, p.Power(p.zeta, i*(p.n+2)))))
	}
	return append(weights, values[5:]...)
}

// foldingChallenge is that of gnark-crypto's batch opening.
func (p *prover[V, S, P]) foldingChallenge(h hash.Hash, digests []P) S {
	values := append(slices.Clone(p.proof.opening.ClaimedValues), p.proof.shifted.ClaimedValue)
	bound := slices.Concat(marshalAll(p.Marshal, p.zeta), p.points(digests...), marshalAll(p.Marshal, values...))
	return p.challenge(fiatshamir.NewTranscript(h, "gamma"), "gamma", bound...)
}
