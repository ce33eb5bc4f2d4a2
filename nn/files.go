package nn

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/tensor"
)

var (
	// ErrFormat reports a file that is damaged, or of a later version.
	ErrFormat = errors.New("not a valid file of weights")
	// ErrMismatch reports a file that is for another model or optimiser.
	ErrMismatch = errors.New("the file does not fit")
)

// The metadata of a file. One with no version is plain weights from elsewhere.
const (
	versionKey   = "kiln.version"
	optimizerKey = "kiln.optimizer" // only in a checkpoint, as are the keys below
	stepsKey     = "kiln.steps"     // with a dot and its name, also those of a parameter that has had fewer
	rateKey      = "kiln.learning_rate"
	seedPrefix   = "kiln.seed."   // then a dropout layer's name
	formatPrefix = "kiln.format." // then a quantised parameter's name

	fileVersion = "1"
	// statePrefix, a slot, a dot and a parameter's name make the name of its optimiser state.
	statePrefix = "kiln.state."
)

// Save writes a model's parameters to a safetensors file, which appears whole or not at all.
func Save(path string, model any) error { return SaveWithMetadata(path, model, nil) }

// SaveWithMetadata is [Save] with entries of the caller's own, such as the
// model's settings, which [safetensors.Open] reads back.
func SaveWithMetadata(path string, model any, metadata map[string]string) error {
	all := map[string]string{}
	maps.Copy(all, metadata)
	return save("Save", path, Parameters(model), all)
}

// Load replaces a model's parameters by those of a safetensors file: one from
// [Save], a checkpoint, or PyTorch's state_dict of the same model. Floats of
// another width are converted. The new values belong to s. A parameter that the
// model holds in several places may be under any of its names, or be equal under several.
//
// A missing, extra or misshapen tensor is an error that names it and wraps
// [ErrMismatch], and after any error the model is as it was.
func Load(s *tensor.Session, path string, model any) error {
	return load("Load", s, path, model, Parameters(model), LoadOptions{}, nil)
}

// LoadOptions fits a file to a model that has other names, or other parts.
type LoadOptions struct {
	// Prefix, such as "encoder.", is taken off the file's names. A tensor without it is ignored.
	Prefix string
	// Rename, if not nil, then returns the model's name for each, or "" to ignore it.
	Rename func(name string) string
	// Skip lists parameters and layers, by the model's names, that keep their values, whatever the file has for them.
	// A name that neither has is an error.
	Skip []string
}

// LoadWith is [Load] with options.
func LoadWith(s *tensor.Session, path string, model any, o LoadOptions) error {
	return load("LoadWith", s, path, model, Parameters(model), o, nil)
}

// modelName returns "" for a tensor that is ignored.
func (o LoadOptions) modelName(stored string) string {
	name, hasPrefix := strings.CutPrefix(stored, o.Prefix)
	if !hasPrefix {
		return ""
	}
	if o.Rename != nil {
		return o.Rename(name)
	}
	return name
}

// skips reports whether a name is skipped, and notes which entries say so.
func (o LoadOptions) skips(name string, matched map[string]bool) (skipped bool) {
	for _, part := range o.Skip {
		if strings.HasPrefix(name+".", part+".") {
			skipped, matched[part] = true, true
		}
	}
	return skipped
}

// SaveCheckpoint writes all that training needs to go on: the model's
// parameters and dropout seeds, and the optimiser's state, steps and learning rate.
func (o *Optimizer) SaveCheckpoint(path string) error {
	metadata := map[string]string{
		optimizerKey: o.rule.op.Name, stepsKey: strconv.Itoa(o.steps), rateKey: strconv.FormatFloat(o.LearningRate, 'g', -1, 64),
	}
	each(o.model, func(at location, d *Dropout) { metadata[seedPrefix+at.name] = strconv.FormatUint(d.seed, 10) })
	for _, p := range o.trained() {
		if p.steps != o.steps {
			metadata[stepsKey+"."+p.Name] = strconv.Itoa(p.steps)
		}
	}
	return save("SaveCheckpoint", path, o.everything(), metadata)
}

// LoadCheckpoint restores a checkpoint of the same model and kind of optimiser.
// With the same options and batches, on the same device, training then gives the
// bits that it would have. Errors are as for [Load].
func (o *Optimizer) LoadCheckpoint(path string) error {
	var steps int
	var rate float64
	seeds, ownSteps := map[*Dropout]uint64{}, map[*trainedParameter]int{}
	err := load("LoadCheckpoint", o.session, path, o.model, o.everything(), LoadOptions{}, func(metadata map[string]string) (err error) {
		if got := metadata[optimizerKey]; got != o.rule.op.Name {
			return fmt.Errorf("got the optimiser %q, want a checkpoint of %s: %w", got, o.rule.op.Name, ErrMismatch)
		}
		parse := func(key string, parseErr error) {
			if parseErr != nil && err == nil {
				err = fmt.Errorf("%s: got %q, want a number: %w", key, metadata[key], ErrFormat)
			}
		}
		count := func(key string) int {
			n, parseErr := strconv.ParseUint(metadata[key], 10, strconv.IntSize-2)
			parse(key, parseErr)
			return int(n)
		}
		steps = count(stepsKey)
		for _, p := range o.trained() {
			ownSteps[p] = steps
			if key := stepsKey + "." + p.Name; metadata[key] != "" {
				ownSteps[p] = count(key)
			}
		}
		var parseErr error
		rate, parseErr = strconv.ParseFloat(metadata[rateKey], 64)
		parse(rateKey, parseErr)
		each(o.model, func(at location, d *Dropout) {
			key := seedPrefix + at.name
			if at.hiddenBy != "" && metadata[key] == "" { // the first checkpoints had only those in exported fields
				return
			}
			seeds[d], parseErr = strconv.ParseUint(metadata[key], 10, 64)
			parse(key, parseErr)
		})
		return err
	})
	if err != nil {
		return err
	}
	o.steps, o.LearningRate = steps, rate
	for d, seed := range seeds {
		d.seed = seed
	}
	for p, steps := range ownSteps {
		p.steps = steps
	}
	return nil
}

func (o *Optimizer) everything() []NamedParameter {
	all := Parameters(o.model)
	for _, p := range o.trained() {
		for slot, name := range o.rule.slots {
			all = append(all, NamedParameter{statePrefix + name + "." + p.Name, p.state[slot]})
		}
	}
	return all
}

// byName refuses a parameter that carries an error, unless it is about to be loaded and only lacks its values.
func byName(function string, parameters []NamedParameter, loading bool) (map[string]*Parameter, error) {
	named := map[string]*Parameter{}
	for _, p := range parameters {
		if named[p.Name] != nil {
			return nil, errorf(function, tensor.ErrArgument, "two parameters are named %q", p.Name)
		}
		named[p.Name] = p.Parameter
		if _, hasValues := p.spec(); p.Value.Err() != nil && (hasValues || !loading) {
			return nil, errorf(function, p.Value.Err(), "%s", p.Name)
		}
	}
	if len(named) == 0 {
		return nil, errorf(function, tensor.ErrArgument, "the model has no parameters in exported fields")
	}
	return named, nil
}

func save(function, path string, parameters []NamedParameter, metadata map[string]string) error {
	named, err := byName(function, parameters, false)
	if err != nil {
		return err
	}
	arrays := map[string]tensor.Array{}
	for name, p := range named {
		if arrays[name], err = p.Value.Array(); err != nil {
			return errorf(function, err, "%s", name)
		}
		if p.Format != "" {
			metadata[formatPrefix+name] = string(p.Format)
		}
	}
	metadata[versionKey] = fileVersion
	return safetensors.WriteFile(path, arrays, metadata)
}

// load reads a checkpoint if it is given a function for its metadata.
func load(function string, owner *tensor.Session, path string, model any, parameters []NamedParameter, o LoadOptions, checkpoint func(map[string]string) error) error {
	named, err := byName(function, parameters, true)
	if err != nil {
		return err
	}
	f, err := safetensors.Open(path)
	if _, unopened := errors.AsType[*fs.PathError](err); unopened {
		return fault.In("nn."+function, err)
	} else if err != nil {
		return fault.In("nn."+function, fmt.Errorf("%w: %w", err, ErrFormat))
	}
	defer f.Close()
	if version := cmp.Or(f.Metadata[versionKey], fileVersion); version != fileVersion {
		return errorf(function, ErrFormat, "%s: got version %q, and this kiln reads version %s", path, version, fileVersion)
	}
	if checkpoint != nil {
		if err := checkpoint(f.Metadata); err != nil {
			return errorf(function, err, "%s", path)
		}
	}
	byAnyName := maps.Clone(named)
	walk(model, true, func(at location, p *Parameter) {
		if at.hiddenBy == "" {
			byAnyName[at.name] = cmp.Or(byAnyName[at.name], p)
		}
	})
	stored, matched := map[*Parameter][]string{}, map[string]bool{}
	for _, inFile := range f.Names() {
		name := o.modelName(inFile)
		switch p := byAnyName[name]; {
		case name == "" && inFile != "" || o.skips(name, matched):
		case p != nil:
			stored[p] = append(stored[p], inFile)
		case checkpoint != nil || !strings.HasPrefix(inFile, statePrefix):
			return errorf(function, ErrMismatch, "%s: it has the tensor %q, which the model does not", path, inFile)
		}
	}

	s := owner.Unrecorded().Scope()
	defer s.Close()
	next := map[*Parameter]*tensor.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		p := named[name]
		if o.skips(name, matched) {
			continue
		}
		if next[p], err = read(s, f, stored[p], p); err != nil {
			return errorf(function, err, "%s: %s", path, name)
		}
	}
	if i := slices.IndexFunc(o.Skip, func(part string) bool { return !matched[part] }); i >= 0 {
		return errorf(function, tensor.ErrArgument, "Skip: neither the model nor %s has %q", path, o.Skip[i])
	}
	return replace(owner, next)
}

// read returns a file's tensor, which it may hold under several names, in the type and shape of a parameter.
func read(s *tensor.Session, f *safetensors.File, names []string, p *Parameter) (*tensor.Tensor, error) {
	if len(names) == 0 {
		return nil, fmt.Errorf("it is missing: %w", ErrMismatch)
	}
	spec, err := f.Spec(names[0])
	like, _ := p.spec()
	switch format := f.Metadata[formatPrefix+names[0]]; {
	case err != nil:
		return nil, err
	case format != string(p.Format):
		return nil, fmt.Errorf("got %s, want %s: %w", cmp.Or(format, spec.String()), cmp.Or(string(p.Format), like.String()), ErrMismatch)
	case !slices.Equal(spec.Shape, like.Shape) || spec.DType != like.DType && (!spec.DType.IsFloat() || !like.DType.IsFloat()):
		return nil, fmt.Errorf("got %v, want %v: %w", spec, like, ErrMismatch)
	}
	a, err := f.Array(names[0])
	if err != nil {
		return nil, err
	}
	for _, name := range names[1:] {
		if again, err := f.Array(name); err != nil {
			return nil, err
		} else if again.String() != a.String() || !bytes.Equal(again.Data, a.Data) {
			return nil, fmt.Errorf("%q and %q differ, and the model ties them: %w", names[0], name, ErrMismatch)
		}
	}
	value := s.FromArray(a)
	if a.DType != like.DType {
		defer value.Close()
		converted := s.Cast(value, like.DType)
		return converted, converted.Err()
	}
	return value, value.Err()
}
