module github.com/kiln/kiln

go 1.26.0

require (
	github.com/alecthomas/kong v1.17.0
	github.com/ebitengine/purego v0.11.3
	github.com/x448/float16 v0.8.4
	golang.org/x/sys v0.51.0
	pgregory.net/rapid v1.3.0
)

require gonum.org/v1/gonum v0.17.0
