package api

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"testing"
)

func parse(t *testing.T, set *token.FileSet, dir string, names []string) (files []*ast.File) {
	for _, name := range names {
		files = append(files, must(parser.ParseFile(set, filepath.Join(dir, name), nil, parser.ParseComments))(t))
	}
	return files
}

// An example is outside its package, so that it uses only what its reader can.
func TestEveryPackageHasAnExampleWithOutput(t *testing.T) {
	for _, p := range publicPackages(t) {
		examples := doc.Examples(parse(t, token.NewFileSet(), p.Dir, p.XTestGoFiles)...)
		if !slices.ContainsFunc(examples, func(e *doc.Example) bool { return e.Output != "" }) {
			t.Errorf("%s has no Example with an Output in the package %s_test", p.ImportPath, p.Name)
		}
	}
}

// The linter asks the same of functions and types, but lets methods such as String and Error pass.
func TestEveryMethodHasADocComment(t *testing.T) {
	for _, p := range publicPackages(t) {
		set := token.NewFileSet()
		for _, typ := range must(doc.NewFromFiles(set, parse(t, set, p.Dir, p.GoFiles), p.ImportPath))(t).Types {
			for _, method := range typ.Methods {
				if method.Doc == "" {
					t.Errorf("%s: %s.%s has no doc comment", p.ImportPath, typ.Name, method.Name)
				}
			}
		}
	}
}
