package text

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/tensor"
)

// A sampler picks the token after some others. It may overwrite the logits.
type sampler func(logits []float32, earlier []int32) (int32, error)

func newSampler(o GenerateOptions) (sampler, error) {
	least := min(o.Temperature, o.TopP, o.MinP, o.RepetitionPenalty, float64(o.TopK), float64(o.MaxTokens))
	if !(least >= 0) || max(o.TopP, o.MinP) > 1 || math.IsInf(o.Temperature+o.RepetitionPenalty, 0) {
		return nil, fmt.Errorf("kiln: text: want options that are finite and not negative, and TopP and MinP of at most 1: %w", tensor.ErrArgument)
	}
	random := rand.New(rand.NewPCG(o.Seed, 0))
	return func(logits []float32, earlier []int32) (int32, error) {
		if penalty := float32(o.RepetitionPenalty); penalty != 0 {
			for _, token := range slices.Compact(slices.Sorted(slices.Values(earlier))) {
				if logits[token] < 0 {
					logits[token] *= penalty
				} else {
					logits[token] /= penalty
				}
			}
		}
		likeliest, best := greatest(logits)
		if math.IsNaN(float64(best)) || math.IsInf(float64(best), 0) {
			return 0, errors.New("kiln: text: the model's logits are not finite")
		}
		if o.Temperature == 0 {
			return int32(likeliest), nil
		}
		return draw(random, candidatesOf(logits, best, o)), nil
	}, nil
}

// greatest returns the first NaN, or else the first of the greatest. A GPU idles meanwhile, and slices.Max is several times slower.
func greatest(logits []float32) (at int, best float32) {
	best = logits[0]
	for i, logit := range logits {
		if logit <= best {
			continue
		}
		if at, best = i, logit; math.IsNaN(float64(best)) {
			break
		}
	}
	return at, best
}

type candidate struct {
	token  int32
	weight float64 // of which the greatest is 1
}

// candidatesOf applies TopK, then TopP, then MinP, as transformers does.
func candidatesOf(logits []float32, best float32, o GenerateOptions) []candidate {
	const negligible = -30 // in all, less than one part in ten million
	var all []candidate
	for token, logit := range logits {
		if scaled := float64(logit-best) / o.Temperature; scaled > negligible {
			all = append(all, candidate{int32(token), math.Exp(scaled)})
		}
	}
	if o.TopK > 0 || o.TopP > 0 {
		slices.SortFunc(all, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.weight, a.weight), int(a.token-b.token)) })
		all = all[:min(len(all), cmp.Or(o.TopK, len(all)))]
		all = all[:1+reaching(all, cmp.Or(o.TopP, 1))]
	}
	return slices.DeleteFunc(all, func(c candidate) bool { return c.weight < o.MinP })
}

// reaching returns the index at which the weights reach a share of their sum.
func reaching(all []candidate, share float64) int {
	left := 0.0
	for _, c := range all {
		left += share * c.weight
	}
	for i, c := range all {
		if left -= c.weight; left <= 0 {
			return i
		}
	}
	return len(all) - 1
}

func draw(random *rand.Rand, all []candidate) int32 {
	return all[reaching(all, random.Float64())].token
}
