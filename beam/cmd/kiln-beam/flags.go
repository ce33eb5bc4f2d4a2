package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// parse reads a command line. Flags and arguments may come in any order after the command.
func parse(args []string) (*job, error) {
	if len(args) == 0 {
		return nil, errors.New("want a command")
	}
	if slices.Contains([]string{"-h", "-help", "--help", "help"}, args[0]) {
		printCommands()
		return nil, flag.ErrHelp
	}
	if args[0] == "--help-beam" {
		flag.CommandLine.SetOutput(os.Stdout)
		flag.PrintDefaults()
		return nil, flag.ErrHelp
	}
	at := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if at < 0 {
		return nil, fmt.Errorf("got %q, want a command first", args[0])
	}
	j, own := &job{command: commands[at]}, flag.NewFlagSet("", flag.ContinueOnError)
	j.declare(own)

	// Beam sends its workers the flags that were set in the global set, so its own go there.
	all := flag.NewFlagSet("", flag.ContinueOnError)
	all.SetOutput(io.Discard)
	own.VisitAll(func(f *flag.Flag) { all.Var(f.Value, f.Name, "") })
	flag.VisitAll(func(f *flag.Flag) {
		set := func(value string) error { return flag.Set(f.Name, value) }
		if b, ok := f.Value.(interface{ IsBoolFlag() bool }); ok && b.IsBoolFlag() {
			all.BoolFunc(f.Name, "", set)
		} else {
			all.Func(f.Name, "", set)
		}
	})
	for rest := args[1:]; len(rest) > 0; {
		if err := all.Parse(rest); errors.Is(err, flag.ErrHelp) {
			fmt.Printf("Usage: kiln-beam %s %s -o DIR [flags]\n\n%s\n\n", j.name, j.arguments, j.help)
			own.SetOutput(os.Stdout)
			own.PrintDefaults()
			return nil, err
		} else if err != nil {
			return nil, err
		}
		if rest = all.Args(); len(rest) > 0 {
			j.args, rest = append(j.args, rest[0]), rest[1:]
		}
	}
	all.Visit(func(f *flag.Flag) { j.given = append(j.given, f.Name) })
	if len(j.args) < len(strings.Fields(j.arguments)) || j.dir == "" {
		return nil, fmt.Errorf("want %s %s -o DIR", j.name, j.arguments)
	}
	return j, errors.Join(j.options.Check(), flag.CommandLine.Parse(nil))
}

func printCommands() {
	fmt.Print("Usage: kiln-beam COMMAND ARGUMENTS -o DIR [flags]\n\nRun kiln's large jobs on Apache Beam.\n\n")
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, c := range commands {
		fmt.Fprintf(w, "  %s %s\t%s\n", c.name, c.arguments, c.help)
	}
	_ = w.Flush()
	fmt.Print("\nkiln-beam COMMAND --help lists its flags, and kiln-beam --help-beam the runners'.\n")
}
