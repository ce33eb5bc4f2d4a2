module github.com/kiln/kiln/bench

go 1.26.0

require github.com/kiln/kiln v0.0.0

require (
	github.com/ebitengine/purego v0.11.3 // indirect
	github.com/x448/float16 v0.8.4 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/kiln/kiln => ../
