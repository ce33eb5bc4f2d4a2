// Package fault gives errors the one form that they have everywhere in kiln:
//
//	kiln: knn.Search: k: got 0, want at least 1: bad argument
package fault

import "strings"

const prefix = "kiln: "

// In names the function or op that an error, which may be nil, comes out of.
func In(function string, err error) error { return About(prefix+function, err) }

// About names the argument or step that an error, which may be nil, concerns.
func About(subject string, err error) error {
	if err == nil {
		return nil
	}
	return labelled{subject + ": ", err}
}

// Inner is for an error that goes inside another, whose message starts with "kiln: " already.
func Inner(err error) error { return labelled{"", err} }

type labelled struct {
	label string
	err   error
}

func (e labelled) Error() string { return e.label + strings.TrimPrefix(e.err.Error(), prefix) }
func (e labelled) Unwrap() error { return e.err }
