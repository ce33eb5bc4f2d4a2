package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/formats/table"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text"
)

type textCommands struct {
	Embed    embedCommand    `cmd:"" help:"Give each text a vector, by a pretrained model."`
	Rerank   rerankCommand   `cmd:"" help:"Score how well each text answers a query."`
	Generate generateCommand `cmd:"" help:"Answer a prompt, or continue it."`
}

type modelFlags struct {
	Model     string `arg:"" help:"A folder, or a name on the Hugging Face hub; to generate, also a GGUF file."`
	Precision string `enum:"float32,bfloat16,int8,int4" default:"float32" placeholder:"float32|bfloat16|int8|int4" help:"How the weights are held and multiplied."`
}

// loadModel shows a bar for each file that it downloads.
func loadModel[T any](e *environment, f modelFlags, load func(context.Context, *tensor.Session, string, text.Options) (T, error)) (model T, err error) {
	s, err := e.session()
	if err != nil {
		return model, err
	}
	show, finish := e.downloads()
	defer finish()
	return load(e.ctx, s, f.Model, text.Options{Precision: text.Precision(f.Precision), Download: show})
}

type textsFlags struct {
	Texts  string `arg:"" help:"A file with a text on each line, or with --column a table; - for standard input."`
	Column string `placeholder:"COLUMN" help:"The table's column that holds the texts."`
}

func (f textsFlags) read() ([]string, error) {
	if f.Column != "" {
		_, texts, err := readTexts(f.Texts, table.Options{}, f.Column)
		return texts, err
	}
	if slices.Contains([]string{".csv", ".tsv", ".parquet", ".xlsx"}, strings.ToLower(filepath.Ext(f.Texts))) {
		return nil, fmt.Errorf("%s is a table; give --column", f.Texts)
	}
	data, err := readInput(f.Texts)
	if err == nil {
		data, err = io.ReadAll(asUTF8(data))
	}
	if err != nil {
		return nil, err
	}
	var lines []string
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))) {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return nil, fmt.Errorf("%s: line %d is not text in UTF-8; save the file as that", f.Texts, len(lines)+1)
		}
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s: the file is empty", f.Texts)
	}
	return lines, nil
}

// readTexts returns a table that has rows and a header, and one of its columns.
func readTexts(path string, o table.Options, name string, others ...string) (*table.Table, []string, error) {
	o.Text, o.Numbers, o.Header = slices.Concat(others, []string{name}), []string{}, cmp.Or(o.Header, table.HasHeader)
	t, err := readTable(path, o)
	if err != nil {
		return nil, nil, err
	}
	if t.Rows == 0 {
		return nil, nil, fmt.Errorf("%s: the table has no rows", path)
	}
	column, err := t.Column(name)
	return t, column.Cells, err
}

func readInput(path string) ([]byte, error) {
	if path == standardInput {
		return io.ReadAll(os.Stdin)
	}
	return os.ReadFile(path)
}

func describeCut(cut, tokens int) string {
	return fmt.Sprintf("cut %s to the model's %d tokens", plural(cut, "text"), tokens)
}

type embedCommand struct {
	modelFlags
	textsFlags
	Output string `short:"o" required:"" placeholder:"OUT.npy" help:"A float32 row for each text."`
	Prompt string `placeholder:"NAME" help:"One of the model's prompts, such as query."`
}

// embedded is the vectors of some texts.
type embedded struct {
	vectors        []float32
	dimensions     int
	cut, maxTokens int
	seconds        float64
}

func embedTexts(e *environment, f modelFlags, texts []string, prompt string) (embedded, error) {
	model, err := loadModel(e, f, text.LoadEmbedder)
	if err != nil {
		return embedded{}, err
	}
	update, finish := e.progress("embedding")
	defer finish()
	start := time.Now()
	vectors, cut, err := model.Embed(e.ctx, texts, text.EmbedOptions{Prompt: prompt, Progress: update})
	return embedded{vectors, model.Dimensions(), cut, model.MaxTokens(), time.Since(start).Seconds()}, err
}

func (c embedCommand) Run(e *environment) error {
	if err := checkOutputs([]string{c.Output}, c.Texts); err != nil {
		return err
	}
	texts, err := c.read()
	if err != nil {
		return err
	}
	r, err := embedTexts(e, c.modelFlags, texts, c.Prompt)
	if err != nil {
		return err
	}
	if err := npy.WriteFile(c.Output, tensor.ArrayOf(r.vectors, len(texts), r.dimensions)); err != nil {
		return err
	}
	return e.report(map[string]any{"rows": len(texts), "dimensions": r.dimensions, "cut": r.cut, "seconds": r.seconds}, func(w io.Writer) {
		if r.cut > 0 {
			fmt.Fprintln(w, describeCut(r.cut, r.maxTokens))
		}
		fmt.Fprintf(w, "embedded %s in %s, and wrote %s with %d dimensions\n", plural(len(texts), "text"), duration(r.seconds), c.Output, r.dimensions)
	})
}

// encoderFlags makes a table's features from a column of text.
type encoderFlags struct {
	Text    string `and:"encoder" placeholder:"COLUMN" help:"Map this column's texts, and no column of numbers."`
	Encoder string `and:"encoder" placeholder:"MODEL" help:"The model that gives each text a vector: a folder, or a name on the Hugging Face hub."`
}

// embed reads a table as text, and gives it the vectors as its numbers.
func (f encoderFlags) embed(e *environment, path string, flags tableFlags, labels []string) (*dataset, error) {
	t, texts, err := readTexts(path, flags.options(), f.Text, labels...)
	if err != nil {
		return nil, err
	}
	r, err := embedTexts(e, modelFlags{Model: f.Encoder}, texts, "")
	if err != nil {
		return nil, err
	}
	t.Notes = append(t.Notes, fmt.Sprintf("the features are the vectors of the column %q", f.Text))
	if r.cut > 0 {
		t.Notes = append(t.Notes, describeCut(r.cut, r.maxTokens))
	}
	return flags.complete(path, &table.Table{Rows: len(texts), Columns: r.dimensions, Values: r.vectors, Text: t.Text, Notes: t.Notes}, nil)
}

type rerankCommand struct {
	modelFlags
	Query string `arg:"" help:"What the texts should answer."`
	textsFlags
}

func (c rerankCommand) Run(e *environment) error {
	texts, err := c.read()
	if err != nil {
		return err
	}
	model, err := loadModel(e, c.modelFlags, text.LoadReranker)
	if err != nil {
		return err
	}
	scores, cut, err := model.Rerank(e.ctx, c.Query, texts)
	if err != nil {
		return err
	}
	if cut > 0 && !e.JSON {
		fmt.Fprintln(e.stderr, "kiln:", describeCut(cut, model.MaxTokens()))
	}
	return e.report(map[string]any{"scores": scores, "cut": cut}, func(w io.Writer) {
		for i, score := range scores {
			fmt.Fprintf(w, "%.4f\t%s\n", score, oneLine(texts[i]))
		}
	})
}

type generateCommand struct {
	modelFlags
	Prompt            string  `arg:"" help:"The user's message, or the text to continue."`
	Tokens            int     `short:"n" default:"256" placeholder:"TOKENS" help:"The most to add (default: ${default})."`
	Raw               bool    `xor:"chat" help:"Apply no chat template, as for a model that has none."`
	System            string  `xor:"chat" placeholder:"TEXT" help:"A system message."`
	Temperature       float64 `placeholder:"T" help:"Draw each token, with the logits divided by this (default: 0, the likeliest)."`
	TopK              int     `placeholder:"K" help:"Draw from the K likeliest."`
	TopP              float64 `placeholder:"P" help:"Draw from the fewest whose probabilities reach P."`
	MinP              float64 `placeholder:"P" help:"Draw from those that are P times as likely as the likeliest."`
	RepetitionPenalty float64 `placeholder:"R" help:"Above 1, make the tokens so far less likely."`
	Seed              uint64  `placeholder:"N" help:"Of the draws (default: 0)."`
}

func (c generateCommand) Validate() error {
	if c.Tokens < 1 {
		return errors.New("-n: want 1 or more")
	}
	return nil
}

func (c generateCommand) Run(e *environment) error {
	model, err := loadModel(e, c.modelFlags, text.LoadGenerator)
	if err != nil {
		return err
	}
	o := text.GenerateOptions{
		MaxTokens: c.Tokens, Temperature: c.Temperature, TopK: c.TopK, TopP: c.TopP, MinP: c.MinP, RepetitionPenalty: c.RepetitionPenalty, Seed: c.Seed,
	}
	if !e.JSON {
		o.Stream = func(piece string) error {
			_, err := io.WriteString(e.stdout, piece)
			return err
		}
	}
	messages := []text.Message{{Role: "system", Content: c.System}, {Role: "user", Content: c.Prompt}}
	if c.System == "" {
		messages = messages[1:]
	}
	var g text.Generation
	start := time.Now()
	if c.Raw || !model.CanChat() && c.System == "" {
		g, err = model.Generate(e.ctx, c.Prompt, o)
	} else {
		g, err = model.Chat(e.ctx, messages, o)
	}
	if err != nil {
		return err
	}
	report := map[string]any{
		"text": g.Text, "tokens": g.Tokens, "ended": g.Ended, "prompt_tokens": g.PromptTokens,
		"prompt_seconds": g.PromptTime.Seconds(), "seconds": time.Since(start).Seconds(),
	}
	return e.report(report, func(w io.Writer) { fmt.Fprintln(w) })
}
