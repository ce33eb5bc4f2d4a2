package crypto_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/crypto/internal/curve"
	"github.com/kiln/kiln/tensor"
)

type blsInput struct {
	Privkey, Pubkey, Message, Signature hexBytes
	Pubkeys, Messages, Signatures       []hexBytes
}

func TestBLSVectors(t *testing.T) {
	everywhere(t, func(t *testing.T, c *crypto.Crypto) {
		verdicts := func(name string, verify func(in blsInput) error) {
			eachVector(t, "eth-bls/"+name+".json", func(t *testing.T, in blsInput, want bool) {
				if err := verify(in); (err == nil) != want {
					t.Errorf("got %v, want valid = %v", err, want)
				}
			})
		}
		thrice := func(b hexBytes) [][]byte { return [][]byte{b, b, b} } // which takes the lanes' path
		withKeys := func(verify func(in blsInput, keys []crypto.BLSPublicKey) error) func(blsInput) error {
			return func(in blsInput) error {
				keys, err := c.BLSParsePublicKeys(plainBytes(in.Pubkeys))
				if err != nil {
					return err
				}
				return verify(in, keys)
			}
		}
		verdicts("verify", func(in blsInput) error { return c.BLSVerify(in.Signature, in.Message, in.Pubkey) })
		verdicts("batch_verify", func(in blsInput) error {
			return c.BLSVerifyBatch(plainBytes(in.Signatures), plainBytes(in.Messages), plainBytes(in.Pubkeys))
		})
		verdicts("aggregate_verify", withKeys(func(in blsInput, keys []crypto.BLSPublicKey) error {
			return c.BLSAggregateVerify(in.Signature, plainBytes(in.Messages), keys)
		}))
		verdicts("fast_aggregate_verify", withKeys(func(in blsInput, keys []crypto.BLSPublicKey) error {
			return c.BLSFastAggregateVerify(in.Signature, in.Message, keys)
		}))
		verdicts("deserialization_G1", func(in blsInput) error { _, err := c.BLS12381G1().Decompress(thrice(in.Pubkey)); return err })
		verdicts("deserialization_G2", func(in blsInput) error { _, err := c.BLS12381G2().Decompress(thrice(in.Signature)); return err })
		if !testing.Short() {
			verdicts("verify", func(in blsInput) error {
				return c.BLSVerifyBatch(thrice(in.Signature), thrice(in.Message), thrice(in.Pubkey))
			})
		}
		eachVector(t, "eth-bls/aggregate.json", func(t *testing.T, in []hexBytes, want hexBytes) {
			if got, err := c.BLSAggregate(plainBytes(in)); (err != nil) != (want == nil) || !bytes.Equal(got, want) {
				t.Errorf("got %x, %v, want %x", got, err, want)
			}
		})
		eachVector(t, "eth-bls/sign.json", func(t *testing.T, in blsInput, want hexBytes) {
			var got []byte
			key, err := crypto.BLSParseSecretKey(in.Privkey)
			if err == nil {
				got, err = c.BLSSign(key, in.Message)
			}
			if (err != nil) != (want == nil) || !bytes.Equal(got, want) {
				t.Errorf("got %x, %v, want %x", got, err, want)
			}
		})
	})
}

func secretKey(i int) *crypto.BLSSecretKey {
	return mustGet(crypto.BLSGenerateKey(fmt.Appendf(nil, "%032d", i)))
}

type signedBatch struct{ signatures, messages, keys [][]byte }

// signBatch has n keys sign so many different messages.
func signBatch(c *crypto.Crypto, n, messages int) (b signedBatch) {
	for i := range n {
		key, message := secretKey(i), fmt.Append(nil, "message ", i%messages)
		b.signatures, b.messages, b.keys = append(b.signatures, mustGet(c.BLSSign(key, message))), append(b.messages, message), append(b.keys, key.PublicKey().Bytes())
	}
	return b
}

func (b signedBatch) clone() signedBatch {
	return signedBatch{slices.Clone(b.signatures), slices.Clone(b.messages), slices.Clone(b.keys)}
}

func (b signedBatch) verify(c *crypto.Crypto) error {
	return c.BLSVerifyBatch(b.signatures, b.messages, b.keys)
}

// shifted returns the encoding of a point plus another.
func shifted[P any, PP gnarkPoint[P, fr.Element]](data []byte, by P) []byte {
	var p P
	mustGet(PP(&p).SetBytes(data))
	return compressed(*PP(&p).Add(&p, &by))
}

func TestBatchListsExactlyTheInvalidEntries(t *testing.T) {
	onCPUOrWithFull(t, func(t *testing.T, c *crypto.Crypto) {
		rng, n := rand.New(rand.NewPCG(6, 6)), shortOr(6, 37)
		offG1, outsideG1 := strayPoints[bls12381.G1Affine, fr.Element](t, groupFactsOf[bls12381.G1Affine](true, false), curve.BLSG1.Generator())
		offG2, outsideG2 := strayPoints[bls12381.G2Affine, fr.Element](t, groupFactsOf[bls12381.G2Affine](true, true), curve.BLSG2.Generator())
		noKey, noSignature := compressed(bls12381.G1Affine{}), compressed(bls12381.G2Affine{})
		// Each fault spoils entry i, and returns the cause. A point of small order
		// leaves a key's pairing as it was, so only the subgroup check can refuse it.
		faults := []func(b signedBatch, i int) error{
			func(b signedBatch, i int) error { b.messages[i] = []byte("another"); return crypto.ErrVerification },
			func(b signedBatch, i int) error {
				b.keys[i] = secretKey(-1).PublicKey().Bytes()
				return crypto.ErrVerification
			},
			func(b signedBatch, i int) error {
				b.signatures[i] = slices.Concat([]byte{b.signatures[i][0] ^ 0x20}, b.signatures[i][1:])
				return crypto.ErrVerification
			},
			func(b signedBatch, i int) error {
				b.keys[i], b.signatures[i] = noKey, noSignature
				return crypto.ErrInfinity
			},
			func(b signedBatch, i int) error { b.signatures[i] = noSignature; return crypto.ErrInfinity },
			func(b signedBatch, i int) error { b.keys[i] = offG1; return crypto.ErrNotOnCurve },
			func(b signedBatch, i int) error { b.signatures[i] = offG2; return crypto.ErrNotOnCurve },
			func(b signedBatch, i int) error {
				b.keys[i] = shifted(b.keys[i], outsideG1[shortOr(0, 1)])
				return crypto.ErrNotInSubgroup
			},
			func(b signedBatch, i int) error {
				b.signatures[i] = shifted(b.signatures[i], outsideG2[shortOr(0, 1)])
				return crypto.ErrNotInSubgroup
			},
			func(b signedBatch, i int) error { b.keys[i] = b.keys[i][:47]; return crypto.ErrEncoding },
			func(b signedBatch, i int) error { b.signatures[i] = nil; return crypto.ErrEncoding },
		}
		for _, messages := range []int{n, 5, 1}[:shortOr(1, 3)] {
			good := signBatch(c, n, messages)
			if err := good.verify(c); err != nil {
				t.Fatal(err)
			}
			for round := range shortOr(1, len(faults)+3) {
				b, want := good.clone(), map[int]error{}
				count := 1
				if round >= len(faults) {
					count = []int{4, 15, n}[round-len(faults)]
				}
				for j, i := range rng.Perm(n)[:count] {
					want[i] = faults[(round+j)%len(faults)](b, i)
					wantCause(t, "alone", c.BLSVerify(b.signatures[i], b.messages[i], b.keys[i]), want[i])
				}
				wantInvalid(t, b.verify(c), want)
			}
		}
	})
}

// With ADX and one thread, these are enough to be hashed and decoded in lanes, and to be sampled.
func TestABatchThatIsNearlyAllInvalid(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow under emulation")
	}
	const n, good, outside = 41, 3, 5
	b, want := signBatch(crypto.New(cpuSession(t)), n, n), map[int]error{}
	for i := range n {
		if i != good {
			b.messages[i], want[i] = fmt.Append(nil, i), crypto.ErrVerification
		}
	}
	_, stray := strayPoints[bls12381.G2Affine, fr.Element](t, groupFactsOf[bls12381.G2Affine](true, true), curve.BLSG2.Generator())
	b.signatures[outside], want[outside] = shifted(b.signatures[outside], stray[1]), crypto.ErrNotInSubgroup
	for _, tier := range tensor.InstructionSets() {
		wantInvalid(t, b.verify(crypto.New(cpuSession(t, tensor.WithInstructionSet(tier), tensor.WithThreads(1)))), want)
	}
}

// With IFMA these are in the sample, outside it in one half, and outside it in both.
func TestEachWayOfSearchingALargeBatch(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow under emulation")
	}
	c := crypto.New(cpuSession(t))
	good := signBatch(c, 128, 128)
	for _, invalid := range [][]int{{4}, {4, 5, 127}, {0, 33}, {63, 64}} {
		b, want := good.clone(), map[int]error{}
		for _, i := range invalid {
			b.messages[i], want[i] = fmt.Append(nil, "another ", i), crypto.ErrVerification
		}
		wantInvalid(t, b.verify(c), want)
	}
}

func TestErrorsThatCancelAreFound(t *testing.T) {
	everywhere(t, func(t *testing.T, c *crypto.Crypto) {
		for _, shape := range shortOr([][2]int{{2, 1}}, [][2]int{{2, 1}, {2, 2}, {12, 1}, {12, 12}}) {
			b, last := signBatch(c, shape[0], shape[1]), shape[0]-1
			sum, offset := mustGet(c.BLSAggregate(b.signatures)), curve.BLSG2.Generator()
			b.signatures[0] = shifted(b.signatures[0], offset)
			b.signatures[last] = shifted(b.signatures[last], *offset.Neg(&offset))
			if !bytes.Equal(mustGet(c.BLSAggregate(b.signatures)), sum) {
				t.Fatal("the test's errors do not cancel")
			}
			wantInvalid(t, b.verify(c), map[int]error{0: crypto.ErrVerification, last: crypto.ErrVerification})
		}
	})
}

func TestSetsOfManyKeys(t *testing.T) {
	everywhere(t, func(t *testing.T, c *crypto.Crypto) {
		n := shortOr(3, 40)
		b := signBatch(c, n, 1)
		keys := mustGet(c.BLSParsePublicKeys(b.keys))
		set := func(members ...int) (s crypto.BLSSet) {
			var signatures [][]byte
			for _, i := range members {
				s.Keys, signatures = append(s.Keys, keys[i]), append(signatures, b.signatures[i])
			}
			s.Message, s.Signature = b.messages[0], mustGet(c.BLSAggregate(signatures))
			return s
		}
		sets := []crypto.BLSSet{set(rand.New(rand.NewPCG(7, 7)).Perm(n)...), set(1), set(0, 2, 0, 0), set(1, 2), set(0), set(2), set(0, 1)}
		if err := c.BLSVerifySets(sets); err != nil {
			t.Fatal(err)
		}
		point := keys[1].Point()
		opposite := mustGet(c.BLSParsePublicKeys([][]byte{compressed(*point.Neg(&point))}))[0]
		sets[0].Keys = sets[0].Keys[1:]
		sets[3].Keys = append(sets[3].Keys, crypto.BLSPublicKey{})
		sets[4].Keys = nil
		sets[6].Keys = []crypto.BLSPublicKey{keys[1], opposite}
		wantInvalid(t, c.BLSVerifySets(sets), map[int]error{
			0: crypto.ErrVerification, 3: crypto.ErrInfinity, 4: tensor.ErrArgument, 6: crypto.ErrInfinity,
		})
		pair, nothing := [][]byte{b.messages[0], b.messages[0]}, compressed(bls12381.G2Affine{})
		wantCause(t, "opposite keys", c.BLSFastAggregateVerify(nothing, pair[0], sets[6].Keys), crypto.ErrInfinity)
		wantCause(t, "opposite keys", c.BLSAggregateVerify(nothing, pair, sets[6].Keys), crypto.ErrInfinity)
		wantCause(t, "the zero key", c.BLSAggregateVerify(b.signatures[0], pair, []crypto.BLSPublicKey{keys[0], {}}), crypto.ErrInfinity)
		wantCause(t, "a missing signer", c.BLSAggregateVerify(b.signatures[0], pair, keys[:2]), crypto.ErrVerification)
	})
}

func TestBatchesOfTheWrongShape(t *testing.T) {
	c := crypto.New(cpuSession(t))
	b := signBatch(c, 2, 2)
	wantCause(t, "no entries", c.BLSVerifyBatch(nil, nil, nil), tensor.ErrArgument)
	wantCause(t, "no sets", c.BLSVerifySets(nil), tensor.ErrArgument)
	wantCause(t, "a message short", c.BLSVerifyBatch(b.signatures, b.messages[:1], b.keys), tensor.ErrShape)
	wantCause(t, "a signature short", c.BLSVerifyBatch(b.signatures[:1], b.messages[:1], b.keys), tensor.ErrShape)
	wantCause(t, "no session", b.verify(crypto.New(nil)), tensor.ErrArgument)
}

// lapsing is a context that ends after it has been asked so many times.
type lapsing struct {
	context.Context
	left atomic.Int64
}

func (c *lapsing) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

func TestNothingPassesWhenTheContextEndsMidway(t *testing.T) {
	s := cpuSession(t)
	b := signBatch(crypto.New(s), shortOr(3, 20), 20)
	b.messages[1] = nil
	for asked := int64(0); ; asked += shortOr[int64](25, 1) {
		ctx := &lapsing{Context: t.Context()}
		ctx.left.Store(asked)
		if err := b.verify(crypto.New(s.WithContext(ctx))); !errors.Is(err, context.Canceled) {
			wantInvalid(t, err, map[int]error{1: crypto.ErrVerification})
			return
		}
	}
}

func TestKeysAndPossession(t *testing.T) {
	c, key := crypto.New(cpuSession(t)), secretKey(1)
	public, proof := key.PublicKey().Bytes(), mustGet(c.BLSProvePossession(key))
	if err := c.BLSVerifyPossession(proof, public); err != nil {
		t.Error(err)
	}
	wantCause(t, "a signature as a proof", c.BLSVerifyPossession(mustGet(c.BLSSign(key, public)), public), crypto.ErrVerification)
	wantCause(t, "a proof as a signature", c.BLSVerify(proof, public, public), crypto.ErrVerification)
	if again := mustGet(crypto.BLSParseSecretKey(key.Bytes())); again.PublicKey() != key.PublicKey() {
		t.Error("a key does not survive its encoding")
	}
	for _, data := range [][]byte{key.Bytes()[1:], make([]byte, 32), fr.Modulus().Bytes()} {
		_, err := crypto.BLSParseSecretKey(data)
		wantCause(t, fmt.Sprintf("secret key %x", data), err, crypto.ErrEncoding)
	}
	_, err := crypto.BLSGenerateKey(make([]byte, 31))
	wantCause(t, "a short seed", err, tensor.ErrArgument)
	_, err = c.BLSProvePossession(new(crypto.BLSSecretKey))
	wantCause(t, "the zero key", err, tensor.ErrArgument)
	scalar := new(fr.Element).SetBigInt(new(big.Int).SetBytes(key.Bytes()))
	if text := fmt.Sprintf("%v %+v %s", key, *key, key); strings.Contains(text, fmt.Sprint(scalar[0])) || strings.Contains(text, scalar.String()) {
		t.Errorf("printing shows the key: %s", text)
	}
}

// gnark-crypto's arithmetic is another library's, and math/big's reduction another method.
func TestSecretKeysAtTheEdges(t *testing.T) {
	c, r := crypto.New(tensor.DefaultSession()), fr.Modulus()
	hash := mustGet(bls12381.HashToG2(nil, []byte("BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_")))
	for _, n := range []*big.Int{big.NewInt(1), big.NewInt(256), new(big.Int).Lsh(big.NewInt(1), 254), new(big.Int).Sub(r, big.NewInt(1))} {
		data := n.FillBytes(make([]byte, 32))
		key := mustGet(crypto.BLSParseSecretKey(data))
		public, signature := new(bls12381.G1Affine).ScalarMultiplicationBase(n).Bytes(), new(bls12381.G2Affine).ScalarMultiplication(&hash, n).Bytes()
		if !bytes.Equal(key.Bytes(), data) || !bytes.Equal(key.PublicKey().Bytes(), public[:]) || !bytes.Equal(mustGet(c.BLSSign(key, nil)), signature[:]) {
			t.Errorf("the key %v gives other bytes", n)
		}
	}
	for _, data := range [][]byte{r.Bytes(), new(big.Int).Add(r, big.NewInt(1)).Bytes(), bytes.Repeat([]byte{0xff}, 32), make([]byte, 32), {1}} {
		if _, err := crypto.BLSParseSecretKey(data); !errors.Is(err, crypto.ErrEncoding) {
			t.Errorf("%x: got %v, want ErrEncoding", data, err)
		}
	}
}

// A multiplication that skips the key's zeros takes about two thirds of the time with the key 1.
func TestSigningTakesAsLongWithAnyKey(t *testing.T) {
	if testing.Short() {
		t.Skip("times mean nothing under emulation")
	}
	c := crypto.New(tensor.DefaultSession())
	keys := []*crypto.BLSSecretKey{mustGet(crypto.BLSParseSecretKey(append(make([]byte, 31), 1))), secretKey(1)}
	for name, use := range map[string]func(*crypto.BLSSecretKey){
		"BLSSign":   func(key *crypto.BLSSecretKey) { mustGet(c.BLSSign(key, nil)) },
		"PublicKey": func(key *crypto.BLSSecretKey) { key.PublicKey() },
	} {
		fastest := []time.Duration{time.Hour, time.Hour} // which the machine's load changes least
		for range 101 {
			for _, i := range rand.Perm(2) {
				start := time.Now()
				use(keys[i])
				fastest[i] = min(fastest[i], time.Since(start))
			}
		}
		if ratio := fastest[0].Seconds() / fastest[1].Seconds(); ratio < 0.9 || ratio > 1.1 {
			t.Errorf("%s takes %.2f times as long with the key 1", name, ratio)
		}
	}
}
